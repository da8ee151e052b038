"""Evaluates the project's modules as they are imported."""

import json
import posixpath
from functools import partial

from mcptrust.model.location import Json
from mcptrust.source.evaluation import members
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.paths import ROOT
from mcptrust.source.evaluation.values import ABSENT, UNKNOWN, Items, Known, Lazy, Record, Scope, Symbol, Value
from mcptrust.source.imports import MAX_CODE_BYTES, Sources
from mcptrust.source.layout import language_of
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code, Place
from mcptrust.source.tree import within
from mcptrust.text.document import UnreadableError
from mcptrust.text.limits import MAX_DEPTH

_STEPS_FOR_MODULE = 300_000
_SAME_LIBRARY = {"fs-extra": "fs", "graceful-fs": "fs"}


class Loader:
    def __init__(self, machine: Machine, sources: Sources) -> None:
        self._machine = machine
        self._sources = sources
        self._holders: dict[str, Record] = {}
        """For each module, a record whose `exports` is what importing it gives."""
        self._folders: dict[Record, str] = {}
        self._loading: set[str] = set()

    def imported(self, node: n.Import, scope: Scope) -> Value:
        path = self._sources.resolve(scope.module.code.path, node.module)
        module = self._library(node.module) if path is None else self.load(path)
        if node.name == "*":
            scope.variables.update(module.fields if isinstance(module, Record) else {})
        is_commonjs = not (isinstance(module, Record) and "default" in module.fields) and path not in self._loading
        if node.name in (None, "*") or (node.name == "default" and is_commonjs):
            return module
        member = partial(members.named, self._machine, module, str(node.name), Place(scope.module.code))
        # In a cycle of imports, the name is defined only once the other module has finished.
        return Lazy(member) if path in self._loading and member() is ABSENT else member()

    def can_wait(self, node: n.Import, scope: Scope) -> bool:
        path = self._sources.resolve(scope.module.code.path, node.module) if node.name != "*" else None
        return path is not None and (path in self._sources.quiet or self._machine.libraries.language == "go")

    def dynamic(self, importer: str, name: str) -> Value:
        path = self._sources.resolve(importer, name)
        return self._library(name) if path is None else self.load(path)

    def submodule(self, package: Record, name: str) -> Value:
        folder = self._folders.get(package)
        path = folder is not None and name.isidentifier() and self._sources.python_module(within(folder, name))
        return self.load(path) if path else ABSENT

    def content(self, path: str) -> Value | None:
        """The text of one of the project's own files, which the code reads by a path from its own."""
        if not path.startswith(ROOT) or not self._sources.tree.is_file(path := path.removeprefix(ROOT)):
            return None
        try:
            code = self._sources.code(path)
        except UnreadableError:
            return None
        return Known(code.data.decode(), Place(code, 0, len(code.data))) if len(code.data) <= MAX_CODE_BYTES else None

    def _library(self, name: str) -> Value:
        language = self._machine.libraries.language
        if language == "python":
            return Symbol(library=name.partition(".")[0], name=name.partition(".")[2].rpartition(".")[2])
        if language == "javascript":
            steps = name.removeprefix("node:").removeprefix("npm:").split("/")
            name = "/".join(steps[: 2 if steps[0].startswith("@") else 1])
        return Symbol(library=_SAME_LIBRARY.get(name, name))

    def load(self, path: str) -> Value:
        path = within(posixpath.dirname(path) if path.endswith(".go") else path)
        if path not in self._holders:
            exports = Record(type=members.MODULE)
            self._holders[path] = Record({"exports": exports})
            self._loading.add(path)
            machine, allowed = self._machine, self._machine.limit - self._machine.steps
            machine.allow(_STEPS_FOR_MODULE)
            with machine.isolated():
                self._run(path, exports)
            machine.allow(allowed)
            self._loading.remove(path)
        return self._holders[path].fields["exports"]

    def _run(self, path: str, exports: Record) -> None:
        language = self._machine.libraries.language
        if language == "go":
            self._run_package(path, exports)
            return
        if language == "python" and (path.endswith("__init__.py") or not path.endswith(".py")):
            self._folders[exports] = path.removesuffix("__init__.py")
        if language_of(path) != language:
            if language == "javascript":
                text = self.content(ROOT + path) or UNKNOWN
                self._holders[path].fields["exports"] = parsed_json(text) if path.endswith(".json") else text
            return
        module = self._enter(path)
        exports.rest = UNKNOWN if not module or module.skipped else None
        if not module:
            return
        file, folder = Known(ROOT + path), Known(posixpath.dirname(ROOT + path))
        names: dict[str, Value] = {"__file__": file, "__filename": file, "__dirname": folder}
        if language == "javascript":
            meta = Record({"url": file, "filename": file, "dirname": folder})
            names |= {"module": self._holders[path], "exports": exports, "import.meta": meta}
        scope = Scope(exports.fields if language == "python" else {}, Scope(names, None, module), module)
        self._machine.evaluate(n.Block(module.body), scope)

    def _enter(self, path: str) -> n.Module | None:
        if module := self._sources.module(path):
            self._machine.reassigned |= module.reassigned
        return module

    def _run_package(self, folder: str, exports: Record) -> None:
        """Go declares all of a package's names, then its methods, before any statement runs."""
        modules = filter(None, map(self._enter, self._sources.package(folder)))
        later: list[tuple[n.Node, Scope]] = []
        for module in modules:
            scope = Scope({}, Scope(exports.fields, None, module), module)
            self._machine.evaluate(n.Block(module.prelude), scope)
            for node in module.body:
                if isinstance(node, n.Assign) and isinstance(node.target, n.Name):
                    exports.fields[node.target.id] = self._machine.evaluate(node.value, scope)
                else:
                    later.append((node, scope))
        for node, scope in sorted(later, key=lambda pair: isinstance(pair[0], n.Call)):
            self._machine.evaluate(node, scope)


def parsed_json(text: Value) -> Value:
    """Constant JSON text as a value, each string with its place where that can be found."""
    if not (isinstance(text, Known) and isinstance(text.value, str)):
        return UNKNOWN
    try:
        return _JsonValues(text.at or Place(Code("", b""))).value(json.loads(text.value), 0)
    except (ValueError, RecursionError):
        return UNKNOWN


class _JsonValues:
    _LOOKAHEAD = 20_000

    def __init__(self, at: Place) -> None:
        self._at = at
        self._position = at.start

    def value(self, content: Json, depth: int) -> Value:
        if depth > MAX_DEPTH:
            return UNKNOWN
        if isinstance(content, list):
            return Items([self.value(item, depth + 1) for item in content])
        if isinstance(content, dict):
            return Record({key: self.value(item, depth + 1) for key, item in content.items()}, at=self._at)
        written = json.dumps(content, ensure_ascii=False).encode(errors="replace")
        start = self._at.code.data.find(written, self._position, self._position + len(written) + self._LOOKAHEAD)
        if start < 0 or not isinstance(content, str):
            return Known(content, self._at)
        self._position = start + len(written)
        return Known(content, Place(self._at.code, start, self._position))
