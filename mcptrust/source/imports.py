"""Parses the project's files on demand, and finds the files that an import means."""

import posixpath
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module

from mcptrust.source.layout import ancestors, in_folder, language_of, plain_bytes
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code, Place
from mcptrust.source.tree import Tree, within
from mcptrust.text.document import UnreadableError, decode

MAX_CODE_BYTES = 2 * 1024 * 1024

_JS_ENDINGS = (".ts", ".tsx", ".mts", ".cts", ".js", ".mjs", ".cjs", ".jsx", ".json")
_NEVER_LOCAL = frozenset({*sys.stdlib_module_names, "mcp", "fastmcp", "pydantic", "requests", "httpx"})
"""A project's `mcp/` folder or `types.py` must not hide the library of that name."""
_GO_IMPORT = re.compile(rb'["`]([\w.~-]{1,200}(?:/[\w.~-]{1,200}){0,20})["`][ \t]*(?:$|[/;)\r])', re.MULTILINE)
_LONG_LINE = 2000
_STATEMENTS_IN_MINIFIED_LINE = 40


class Sources:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.failures: dict[str, UnreadableError] = {}
        self.unparsed: dict[str, UnreadableError] = {}
        """Files that are readable, but beyond our limits."""
        self.quiet: set[str] = set()
        """Files that only define things, and in which an earlier server's analysis found nothing."""
        self.module = cache(self._module)
        self.package = cache(self._package)
        self._go_module = cache(self._go_module_of)
        self.resolve = cache(self._resolve)
        self._imported_by = cache(self._imports_of)
        self.python_module = cache(self._python_module)
        self._setting = cache(tree.setting)

    def _module(self, path: str) -> n.Module | None:
        """A file that is too large or minified gives a module that is skipped whole."""
        if not (language := language_of(path)):
            return None
        try:
            code = self.code(path)
        except UnreadableError as error:
            self.failures[path] = error
            return None
        is_large = len(code.data) > MAX_CODE_BYTES
        if is_large or (language == "javascript" and _is_minified(code.data)):
            cause = f"it is over {MAX_CODE_BYTES // 2**20} MiB of code" if is_large else "it is minified"
            self.unparsed[path] = UnreadableError(cause, path)
            return n.Module(code, skipped=[Place(code, 0, len(code.data))])
        module: n.Module = import_module(f"mcptrust.source.syntax.{language}").lower(code)
        return module

    def code(self, path: str) -> Code:
        content = self.tree.read(path) or b""
        if declared := re.match(
            rb"(?:#.*\n)?#.{0,40}coding[:=][ \t]*([\w.-]+)", content if path.endswith(".py") else b""
        ):
            try:
                content = content.decode(declared[1].decode()).encode()
            except (LookupError, ValueError):
                raise UnreadableError("it is not in the encoding that it declares", path, 1) from None
        return Code(path, decode(path, content).encode(errors="replace"))

    def reachable(self, roots: Iterable[str]) -> list[str]:
        """These files and all of the project's that they import, directly or not."""
        found = dict.fromkeys(roots)
        pending = list(found)
        for path in pending:
            fresh = [one for one in self._imported_by(path) if one not in found]
            found |= dict.fromkeys(fresh)
            pending += fresh
        return pending

    def _imports_of(self, path: str) -> list[str]:
        if path.endswith(".go"):
            return self._go_imports(path)
        module, found = self.module(path), []
        for one in module.imports if module else ():
            names = [one.module]
            if path.endswith(".py") and one.name:
                names.append(f"{one.module.removesuffix('.') if one.module.strip('.') else one.module[:-1]}.{one.name}")
            found += [target for name in names if (target := self.resolve(path, name))]
        if path.endswith(".py"):
            found += self.enclosing_packages(path)
        return [one for one in dict.fromkeys(found) if language_of(one) and self.tree.is_file(one)]

    def _go_imports(self, path: str) -> list[str]:
        """Any string that names one of the project's packages counts, so that a large program need not be parsed."""
        names = dict.fromkeys(name.decode() for name in _GO_IMPORT.findall(plain_bytes(self.tree.peek(path))))
        folders = [posixpath.dirname(path), *filter(None, (self.resolve(path, name) for name in names))]
        return [one for folder in folders for one in self.package(folder)]

    def _package(self, folder: str) -> list[str]:
        """The files of a Go package."""
        names = sorted(self.tree.children(folder))
        paths = (within(folder, name) for name in names if name.endswith(".go") and not name.endswith("_test.go"))
        return [path for path in paths if self.tree.is_file(path)]

    def enclosing_packages(self, path: str) -> list[str]:
        """The `__init__.py` files that Python runs before this one, outermost first."""
        found: list[str] = []
        for folder in ancestors(path):
            if not self.tree.has(within(folder, "__init__.py")):
                break
            found.insert(0, within(folder, "__init__.py"))
        return [one for one in found if one != path]

    def _resolve(self, importer: str, name: str) -> str | None:
        """The file, or for a package without one the folder; None for what is not the project's."""
        language = language_of(importer)
        resolver = self._python if language == "python" else self._go if language == "go" else self._javascript
        found = resolver(importer, name)
        return None if found is None or in_folder("installed", found) else found or "."

    def _python_module(self, path: str) -> str | None:
        files = (within(path, "__init__.py"), f"{path}.py")
        return next((file for file in files if self.tree.has(file)), path if self.tree.children(path) else None)

    def _python(self, importer: str, name: str) -> str | None:
        folders, steps = ancestors(importer), name.lstrip(".").split(".")
        if level := len(name) - len(name.lstrip(".")):
            return self.python_module(within(folders[level - 1], *steps)) if level <= len(folders) else None
        if steps[0] in _NEVER_LOCAL:
            return None
        # A folder that is itself a package is on the path only if one of its files is run as a script.
        folders.sort(key=lambda folder: self.tree.has(within(folder, "__init__.py")))
        for root in (f"{folder}{inner}".lstrip("/") for folder in folders for inner in ("", "/src")):
            top = self.python_module(f"{root}/{steps[0]}".lstrip("/"))
            found = top not in (None, importer) and self.python_module(within(root, *steps))
            if found and self._holds_python(found):
                return found
        return None

    def _holds_python(self, path: str) -> bool:
        names = [path, *self.tree.children(path)]
        return any(name.endswith(".py") or self.tree.has(within(path, name, "__init__.py")) for name in names)

    def _javascript(self, importer: str, name: str) -> str | None:
        if name.startswith("."):
            return self.script(within(posixpath.dirname(importer), name))
        project = self.tree.project_of(importer)
        config = within(project, "tsconfig.json")
        base = within(project, str(self._setting(config, "compilerOptions", "baseUrl") or ""))
        aliases = (
            self._setting(config, "compilerOptions", "paths"),
            self._setting(within(project, "package.json"), "imports"),
        )
        for pattern, targets in (pair for table in aliases if isinstance(table, dict) for pair in table.items()):
            if name == pattern or (pattern.endswith("*") and name.startswith(pattern[:-1])):
                for target in targets if isinstance(targets, list) else [targets]:
                    if found := self.script(within(base, str(target).replace("*", name[len(pattern) - 1 :]))):
                        return found
        return self.script(within(project, "src", name[2:])) if name.startswith(("@/", "~/")) else None

    def script(self, path: str) -> str | None:
        """The file that Node or the TypeScript compiler would take for this path."""
        stem = re.sub(r"\.[cm]?jsx?$", "", path)
        tried = [path, *(stem + ending for ending in _JS_ENDINGS), *(within(path, f"index{e}") for e in _JS_ENDINGS)]
        return next((one for one in tried if self.tree.is_file(one)), None)

    def _go_module_of(self, folder: str) -> tuple[str, str | None]:
        project = self.tree.project_of(within(folder, "any.go"))
        declared = re.search(rb'^module\s+"?([^\s"]+)', self.tree.peek(within(project, "go.mod")), re.MULTILINE)
        return project, declared[1].decode(errors="replace") if declared else None

    def _go(self, importer: str, name: str) -> str | None:
        project, module = self._go_module(posixpath.dirname(importer))
        if module and (name == module or name.startswith(f"{module}/")):
            folder = within(project, name[len(module) :].lstrip("/"))
            return folder if self.package(folder) else None
        return None


def _is_minified(data: bytes) -> bool:
    """A long line of many statements, as opposed to a long string."""
    lines = (line for line in data.split(b"\n") if len(line) > _LONG_LINE)
    dense = sum(
        len(line)
        for line in lines
        if len(re.findall(rb"[;}](?:var|let|const|function|return|if)\b|=>|\)\{", line)) > _STATEMENTS_IN_MINIFIED_LINE
    )
    return dense > len(data) // 3
