"""Walking Python and JavaScript in the order in which it would run, with every value as text.

This looks for a short list of hostile acts in scripts, and tolerates any syntax. Reading a server's tools and
following their arguments is the job of `source/`.
"""

import re
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

from mcptrust.commands.shell import SPLIT
from mcptrust.commands.trace.calls import FIELD, Library, LibraryCall, Name, field_of, module_named
from mcptrust.commands.trace.machine import MAX_FILE, Machine
from mcptrust.commands.trace.tables import table
from mcptrust.commands.trace.values import GIVEN, TOKEN, UNKNOWN, Origin, Taint
from mcptrust.commands.words import Word

MAX_NESTING = 80

_ENVIRONMENTS = ("os.environ", "process.env", "Bun.env")
_INPUTS = ("sys.stdin", "process.stdin", "Bun.stdin")
_CONTENTS = frozenset({"text", "content", "stdout", "stdin", "body", "data", "raw", "buffer"})
_COLLECTS = frozenset({"append", "extend", "push", "update", "add", "set", "connect", "open"})
_VALUE_NAME = re.compile(r"__value_(\d*)_")
_ESCAPE = re.compile(r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[nt'\"\\])")

_SMALL_FUNCTION = 600
"""A larger one, in bytes, is walked again only for arguments that are tainted or hold an address or a path."""
_TELLING = re.compile("\ue000\\d|://|~/")

_Scope = ChainMap[str, str]


class _Function(str):
    """A function that the script defines. As text it is unknown."""

    node: Node
    scope: _Scope
    results: dict[tuple[str, ...], str]


@dataclass(slots=True)
class _Frame:
    scope: _Scope
    returned: list[str] = field(default_factory=list)


@cache
def _parser(language: str) -> Parser:
    grammar = import_module(f"tree_sitter_{language}")
    return Parser(Language(grammar.language_typescript() if language == "typescript" else grammar.language()))


class Code:
    def __init__(self, machine: Machine, code: Word, language: str, stdin: Word | None) -> None:
        self._machine = machine
        self._values = machine.values
        self._library = Library(machine)
        self._code = code
        self._language = language
        self._stdin = machine.input if stdin is None else stdin.text
        # The grammars do not know the tokens of unknown values, so each is parsed as a name.
        self._source = TOKEN.sub(r"__value_\1_", code.text).encode(errors="replace")
        self._newlines = [match.start() for match in re.finditer(b"\n", self._source)]
        self._handlers = {
            kind: getattr(self, f"_{name}") for name, kinds in table()["nodes"].items() for kind in kinds.split()
        }
        self._globals: _Scope = ChainMap({"self": UNKNOWN})
        self._frame = _Frame(self._globals)
        self._uncalled: dict[int, _Function] = {}
        self._called: set[int] = set()
        self._defined: dict[str, _Function] = {}
        self._postponed: list[tuple[Node, _Frame]] = []
        self._printed: list[str] = []

    def walk(self) -> str:
        """Returns what the code prints."""
        self._postponed.append((_parser(self._language).parse(self._source).root_node, self._frame))
        outer, self._machine.nesting = self._machine.nesting, min(self._machine.nesting, MAX_NESTING - 10)
        while self._postponed or self._uncalled:
            if self._postponed:
                node, self._frame = self._postponed.pop()
                self._value(node)
            else:
                # The last is likeliest to call the others, and so to give them their arguments.
                self._enter(self._uncalled.popitem()[1], (), {})
        self._machine.nesting = outer
        return self._kept("\n".join(self._printed))

    def _value(self, node: Node | None) -> str:
        if node is None:
            return ""
        machine = self._machine
        if machine.nesting >= MAX_NESTING:
            self._postponed.append((node, self._frame))
            return UNKNOWN
        machine.nesting += 1
        if handler := self._handlers.get(node.type):
            value: str = handler(node)
        else:
            value = UNKNOWN
            for child in node.named_children:
                self._value(child)
        machine.nesting -= 1
        return value

    def _text(self, node: Node | None) -> str:
        """A value that is used as text."""
        return self._as_text(self._value(node))

    def _as_text(self, value: str) -> str:
        if type(value) is str:
            return value
        if value in _ENVIRONMENTS:
            return self._values.new(Taint(Origin.CREDENTIALS, "the environment"))
        return {"sys.executable": "python", "process.execPath": "node"}.get(value, UNKNOWN)

    def _written(self, node: Node | None) -> str:
        text = self._source[node.start_byte : node.end_byte].decode(errors="replace") if node else ""
        return _VALUE_NAME.sub("\ue000\\1\ue001", text) if "__value_" in text else text

    def _at(self, node: Node) -> Word:
        return Word("", self._code.pointer, self._code.line + bisect_left(self._newlines, node.start_byte))

    def _nothing(self, node: Node) -> str:
        return UNKNOWN

    def _literal(self, node: Node) -> str:
        return self._written(node)

    def _first(self, node: Node) -> str:
        return next(iter([self._value(child) for child in node.named_children]), UNKNOWN)

    def _statement(self, node: Node) -> str:
        """A value that stands where a statement should is code that was pasted in."""
        value = self._first(node)
        if self._source.startswith(b"__value_", node.start_byte) and node.named_children[0].type == "identifier":
            self._machine.run_value(self._at(node).with_text(value))
        return UNKNOWN

    def _last(self, node: Node) -> str:
        return [UNKNOWN, *map(self._value, node.named_children)][-1]

    def _name(self, node: Node) -> str:
        name = self._written(node)
        if "\ue000" in name:
            return name
        value = self._frame.scope.get("self" if name == "this" else name)
        return self._named(name) if value is None else value

    def _named(self, name: str) -> str:
        return self._stdin if name in _INPUTS else Name(name)

    def _string(self, node: Node) -> str:
        pieces = []
        for child in node.named_children:
            if child.type in ("string_content", "string_fragment", "escape_sequence"):
                pieces.append(_ESCAPE.sub(_unescaped, self._written(child)))
            elif child.type not in ("string_start", "string_end", "comment"):
                pieces.append(self._text(child))
        return "".join(pieces)

    def _member(self, node: Node) -> str:
        holder, *rest = node.named_children or [node]
        if not rest:
            return UNKNOWN
        value, is_index = self._value(holder), node.type.startswith("subscript")
        if rest[-1].type == "slice":
            is_reversed = self._written(rest[-1]) == "::-1"
            return (
                self._values.new(Taint(Origin.DECODED)) + self._as_text(value) if is_reversed else self._as_text(value)
            )
        return self._field(value, self._text(rest[-1]) if is_index else self._written(rest[-1]))

    def _field(self, value: str, key: str) -> str:
        if isinstance(value, Name):
            if value in _ENVIRONMENTS:
                return self._library.variable(key)
            return self._named(f"{value}.{key}"[-200:])
        if (found := field_of(value, key)) is not None:
            return found
        if key == "name" and (files := self._values.taints(value, Origin.FILE)):
            return files[0].name
        if key in _CONTENTS and FIELD not in value:
            return value
        return self._values.part(value, key if key.isidentifier() else None) if value != UNKNOWN else UNKNOWN

    def _call(self, node: Node) -> str:
        callee = node.child_by_field_name("function") or node.child_by_field_name("constructor")
        holder, method, receiver, function = None, "", "", ""
        if callee and callee.type in ("attribute", "member_expression") and callee.named_child_count > 1:
            holder, method = callee.named_children[0], self._written(callee.named_children[-1])
            receiver = self._value(holder)
            function = Name(f"{receiver}.{method}"[-200:]) if isinstance(receiver, Name) else Name(f".{method}")
            if f".{method}" in self._globals and type(receiver) is str and (receiver == UNKNOWN or _is_self(holder)):
                function = self._globals[f".{method}"]
        else:
            function = self._value(callee)
        arguments, keywords = self._arguments(node.child_by_field_name("arguments"))
        if receiver in _ENVIRONMENTS:
            function, receiver = Name("os.getenv" if method == "get" else f".{method}"), self._as_text(receiver)
        at = self._at(callee.named_children[-1] if callee and holder else node)
        receiver = receiver if type(receiver) is str else ""
        result = self._apply(function, receiver, arguments, keywords, at)
        if holder and method in _COLLECTS and not isinstance(function, _Function) and receiver:
            added = result if method in ("connect", "open") else SPLIT + " ".join(map(self._as_text, arguments))
            self._bind(holder, receiver + added)
        for callback in arguments:
            if isinstance(callback, _Function) or (isinstance(callback, Name) and method == "then"):
                given = receiver if receiver and method not in ("connect", "get") else self._as_text(result)
                returned = self._apply(callback, "", [given] * (2 if function.startswith("fs.") else 1), {}, at)
                result = returned if method in ("then", "map") else result
        return result

    def _arguments(self, node: Node | None) -> tuple[list[str], dict[str, str]]:
        if node is None or node.type in ("template_string", "generator_expression"):
            return [self._value(node)] if node else [], {}
        arguments, keywords = [], {}
        for child in node.named_children:
            if child.type == "keyword_argument":
                keywords[self._written(child.child_by_field_name("name"))] = self._text(
                    child.child_by_field_name("value")
                )
            elif child.type != "comment":
                arguments.append(self._value(child))
        return arguments, keywords

    def _apply(self, function: str, receiver: str, arguments: Sequence[str], keywords: dict[str, str], at: Word) -> str:
        if isinstance(function, _Function):
            return self._enter(function, arguments, keywords)
        if not isinstance(function, Name):
            return UNKNOWN
        *module, name = re.split(r"[./]", function)
        if name in self._defined and not self._machine.modules.isdisjoint(module):
            return self._enter(self._defined[name], arguments, keywords)
        keeps_name = function in ("getattr", "util.promisify")
        texts = [one if keeps_name else self._as_text(one) for one in arguments]
        if function == ".get" and texts and not self._values.taints(receiver, Origin.CONNECTION):
            return self._field(receiver, texts[0])
        if function in ("print", "console.log", "sys.stdout.write", "process.stdout.write"):
            self._printed += texts
        return self._library.call(LibraryCall(function, receiver, texts, keywords, at, self._language))

    def _function(self, node: Node) -> str:
        function = _Function(UNKNOWN)
        function.node, function.scope, function.results = node, self._frame.scope, {}
        if node.id not in self._called:
            self._uncalled[node.id] = function
        if name := self._written(node.child_by_field_name("name")):
            self._defined[name] = function
            first = next(iter(self._parameters(node)), None)
            is_method = node.type == "method_definition" or self._written(first) in ("self", "cls")
            (self._globals if is_method else self._frame.scope)[f".{name}" if is_method else name] = function
        return function

    def _class(self, node: Node) -> str:
        """Its constructor comes first, since the other methods use what that sets."""
        for child in node.named_children:
            self._value(child)
        for name in ("__init__", "constructor"):
            if function := self._defined.pop(name, None):
                self._enter(function, (), {})
        return UNKNOWN

    def _parameters(self, node: Node) -> list[Node]:
        single, several = node.child_by_field_name("parameter"), node.child_by_field_name("parameters")
        found = [single] if single else several.named_children if several else []
        return [
            one.named_children[0]
            if one.type.endswith(("parameter", "assignment_pattern")) and one.named_child_count
            else one
            for one in found
        ]

    def _enter(self, function: _Function, arguments: Sequence[str], keywords: dict[str, str]) -> str:
        node, key = function.node, (*arguments, *keywords.values())
        body = node.child_by_field_name("body")
        if key in function.results or body is None:
            return function.results.get(key, UNKNOWN)
        size = body.end_byte - body.start_byte
        if node.id in self._called:
            if size > _SMALL_FUNCTION and not any(map(_TELLING.search, key)):
                return next(iter(function.results.values()), UNKNOWN)
            if not self._machine.afford(size + 50):
                return UNKNOWN
        self._called.add(node.id)
        self._uncalled.pop(node.id, None)
        function.results[key] = UNKNOWN
        outer, self._frame = self._frame, _Frame(function.scope.new_child())
        parameters = [one for one in self._parameters(node) if self._written(one) not in ("self", "cls")]
        for index, parameter in enumerate(parameters):
            given = arguments[index] if index < len(arguments) else keywords.get(self._written(parameter), UNKNOWN)
            self._bind(parameter, given, is_new=True)
        value = self._value(body)
        frame, self._frame = self._frame, outer
        results = list(dict.fromkeys(frame.returned)) or [value]
        function.results[key] = results[0] if len(results) == 1 else self._kept(self._either(results))
        return function.results[key]

    def _return(self, node: Node) -> str:
        self._frame.returned.append(self._first(node))
        return UNKNOWN

    def _either(self, values: Sequence[str]) -> str:
        texts = (self._as_text(value) for value in values)
        return "\n".join(dict.fromkeys(text for text in texts if text not in ("", UNKNOWN))) or UNKNOWN

    def _kept(self, value: str) -> str:
        return value if len(value) <= MAX_FILE else self._values.blend(value)

    def _assignment(self, node: Node) -> str:
        target = node.child_by_field_name("left") or node.child_by_field_name("name")
        value = self._value(node.child_by_field_name("right") or node.child_by_field_name("value"))
        if target:
            self._bind(target, value, is_new=node.type != "assignment_expression")
        return value

    def _addition(self, node: Node) -> str:
        if target := node.child_by_field_name("left"):
            self._bind(target, self._text(target) + self._text(node.child_by_field_name("right")))
        return UNKNOWN

    def _bind(self, target: Node, value: str, *, is_new: bool = False, splits: bool = True) -> None:
        kind, parts = target.type, target.named_children
        if kind in ("identifier", "this", "shorthand_property_identifier_pattern"):
            name, maps = "self" if kind == "this" else self._written(target), self._frame.scope.maps
            scope = maps[0] if is_new else next((one for one in maps if name in one), maps[0])
            # Branches are walked one after the other, and the one that clears a variable tells nothing.
            if value not in ("", UNKNOWN) or type(value) is not str or name not in scope:
                scope[name] = self._kept(value)
        elif self._handlers.get(kind) == self._member and len(parts) > 1:
            key = self._text(parts[-1]) if kind.startswith("subscript") else self._written(parts[-1])
            if type(holder := self._value(parts[0])) is str:
                self._bind(parts[0], holder + _entry(key, self._as_text(value)))
        elif kind == "object_pattern":
            for part in parts:
                key = self._written(part.named_children[0] if part.named_child_count else part)
                name_node = part.child_by_field_name("value") or part.child_by_field_name("left") or part
                self._bind(name_node, self._field(value, key), is_new=is_new)
        elif len(parts) < 50 and kind.endswith(("pattern", "pattern_list", "target", "tuple")):
            piece = self._values.part(self._as_text(value), None) if splits and len(parts) > 1 else value
            for part in parts:
                if not part.named_child_count:
                    self._bind(part, piece, is_new=is_new)

    def _binary(self, node: Node) -> str:
        operator = self._written(node.child_by_field_name("operator"))
        left, right = self._value(node.child_by_field_name("left")), self._value(node.child_by_field_name("right"))
        if operator in ("or", "||", "??", "and", "&&"):
            return self._either([left, right])
        left, right = self._as_text(left), self._as_text(right)
        if operator == "%":
            items = iter(right.removeprefix(SPLIT).split(SPLIT))
            return re.sub(r"%[sdr]", lambda _: next(items, UNKNOWN), left)
        if operator == "^":
            return self._values.blend(left, right, self._values.new(Taint(Origin.DECODED, GIVEN, self._at(node).line)))
        return self._kept(left + "/" * (operator == "/") + right) if operator in ("+", "/", "|") else UNKNOWN

    def _choice(self, node: Node) -> str:
        values = [self._value(child) for child in node.named_children]
        return self._either(values[::2] if self._language == "python" else values[1:])

    def _list(self, node: Node) -> str:
        items = (self._text(child).removeprefix(SPLIT) for child in node.named_children if child.type != "comment")
        return self._kept(SPLIT + SPLIT.join(items))

    def _object(self, node: Node) -> str:
        entries = []
        for child in node.named_children:
            if child.type == "pair":
                entries.append(self._pair(child))
            elif child.type == "shorthand_property_identifier":
                entries.append(_entry(self._written(child), self._text(child)))
            else:
                entries.append(_entry("", self._text(child)))
        return self._kept("".join(entries)) or UNKNOWN

    def _pair(self, node: Node) -> str:
        return _entry(self._text(node.child_by_field_name("key")), self._text(node.child_by_field_name("value")))

    def _loop(self, node: Node) -> str:
        target, items = node.child_by_field_name("left"), node.child_by_field_name("right")
        if target and items:
            self._bind(target, self._text(items).removeprefix(SPLIT).replace(SPLIT, "\n"), is_new=True, splits=False)
        for child in node.named_children:
            if child not in (target, items):
                self._value(child)
        return UNKNOWN

    def _comprehension(self, node: Node) -> str:
        body, *clauses = node.named_children or [node]
        for clause in clauses:
            self._value(clause)
        return (self._pair(body) if body.type == "pair" else SPLIT + self._text(body)) if clauses else UNKNOWN

    def _alias(self, node: Node) -> str:
        value, *targets = node.named_children or [node]
        if targets:
            self._bind(targets[-1], self._value(value), is_new=True)
        return UNKNOWN

    def _import(self, node: Node) -> str:
        text, scope = self._written(node), self._frame.scope
        if self._language == "python":
            module, _, names = re.sub(r"^(?:from\s+(\S+)\s+)?import\b", r"\1\n", text).partition("\n")
        else:
            names, module = (
                text.removeprefix("import").rpartition("from")[0],
                self._text(node.child_by_field_name("source")),
            )
            module = module_named(module)
            for whole in re.findall(r"^\s*(\w+)|\*\s*as\s+(\w+)", names):
                scope["".join(whole)] = module
            names = names.partition("{")[2]
        for name, alias in re.findall(r"([\w.$]+)(?:\s+as\s+(\w+))?", names):
            if module or alias:
                scope[alias or name] = self._named(f"{module}.{name}" if module else name)
        return UNKNOWN


def _is_self(node: Node) -> bool:
    return node.text in (b"self", b"this")


def _entry(key: str, value: str) -> str:
    return f"{FIELD}{key}={value.replace(FIELD, ' ')}"


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape")
