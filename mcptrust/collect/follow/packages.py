"""The files that decide what a package manager fetches, and committed copies that it would run instead.

Only the deciding lines of each are kept, so that an ordinary change of a dependency's version is no launch change.
"""

import re
from collections.abc import Iterator, Sequence

from mcptrust.collect.follow.imports import entry_points
from mcptrust.collect.follow.repository import Excerpt, Missing, Named, Reference, Repository, ancestors
from mcptrust.commands import read_variables
from mcptrust.model.location import Json, Location, Span, dotted, strings
from mcptrust.model.target import Ecosystem, FileRole
from mcptrust.source.tree import within

_SETTINGS = {
    Ecosystem.NPM: (".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"),
    Ecosystem.PYPI: ("uv.toml",),
    Ecosystem.NUGET: ("nuget.config", "NuGet.Config", "NuGet.config"),
}
_LOCKS = {
    Ecosystem.NPM: ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock"),
    Ecosystem.PYPI: ("uv.lock", "poetry.lock", "requirements.txt"),
}
_DECIDING = re.compile(
    r"(?i)://|registr|index|find-links|option|shell|script|ca-?file|ssl|proxy|config|prefix|path|preload|git\b"
)
_SOURCE = re.compile(
    r"""(?x) (?:resolved|tarball|resolution|\b(?:registry|git|url)\ =|index-url|find-links|(?<!\S)-[ief]|\ @|",)
    ["':\s=]{0,6}+ ((?:git\+)?(?:https?|ssh|git)://[^\s"',}]++)"""
)
_FROM_ELSEWHERE = re.compile(r"(?!workspace:|catalog:)\S*[:/]")
_DEPENDENCIES = re.compile(r"(?i)\w*dependencies|overrides|resolutions|pnpm")


def package_settings(repository: Repository, ecosystem: Ecosystem, folders: Sequence[str]) -> Iterator[Reference]:
    for path in (path for name in _SETTINGS.get(ecosystem, ()) for path in repository.nearest(name, folders)):
        yield from settings_file(repository, path)
    if ecosystem is Ecosystem.PYPI:
        for path in repository.nearest("pyproject.toml", folders):
            kept = (
                line
                for line in _flat(repository, path)
                if re.match(r"tool\.(?:uv\.\S*(?:index|sources|links)|poetry\.source)", line)
            )
            yield from _excerpt(path, list(kept))


def settings_file(repository: Repository, path: str) -> Iterator[Reference]:
    text = "" if repository.is_personal(path) else repository.text(path)
    if isinstance(text, Missing):
        yield text
        return
    lines = dict(enumerate(map(str.strip, text.split("\n")), 1))
    kept = {
        number: line for number, line in lines.items() if _DECIDING.search(line) and not line.startswith(("#", ";"))
    }
    commands = [
        command
        for number, line in kept.items()
        if (options := re.fullmatch(r"node[-_]options\s*=\s*(.*)", line))
        for command in read_variables({"NODE_OPTIONS": options[1]}, Location(path, span=Span(number)))
    ]
    if kept:
        yield Excerpt(path, FileRole.PACKAGE_SETTINGS, "\n".join(kept.values()), tuple(commands))


def dependency_sources(repository: Repository, ecosystem: Ecosystem, folders: Sequence[str]) -> Iterator[Reference]:
    """Where a project's dependencies come from."""
    for path in (path for name in _LOCKS[ecosystem] for path in repository.nearest(name, folders)):
        if isinstance(text := repository.text(path), str):
            hosts = {"/".join(url.split("/")[: 5 if "git" in url[:12] else 3]) for url in _SOURCE.findall(text)}
            others = (re.split(r"[#?]|(?<=\.git)@", host)[0] for host in hosts)
            yield from _excerpt(path, sorted(set(others)))
    manifest = "package.json" if ecosystem is Ecosystem.NPM else "pyproject.toml"
    for path in repository.nearest(manifest, folders):
        yield from _excerpt(path, [line for line in _flat(repository, path) if _is_foreign_dependency(line)])


def local_copies(repository: Repository, name: str, folders: Sequence[str]) -> Iterator[Reference]:
    """What `npx NAME` would run in place of the registry's package."""
    for folder in dict.fromkeys(above for one in folders for above in (one, *ancestors(one))):
        manifest = within(folder, "package.json")
        lines = _flat(repository, manifest)
        yield from _excerpt(manifest, [one for one in lines if f".{name} = " in one and _is_foreign_dependency(one)])
        copies = [within(folder, "node_modules", name), *([folder] if f"name = {name}" in lines else [])]
        for copy in copies:
            if repository.has_file(path := within(copy, "package.json")):
                programs = [line for line in _flat(repository, path) if line.startswith(("name =", "bin"))]
                yield from _excerpt(path, programs)
                role = FileRole.SOURCE if copy == folder else FileRole.SCRIPT
                yield from (Named(one, role) for one in entry_points(repository, copy) if repository.has_file(one))
        if repository.has_file(link := within(folder, "node_modules/.bin", name.rpartition("/")[2])):
            yield Named(link, FileRole.SCRIPT)


def _is_foreign_dependency(line: str) -> bool:
    key, _, wanted = line.partition(" = ")
    if key.startswith(("project.dependencies", "project.optional-dependencies", "dependency-groups")):
        return "://" in wanted
    return bool(_DEPENDENCIES.fullmatch(key.partition(".")[0]) and _FROM_ELSEWHERE.match(wanted))


def _flat(repository: Repository, path: str) -> list[str]:
    """Each string of a manifest as `key.key = value`."""
    document = repository.document(path)
    value: Json = document.value if document else None
    named = (
        (tuple(step for step in at if isinstance(step, str)), text) for at, text, is_key in strings(value) if not is_key
    )
    return [f"{dotted(pointer)} = {text}" for pointer, text in named]


def _excerpt(path: str, lines: Sequence[str]) -> Iterator[Excerpt]:
    if lines:
        yield Excerpt(path, FileRole.PACKAGE_SETTINGS, "\n".join(lines))
