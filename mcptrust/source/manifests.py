"""A server project's own package.json, pyproject.toml, requirements.txt or go.mod."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement

from mcptrust.checks.supply.contents import INSTALL_HOOKS, judge_dependencies, judge_scripts
from mcptrust.model.finding import Finding
from mcptrust.model.location import Json, Location, Pointer, Span
from mcptrust.model.target import Ecosystem
from mcptrust.source.tree import Tree, within
from mcptrust.text.document import Document, decode
from mcptrust.text.secrets import redact_line

_GO_REQUIREMENT = re.compile(r"(?:require[ \t]+|[ \t]+)([\w.~/-]+)[ \t]+v([\w.+-]+)")


def judge_manifest(tree: Tree, path: str) -> list[Finding]:
    """Raises `UnreadableError`."""
    if path.endswith(("go.mod", "requirements.txt")):
        return list(_by_line(path, decode(path, tree.read(path) or b"")))
    document = tree.document(path) if path.endswith(("package.json", "pyproject.toml")) else None
    if document is None:
        return []
    found = _npm(tree, document) if path.endswith(".json") else _pypi(document)
    return [replace(one, location=replace(one.location, span=_span(document, one.location))) for one in found]


def _span(document: Document, location: Location) -> Span:
    return location.span or document.span(location.pointer, location.on_key)


def _at(value: Json, pointer: Pointer, kind: type) -> Json:
    for key in pointer:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def _texts(document: Document, *pointer: str) -> dict[str, str]:
    return {key: redact_line(text) for key, text in _at(document.value, pointer, dict).items() if isinstance(text, str)}


def _npm(tree: Tree, document: Document) -> Iterator[Finding]:
    top, scripts = Location(document.path), _texts(document, "scripts")
    words = (within(word.strip("\"'")) for hook in INSTALL_HOOKS for word in scripts.get(hook, "").split())
    named = {name: within(document.path, "..", name) for word in words for name in (word, f"{word}.js")}
    files = {name: tree.peek(path) for name, path in named.items() if tree.is_file(path)}
    yield from judge_scripts(scripts, top.at("scripts"), files)
    for section in ("dependencies", "optionalDependencies"):
        yield from judge_dependencies(Ecosystem.NPM, _texts(document, section), top.at(section))


def _pypi(document: Document) -> Iterator[Finding]:
    extras = ("project", "optional-dependencies")
    lists: list[Pointer] = [("project", "dependencies"), *((*extras, key) for key in _at(document.value, extras, dict))]
    for pointer in lists:
        for index, line in enumerate(_at(document.value, pointer, list)):
            yield from _requirement(str(line), Location(document.path, span=document.span((*pointer, index), False)))
    poetry = ("tool", "poetry", "dependencies")
    yield from judge_dependencies(Ecosystem.PYPI, _texts(document, *poetry), Location(document.path, poetry))


def _requirement(line: str, location: Location) -> Iterator[Finding]:
    try:
        wanted = Requirement(line)
    except InvalidRequirement:
        return
    yield from judge_dependencies(
        Ecosystem.PYPI, {wanted.name: redact_line(wanted.url or str(wanted.specifier))}, location
    )


def _by_line(path: str, text: str) -> Iterator[Finding]:
    for number, line in enumerate(text.split("\n"), 1):
        location = Location(path, span=Span(number, 1, max(len(line), 1) + 1))
        if not path.endswith("go.mod"):
            yield from _requirement(line.partition(" #")[0].partition(" --")[0].strip(" \\"), location)
        elif (required := _GO_REQUIREMENT.match(line)) and "=>" not in line:
            yield from judge_dependencies(Ecosystem.GO, {required[1]: required[2]}, location)
