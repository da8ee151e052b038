"""Commands that a project's own files hold under a name: npm scripts, make targets and compose services."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from mcptrust.collect.follow.repository import Excerpt, Missing, Named, Reference, Repository
from mcptrust.commands import read_command, read_variables
from mcptrust.commands.words import program, split_line
from mcptrust.model.location import Json, Location, Span
from mcptrust.model.target import Command, FileRole
from mcptrust.text.document import Document
from mcptrust.text.escape import as_text

_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_INSTALL_SCRIPTS = ("install", "prepare")
_FOLDER_OPTIONS = ("--prefix", "-C", "--dir", "--cwd", "--directory", "--project-directory", "-w", "--workspace")
_VALUED = (
    *_FOLDER_OPTIONS,
    "-f",
    "--file",
    "--filter",
    "-F",
    "--loglevel",
    "-p",
    "--project-name",
    "--profile",
    "--env-file",
)
_RUN_VALUED = ("-e", "--env", "-v", "--volume", "--name", "-u", "--user", "--entrypoint", "--publish", "--pull")
_COMPOSE_FILES = [
    f"{stem}{middle}.{end}"
    for stem in ("compose", "docker-compose")
    for middle in ("", ".override")
    for end in ("yaml", "yml")
]
_COMPOSE_OPTIONS = {
    "volumes": "-v",
    "cap_add": "--cap-add",
    "devices": "--device",
    "security_opt": "--security-opt",
    "pid": "--pid",
    "privileged": "--privileged",
    "use_api_socket": "--use-api-socket",
}
_RULE = re.compile(r"(?m)^@?([\w./ -]++)[^:=\n]*+::?(?!=)([^\n]*+)((?:\n(?:[\t ][^\n]*+|#[^\n]*+|(?=\n)))*+)")


def tasks(repository: Repository, argv: Sequence[str], folders: Sequence[str], owner: str) -> Iterator[Reference]:
    name = program(argv[0])
    is_compose = name.endswith("-compose") or (name in ("docker", "podman", "nerdctl") and "compose" in argv[1:4])
    if not (is_compose or name in (*_MANAGERS, "deno", "make", "just")):
        return
    operands, values = _split(argv[1:], (*_VALUED, *_RUN_VALUED) if is_compose else _VALUED)
    moves = [value for option, value in values if option in _FOLDER_OPTIONS]
    folders = [one for move in moves for one in repository.places(move, folders, owner)] or folders
    files = [value for option, value in values if option in ("-f", "--file")]
    if is_compose:
        verb, *services = [one for one in operands if one != "compose"] or [""]
        if verb in ("run", "up", "start", "exec"):
            paths = [path for file in files or _COMPOSE_FILES for path in repository.find(file, folders, owner)]
            yield from [] if paths else [Missing(files[0] if files else "compose.yaml")]
            for path in paths:
                yield from _compose(repository, path, services[:1] if verb in ("run", "exec") else services)
    elif name in ("make", "just"):
        for file in files or (["Makefile", "GNUmakefile"] if name == "make" else ["justfile", ".justfile"]):
            for path in repository.find(file, folders, owner):
                yield from _recipes(repository, path, [one for one in operands if "=" not in one])
    else:
        yield from _scripts(repository, name, operands, folders)


def _split(words: Sequence[str], valued: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The operands, and each option with its value."""
    operands, values, rest = [], [], iter(words)
    for word in rest:
        option, equals, value = word.partition("=")
        if word == "--":
            break
        if not word.startswith("-"):
            operands.append(word)
        elif option in valued:
            values.append((option, value if equals else next(rest, "")))
    return operands, values


def _at(document: Document, *pointer: str | int) -> Location:
    return Location(document.path, span=document.span(pointer, False))


