"""What a name stands for: the nearest declaration of it in the file, else one elsewhere in the package."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from mcptrust.source.declarations.calls import call_of
from mcptrust.source.declarations.nodes import Node, words

_DECLARATION = re.compile(
    rb"(?m)^[ \t]*+(?:[\w<>\[\]?.()]++[ \t]++){0,6}?(?:"
    rb"(?:const|static|val|var|let|class|struct|enum|record|object|interface|def|function|fun|fn|func|type)[ \t]++"
    rb"(?!final\b|readonly\b|[sS]tring\b|class\b|async\b)(\w++)|(\w++)[ \t]*+(?::[^=\n]{1,80}+)?=(?!=))"
)
_IMPORT = re.compile(rb"(?m)^[ \t]*(?:(?:from \S+ )?import|(?:pub )?use)\b(?:[^\n({]*+[({][^)}]*+[^\n]*+|[^\n]*+)")
_NEEDS_NO_IMPORT = (".go", ".java", ".kt", ".cs")
_OWN_OBJECT = ("this", "self", "Self", "cls")
_MOST_STEPS = 8
_MOST_FILES_TRIED = 4


class Names:
    def __init__(self, paths: Sequence[str], read: Callable[[str], bytes], parse: Callable[[str], Node | None]) -> None:
        self._paths = paths
        self._read = read
        self._parse = parse
        self.declared_in = cache(self._declared_in)
        self._imported = cache(self._imported_names)
        self._elsewhere = cache(self._find_elsewhere)

    def resolve(self, node: Node, steps: int = _MOST_STEPS) -> Node:
        """The value, function or class behind a name. Anything else, and a name that is not found, stays itself."""
        node = node.inner
        if not steps or node.kind not in ("name", "member", "index"):
            return node
        found = self.find(node.text, node) if node.kind == "name" else self._member(node, steps - 1)
        return self.resolve(found, steps - 1) if found else node

    def member(self, owner: Node, name: str) -> Node | None:
        if owner.kind in ("record", "call"):
            call = call_of(owner)
            if call.name == "freeze" and call.positional:
                call = call_of(call.positional[0])
            return next((value for key, value in call.named if key.text.strip("\"'") == name), None)
        return next(iter(self.declared_in(owner).get(name, ())), None) if owner.kind == "class" else None

    def _member(self, node: Node, steps: int) -> Node | None:
        if len(node.children) < 2:
            return None
        first, name = node.children[0], node.name
        if node.kind == "index":
            return self.member(self.resolve(first, steps), self.resolve(node.children[1], steps).text.strip("\"'"))
        if first.text in _OWN_OBJECT:
            holder = next((one for one in node.ancestors() if one.kind == "class"), None)
            return holder and self.member(holder, name)
        owner = self.resolve(first, steps)
        if owner.kind == "string" and name == "value":
            return owner
        if owner.kind in ("name", "member"):
            # A module or a package, unless the name is one that any object could have.
            found = None if name.isalpha() and name.islower() else self._elsewhere(name, node.code.path, first.name)
        else:
            found = self.member(owner, name) or self._member_of_result(owner, name, steps)
        # Go declares methods at the top of a file.
        method = self.find(name, node) if not found and node.code.path.endswith(".go") else None
        return method if method and method.kind == "function" else found

    def _member_of_result(self, owner: Node, name: str, steps: int) -> Node | None:
        callee = self.resolve(owner.children[0], steps // 2) if owner.kind == "call" and owner.children else None
        result = result_of(callee) if callee and callee.kind == "function" else None
        return self.member(self.resolve(result, steps // 2), name) if result else None

    def find(self, name: str, use: Node) -> Node | None:
        start = use.syntax.start_byte
        for scope in use.ancestors():
            if scope.kind == "function" and any(one.name == name for one in parameters_of(scope)):
                return None
            if scope.kind in ("arguments", "record", "call", "pair") or scope.type == "expression_statement":
                continue
            values = self.declared_in(scope).get(name, [])
            # The last one before the use, else the first after it, but never the one that the use is part of.
            index = bisect_right(values, start, key=lambda one: one.syntax.end_byte)
            later = (one for one in values[index : index + 2] if one.syntax.start_byte > start)
            if found := values[index - 1] if index else next(later, None):
                return found
            if scope.kind == "class" and scope.name == name:
                return scope
        path = use.code.path
        original, module = self._imported(path).get(name, (name, ""))
        is_visible = path.endswith(_NEEDS_NO_IMPORT) or name.isupper() or module
        return self._elsewhere(original, path, module) if is_visible else None

    def _declared_in(self, scope: Node) -> dict[str, list[Node]]:
        """The values, functions and classes that a block or class declares, by name."""
        found: dict[str, list[Node]] = {}
        for node in declarations_of(scope):
            value = node.value if node.kind == "variable" else node
            if value and node.type != "impl_item":
                found.setdefault(node.name, []).append(value)
        return found

    def _imported_names(self, path: str) -> dict[str, tuple[str, str]]:
        """For each word of an import, the name that it has at home, and the statement."""
        found = {}
        for match in _IMPORT.finditer(self._read(path)):
            statement = match[0].decode(errors="replace")
            for name, alias in re.findall(r"(\w+)(?:\s+as\s+(\w+))?", statement):
                found[alias or name] = name, statement
        return found

    @cached_property
    def _declaring_files(self) -> dict[bytes, list[str]]:
        found: dict[bytes, list[str]] = {}
        for path in self._paths:
            for name in {one or other for one, other in _DECLARATION.findall(self._read(path))}:
                found.setdefault(name, []).append(path)
        return found

    def _find_elsewhere(self, name: str, user: str, hint: str) -> Node | None:
        """`hint` is the import or the qualifier, which may hold the name of the file or of its folder."""
        hinted = set(re.findall(r"[\w-]+", hint))

        def nearness(path: str) -> tuple[bool, bool, int]:
            *_, folder, stem = ["", *posixpath.splitext(path)[0].split("/")]
            return stem in hinted, folder in hinted, len(posixpath.commonpath([path, user]))

        paths = sorted(self._declaring_files.get(name.encode(), ()), key=nearness, reverse=True)
        for root in filter(None, map(self._parse, [path for path in paths if path != user][:_MOST_FILES_TRIED])):
            scopes = [root, *(one for one in declarations_of(root) if one.kind == "class" and name.isupper())]
            if values := next(filter(None, (self.declared_in(scope).get(name) for scope in scopes)), None):
                return values[0]
        return None


def declarations_of(scope: Node) -> Iterator[Node]:
    for child in scope.children:
        if child.kind in ("variable", "function", "class"):
            yield child
        elif (
            child.type in words("kinds", "group")
            or child.type == "namespace_declaration"
            or (child.type == "block" and scope.kind == "class")
        ):
            yield from declarations_of(child)


def parameters_of(function: Node) -> list[Node]:
    listed = function.field("parameters") or function.child("parameters")
    return [one for one in listed.children if one.type not in words("kinds", "modifiers")] if listed else []


def result_of(function: Node) -> Node | None:
    """What a function or block gives at its end."""
    body = (
        function.field("body") or next(reversed(function.children), None) if function.kind == "function" else function
    )
    body = body and body.inner
    while body and body.type in ("block", "statement_block", "statement_list"):
        body = body.children[-1].inner if body.children else None
    return body


def docstring_of(function: Node) -> Node | None:
    body = function.field("body") if function.code.path.endswith(".py") else None
    first = body.children[0].inner if body and body.children else None
    return first if first and first.type in ("string", "concatenated_string") else None
