"""The text of docs/inputs.md and docs/agent-files.md, from the tables in mcptrust/data. `make generate` writes them."""

from collections.abc import Iterable
from pathlib import Path

from mcptrust import data
from mcptrust.commands.unwrap import MAX_WRAPPERS
from mcptrust.inputs.agent_files.table import Format
from mcptrust.inputs.clients import GENERIC, Client, clients
from mcptrust.inputs.files import MAX_LINKS
from mcptrust.inputs.launch import MAX_RIVALS
from mcptrust.text import limits

TEMPLATE = Path(__file__).with_name("inputs.template.md")
AGENT_FILES_TEMPLATE = Path(__file__).with_name("agent-files.template.md")

_FETCHERS = {"npm": "npm", "pypi": "PyPI", "oci": "Images", "deno": "npm and JSR", "go": "Go", "nuget": "NuGet"}
_OTHERS = {"script": "Shells", "line": "Shells", "command": "Wrappers", "tools": "Wrappers", "url": "Bridges"}


def _code(texts: Iterable[str | None]) -> str:
    return ", ".join(f"`{text}`" for text in texts if text)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _client_row(client: Client) -> str:
    files = [pattern for patterns in client.files.values() for pattern in patterns]
    return _row(client.name, _code(files), _code(client.servers), _code([client.reference]))


def _approval_cells(client: Client) -> list[str]:
    everything = [*client.approve_all, *client.start_all]
    switches = [*client.switch.values(), client.off, client.only]
    return [_code(everything), _code(form.at for form in client.allow), _code(switches)]


def _launcher_rows() -> list[str]:
    commands: dict[str, list[str]] = {}
    for row in data.load("launchers.toml")["launcher"]:
        if kind := _FETCHERS.get(row.get("ecosystem")) or _OTHERS.get(row.get("then")):
            commands.setdefault(kind, []).extend(row["commands"])
    kinds = dict.fromkeys([*_FETCHERS.values(), *_OTHERS.values()])
    return [_row(kind, _code(commands[kind])) for kind in kinds]


def agent_files_page() -> str:
    prose = (Format.SKILL, Format.INSTRUCTIONS, Format.PROMPT)
    rows = [
        _row(
            "Any" if key == GENERIC else clients()[key].name,
            _code(path for format in prose for path in row.get(format, ())),
            _code(path for format in Format if format not in prose for path in row.get(format, ())),
        )
        for key, row in data.load("agent_files.toml").items()
    ]
    return AGENT_FILES_TEMPLATE.read_text(encoding="utf-8").format(paths="\n".join(rows))


def inputs_page() -> str:
    known = [client for client in clients().values() if client.key != GENERIC]
    return TEMPLATE.read_text(encoding="utf-8").format(
        clients="\n".join(map(_client_row, known)),
        approvals="\n".join(_row(one.name, *cells) for one in known if any(cells := _approval_cells(one))),
        launchers="\n".join(_launcher_rows()),
        limits=limits,
        megabytes=limits.MAX_FILE_BYTES >> 20,
        streamed=limits.MAX_STREAMED_BYTES >> 20,
        wrappers=MAX_WRAPPERS,
        rivals=MAX_RIVALS,
        links=MAX_LINKS,
    )
