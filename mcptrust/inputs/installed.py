"""The configs that the user's own clients load, outside any repository."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from mcptrust.inputs.assembly import assemble
from mcptrust.inputs.candidates import Candidate
from mcptrust.inputs.clients import ClientUse, clients
from mcptrust.inputs.files import read_file
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.reader import FileResult, read_candidate, unreadable
from mcptrust.text.document import UnreadableError

_MOVED_BY = {
    "CLAUDE_CONFIG_DIR": {"~/.claude/": "", "~/.claude.json": ".claude.json"},
    "CODEX_HOME": {"~/.codex/": ""},
    "XDG_CONFIG_HOME": {"~/.config/": ""},
}
"""Variables that name another folder for some of the table's paths."""


def discover_installed(platform: str = sys.platform, environment: Mapping[str, str] = os.environ) -> Inventory:
    home = Path(environment.get("USERPROFILE" if platform == "win32" else "HOME") or Path.home())
    found: dict[str, FileResult | None] = {}
    for file, use in _files(home, platform, environment):
        # People link their dotfiles to anywhere, and these are their own.
        real = os.path.realpath(file)
        if real not in found:
            found[real] = _read(file, use, home)
    inventory = assemble(result for result in found.values() if result)

    def shortened(name: str) -> str:
        return name.replace(f"#{home}", "#~").replace(f"#{home.as_posix()}", "#~") if home.name else name

    targets = (
        replace(one, id=shortened(one.id), context=one.context and shortened(one.context), in_repository=False)
        for one in inventory.targets
    )
    return replace(inventory, targets=tuple(sorted(targets, key=lambda one: one.id)))


def _folders(home: Path, platform: str, environment: Mapping[str, str]) -> dict[str, list[Path]]:
    if platform == "darwin":
        config, system = home / "Library/Application Support", ["/Library/Application Support", "/etc"]
    elif platform == "win32":
        config = Path(environment.get("APPDATA") or home / "AppData/Roaming")
        system = [environment[name] for name in ("PROGRAMDATA", "PROGRAMFILES") if name in environment]
    else:
        config, system = Path(environment.get("XDG_CONFIG_HOME") or home / ".config"), ["/etc"]
    return {"~": [home], "{config}": [config], "{system}": list(map(Path, system))}


def _files(home: Path, platform: str, environment: Mapping[str, str]) -> Iterator[tuple[Path, ClientUse]]:
    folders = _folders(home, platform, environment)
    for client in clients().values():
        for purpose, patterns in client.files.items():
            for pattern in patterns:
                start, _, rest = pattern.partition("/")
                places = [(folder, rest) for folder in folders.get(start, ())]
                places += [
                    (Path(environment[name]), new + pattern.removeprefix(old))
                    for name, moves in _MOVED_BY.items()
                    for old, new in moves.items()
                    if environment.get(name) and pattern.startswith(old)
                ]
                for folder, glob in places:
                    yield from ((file, ClientUse(client, purpose, "~")) for file in sorted(folder.glob(glob)))


def _read(file: Path, use: ClientUse, home: Path) -> FileResult | None:
    path = f"~/{file.relative_to(home).as_posix()}" if file.is_relative_to(home) else file.as_posix()
    try:
        return read_candidate(Candidate(path, path, uses=(use,)), read_file(file, path))
    except UnreadableError as error:
        return unreadable(error, error.cause)
