"""Which of the packages that a published manifest names are built from this very repository."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from mcptrust.inputs.files import FileSource, joined
from mcptrust.inputs.inventory import Inventory
from mcptrust.model.target import Ecosystem, Package, Target, Use
from mcptrust.text.document import Syntax, UnreadableError, decode, parse

_PROJECT_FILES = ("package.json", "pyproject.toml", "go.mod")


def with_own_packages(files: FileSource, inventory: Inventory) -> Inventory:
    """What a client loads is never ours: a pull request can write any name into `package.json`."""
    published = {one.id: one for one in inventory.targets if one.use is Use.PUBLISHED and _packages(one)}
    if not published:
        return inventory
    folders = {folder for one in published.values() for folder in _folders_above(one.path)}
    paths = {joined(folder, name) for folder in folders for name in _PROJECT_FILES}
    paths.update(path for path in inventory.other_paths if posixpath.basename(path) in _PROJECT_FILES)
    names = {_folded(name) for path in paths for name in _project_names(files, path)}
    targets = (
        replace(one, own_packages=_own(_packages(one), names)) if one.id in published else one
        for one in inventory.targets
    )
    return replace(inventory, targets=tuple(targets))


def _packages(target: Target) -> tuple[Package, ...]:
    return target.launch.packages if target.launch else ()


def _own(packages: Iterable[Package], names: set[str]) -> tuple[str, ...]:
    # An image is named after its project, under another owner.
    short = {posixpath.basename(name) for name in names}
    return tuple(
        one.key
        for one in packages
        if _folded(one.name) in names
        or (one.ecosystem is Ecosystem.OCI and _folded(posixpath.basename(one.name)) in short)
    )


def _folders_above(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _project_names(files: FileSource, path: str) -> Iterator[str]:
    with suppress(UnreadableError):
        content = files.read(path) or b""
        if path.endswith("go.mod"):
            yield from re.findall(r"(?m)^module[ \t]+(\S+)", decode(path, content))
            return
        value = parse(path, content, Syntax.JSON if path.endswith(".json") else Syntax.TOML).value
        for route in (("name",), ("project", "name"), ("tool", "poetry", "name")):
            name = value
            for key in route:
                name = name.get(key) if isinstance(name, dict) else None
            if isinstance(name, str):
                yield name


def _folded(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower())
