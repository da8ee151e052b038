"""The configs and agent files that the user's own clients load, outside any repository."""

import os
import posixpath
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from mcptrust.inputs.agent_files import table
from mcptrust.inputs.agent_files.reader import with_agent_files
from mcptrust.inputs.assembly import assemble
from mcptrust.inputs.candidates import Candidate
from mcptrust.inputs.clients import ClientUse, clients
from mcptrust.inputs.files import Kind, WorkTree, read_file
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.reader import FileResult, read_candidate, unreadable
from mcptrust.model.target import TargetKind
from mcptrust.text.document import UnreadableError

_MOVED_BY = {
    "CLAUDE_CONFIG_DIR": {"~/.claude/": "", "~/.claude.json": ".claude.json"},
    "CODEX_HOME": {"~/.codex/": ""},
    "GEMINI_CLI_HOME": {"~/.gemini/": ".gemini/"},
    "XDG_CONFIG_HOME": {"~/.config/": ""},
}
"""Variables that name another folder for some of the table's paths."""


class HomeFiles(WorkTree):
    """The user's own files, named `~/...` or absolutely. People link these to anywhere, so every link is followed."""

    def __init__(self, platform: str = sys.platform, environment: Mapping[str, str] = os.environ) -> None:
        super().__init__(Path(environment.get("USERPROFILE" if platform == "win32" else "HOME") or Path.home()))

    def name_of(self, file: Path) -> str:
        return f"~/{file.relative_to(self.root).as_posix()}" if file.is_relative_to(self.root) else file.as_posix()

    def resolve(self, path: str) -> tuple[str, Kind | None]:
        real = Path(os.path.realpath(self._located(path)))
        home = Path(os.path.realpath(self.root))
        name = self.name_of(self.root / real.relative_to(home) if real.is_relative_to(home) else real)
        return name, self.kind(name)

    def is_committed(self, path: str) -> bool:
        return False

    def _located(self, path: str) -> str:
        return str(self.root / path.removeprefix("~/"))


def discover_installed(
    platform: str = sys.platform,
    environment: Mapping[str, str] = os.environ,
    kinds: Collection[TargetKind] = (TargetKind.SERVER,),
) -> Inventory:
    files = HomeFiles(platform, environment)
    home = files.root
    found: dict[str, FileResult | None] = {}
    for client in clients().values():
        for purpose, patterns in client.files.items():
            for file in (file for pattern in patterns for file in _matching(pattern, home, platform, environment)):
                if (real := os.path.realpath(file)) not in found:
                    found[real] = _read(file, files.name_of(file), ClientUse(client, purpose, "~"))
    inventory = assemble(result for result in found.values() if result)
    if set(kinds) - {TargetKind.SERVER}:
        inventory = with_agent_files(inventory, files, dict(_agent_files(files, platform, environment)), kinds)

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
    local = [Path(environment.get("LOCALAPPDATA") or home / "AppData/Local")] if platform == "win32" else []
    return {"~": [home], "{config}": [config], "{local}": local, "{system}": list(map(Path, system))}


def _matching(pattern: str, home: Path, platform: str, environment: Mapping[str, str]) -> Iterator[Path]:
    start, _, rest = pattern.partition("/")
    places = [(folder, rest) for folder in _folders(home, platform, environment).get(start, ())]
    places += [
        (Path(environment[name]), new + pattern.removeprefix(old))
        for name, moves in _MOVED_BY.items()
        for old, new in moves.items()
        if environment.get(name) and pattern.startswith(old)
    ]
    for folder, glob in places:
        # `**` does not enter a linked folder, which is how skills are often installed.
        yield from sorted({*folder.glob(glob), *folder.glob(glob.replace("**", "*"))})


def _agent_files(files: HomeFiles, platform: str, environment: Mapping[str, str]) -> Iterator[tuple[str, table.Match]]:
    for client, format, pattern in table.patterns():
        for name in map(files.name_of, _matching(pattern, files.root, platform, environment)):
            folder = posixpath.dirname(name).removesuffix("/.claude-plugin")
            yield name, table.Match(client, format, folder if format is table.Format.MANIFEST else "~", is_loaded=True)


def _read(file: Path, path: str, use: ClientUse) -> FileResult | None:
    try:
        return read_candidate(Candidate(path, path, uses=(use,)), read_file(file, path))
    except UnreadableError as error:
        return unreadable(error, error.cause)