def _scripts(
    repository: Repository, manager: str, operands: Sequence[str], folders: Sequence[str]
) -> Iterator[Reference]:
    verb, *rest = operands or ["install" if manager == "yarn" else ""]
    if verb in ("run", "run-script", "task"):
        wanted = rest[:1]
    elif verb in ("install", "i", "ci"):
        wanted = [] if rest else list(_INSTALL_SCRIPTS)
    else:
        wanted = [verb] if manager != "npm" or verb in ("start", "test", "stop", "restart") else []
    manifest, key = ("deno.json", "tasks") if manager == "deno" else ("package.json", "scripts")
    for path in repository.nearest(manifest, folders) if wanted else ():
        document = repository.document(path)
        if document is None:
            yield Missing(path, "is not valid JSON")
            continue
        scripts = document.value.get(key) if isinstance(document.value, dict) else None
        for name in (prefix + one for one in wanted for prefix in ("pre", "", "post")):
            if isinstance(scripts, dict) and isinstance(script := scripts.get(name), str):
                yield Excerpt(
                    path, FileRole.SCRIPT, f"{name}: {script}", read_command(script, _at(document, key, name))
                )


def _recipes(repository: Repository, path: str, wanted: Sequence[str]) -> Iterator[Reference]:
    text = repository.text(path)
    if isinstance(text, Missing):
        yield text
        return
    rules = {name: rule for rule in _RULE.finditer(text) for name in rule[1].split()}
    pending = list(wanted) or [name for name in rules if not name.startswith(".")][:1]
    for name in pending:
        if rule := rules.pop(name, None):
            pending += rule[2].partition("#")[0].split()
            start = Location(path, span=Span(text.count("\n", 0, rule.start()) + 1))
            # To make, `$(NAME)` is a variable and `$$` the shell's dollar.
            script = re.sub(r"(?<!\$)\$\((\w+)\)", r"${\1}", re.sub(r"(?m)^[\t ]+[@+-]*", "", rule[3]))
            yield Excerpt(path, FileRole.SCRIPT, rule[0].rstrip(), read_command(script.replace("$$", "$"), start))


def _compose(repository: Repository, path: str, wanted: Sequence[str]) -> Iterator[Reference]:
    document = repository.document(path)
    services = document.value.get("services") if document and isinstance(document.value, dict) else None
    if document is None or not isinstance(services, dict):
        yield Missing(path, "is not a valid compose file")
        return
    pending, seen = list(wanted or services), set()
    for name in pending:
        if name not in seen and isinstance(service := services.get(name), dict):
            seen.add(name)
            pending += map(as_text, _items(service.get("depends_on")))
            yield from _service(repository, document, name, service)


def _service(repository: Repository, document: Document, name: str, service: dict[str, Json]) -> Iterator[Reference]:
    """Each setting becomes the option of `docker run` that does the same."""
    path = document.path
    commands: list[Command] = []
    for key, option in _COMPOSE_OPTIONS.items():
        for index, value in enumerate(_items(service.get(key))):
            text = f"{value.get('source')}:{value.get('target')}" if isinstance(value, dict) else as_text(value)
            commands += read_command(["docker", "run", f"{option}={text}"], _at(document, "services", name, key, index))
    started = [word for key in ("entrypoint", "command") for word in _words(service.get(key))]
    if isinstance(image := service.get("image"), str) and "build" not in service:
        commands += read_command(["docker", "run", image], _at(document, "services", name, "image"))
    if started:
        commands += read_command(
            started, _at(document, "services", name, "command" if "command" in service else "entrypoint")
        )
    given = service.get("environment")
    pairs = given.items() if isinstance(given, dict) else (as_text(one).partition("=")[::2] for one in _items(given))
    variables = {key: as_text(value) for key, value in pairs if value}
    commands += read_variables(variables, _at(document, "services", name, "environment"))
    lines = [f"{name}:", *(f"  {key}: {as_text(value)}" for key, value in service.items())]
    yield Excerpt(path, FileRole.SCRIPT, "\n".join(lines), tuple(commands))
    for file in _items(service.get("env_file")):
        found = repository.find(as_text(file), [posixpath.dirname(path)], path)
        yield from (Named(one, FileRole.ENV) for one in found if not repository.is_personal(one))


def _items(value: Json) -> list[Json]:
    return list(value) if isinstance(value, list | dict) else [value] if value else []


def _words(command: Json) -> list[str]:
    if isinstance(command, str):
        return split_line(command) or ["sh", "-c", command]
    return [as_text(word) for word in _items(command)]
