"""The text of an expression, as far as its constants spell it out."""

import inspect
import posixpath
import re
from collections.abc import Callable

from mcptrust.source.declarations.calls import Call, call_of
from mcptrust.source.declarations.names import Names, result_of
from mcptrust.source.declarations.nodes import Node
from mcptrust.source.evaluation.values import NOT_SEEN
from mcptrust.source.syntax.treesitter import unescape

_OPENING = re.compile(r"""([A-Za-z@$]*)(#*)("{3,}(?=[\s\S]*\"\"\")|'''(?=.)|["'`])""", re.DOTALL)
_SLOT = re.compile(r"%[sdvq]|\{\d*\}")
_NAMED_SLOT = re.compile(r"\{(\w+)\}")
_FORMATTERS = ("format", "formatted", "sprintf", "formatcp")
_JOINERS = ("join", "jointostring", "concat", "concatcp")
_CONVERTERS = ("some", "from", "borrowed", "owned", "string", "str", "ptr", "toptr")
_MOST_DEPTH = 12
_LONGEST_SEPARATOR = 20
_MOST_CHARACTERS = 50_000_000


class TooMuchTextError(Exception):
    """Constants that are built from each other can grow without end."""


def is_prose(text: str | None) -> bool:
    """Whether it is words for a reader, and not a name or JSON."""
    written = (text or "").replace(NOT_SEEN, "").strip()
    return not written.startswith("{") and (len(written.split()) > 1 or not written.isascii())


class Texts:
    def __init__(self, names: Names, read_beside: Callable[[str, str], str | None]) -> None:
        """`read_beside` gives the content of a text file, by a code file's path and the name that the code uses."""
        self._names = names
        self._read_beside = read_beside
        self._characters_left = _MOST_CHARACTERS
        self._known: dict[Node, str | None] = {}

    def of(self, node: Node | None, depth: int = 0) -> str | None:
        """None if it is no text, or none of it is spelled out. The parts that only a run would show are marked."""
        if node is None or depth > _MOST_DEPTH:
            return None
        node = self._names.resolve(node)
        if node not in self._known:
            self._known[node] = None
            self._known[node] = self._text(node, depth + 1)
        self.spend(len(self._known[node] or ""))
        return self._known[node]

    def spend(self, characters: int) -> None:
        """One budget bounds all the work on a package."""
        self._characters_left -= characters
        if self._characters_left < 0:
            raise TooMuchTextError

    def _text(self, node: Node, depth: int) -> str | None:
        if node.kind == "string":
            return self._string(node, depth)
        if node.kind == "concatenation":
            return self._operation(node, depth)
        if node.kind == "choice":
            branches = node.children[::2] if node.code.path.endswith(".py") else node.children[1:]
            return self._either([result_of(branch) for branch in branches], depth)
        if node.kind == "function":
            return self.of(result_of(node), depth)
        if node.kind == "list":
            return self._joined(node.children, "\n", depth) if node.type == "element_value_array_initializer" else None
        if node.kind == "call":
            template = node.child("string")
            return self.of(template, depth) if template else self._call(call_of(node), depth)
        return None

    def _either(self, nodes: list[Node | None], depth: int) -> str | None:
        """Both, one after the other, so that the checks read all that a model could be told."""
        return self._joined([node for node in nodes if node and self.of(node, depth)], " / ", depth)

    def _joined(self, nodes: list[Node], separator: str, depth: int) -> str | None:
        texts = [self.of(node, depth) for node in nodes]
        return (
            separator[:_LONGEST_SEPARATOR].join(NOT_SEEN if text is None else text for text in texts)
            if any(texts)
            else None
        )

    def _operation(self, node: Node, depth: int) -> str | None:
        if node.type == "concatenated_string":
            return self._joined(node.children, "", depth)
        sign, operands = _operator(node), list[Node]()
        while node.kind == "concatenation" and len(node.children) == 2 and _operator(node) == sign:
            operands.insert(0, node.children[1])
            node = node.children[0]
        operands.insert(0, node)
        if len(operands) < 2:
            return None
        if sign == "%":
            return self._formatted(operands[0], operands[1:], depth)
        if sign in ("||", "??", "or", "?:"):
            return self._either([*operands], depth)
        return self._joined(operands, "", depth) if sign == "+" else None

    def _string(self, node: Node, depth: int) -> str | None:
        opening = _OPENING.match(node.text)
        if opening is None:
            return None
        prefix, hashes, quote = opening.groups()
        path, data = node.code.path, node.code.data
        is_raw = "r" in prefix.lower() or "@" in prefix or (quote == "`" and path.endswith(".go"))
        is_raw = is_raw or (len(quote) > 1 and path.endswith((".cs", ".kt")))

        def literal(start: int, end: int) -> str:
            text = data[start:end].decode(errors="replace")
            if path.endswith(".rs") and not is_raw:
                text = re.sub(r"\\\n\s*", "", text)
            return text.replace('""', '"') if "@" in prefix else text if is_raw else unescape(text)

        pieces, done = [], node.syntax.start_byte + opening.end()
        for hole in (child for child in node.children if child.kind == "interpolation"):
            inner = next((one for one in hole.children if one.type != "interpolation_brace"), None)
            value = self.of(inner, depth)
            pieces += [literal(done, hole.syntax.start_byte), NOT_SEEN if value is None else value]
            done = hole.syntax.end_byte
        text = "".join([*pieces, literal(done, node.syntax.end_byte - len(quote) - len(hashes))])
        if path.endswith(".kt"):
            text = re.sub(r"\$([A-Za-z_]\w*)", lambda slot: self._named(slot, node, depth), text)
        return inspect.cleandoc(text) if len(quote) > 1 else text

    def _named(self, slot: re.Match[str], use: Node, depth: int) -> str:
        return self.of(self._names.find(slot[1], use), depth) or slot[0]

    def _call(self, call: Call, depth: int) -> str | None:
        name, given = call.name.lower(), call.positional
        receiver = self.of(call.receiver, depth)
        if name == "nameof" and given:
            return given[0].name
        if name in _JOINERS:
            return self._join(call, depth)
        if name in _FORMATTERS and call.receiver and receiver is not None:
            return self._formatted(call.receiver, [*given, *(value for _, value in call.named)], depth)
        if name in _FORMATTERS and given:
            return self._formatted(given[0], [*given[1:], *(value for _, value in call.named)], depth)
        if receiver is not None:
            return receiver
        if call.receiver and call.receiver.kind == "call":
            return None
        texts = [text for one in given if (text := self.of(one, depth))]
        if len(texts) == 1 and (content := self._read_beside(call.node.code.path, posixpath.normpath(texts[0]))):
            return content
        callee = self._names.resolve(call.node.children[0]) if call.node.children else None
        if callee and callee.kind == "function" and (result := self.of(callee, depth)):
            return " ".join([result, *filter(is_prose, texts)])
        # `Some("text")`, `dedent("text")`, `translate("KEY", "text")`
        prose = list(filter(is_prose, texts))
        return " ".join(prose) or (texts[0] if len(given) == len(texts) == 1 and name in _CONVERTERS else None)

    def _join(self, call: Call, depth: int) -> str | None:
        operands = [self._names.resolve(one) for one in (*filter(None, [call.receiver]), *call.positional)]
        listed = next((one for one in operands if one.kind == "list" or one.type == "composite_literal"), None)
        if listed:
            separator = next((self.of(one, depth) for one in operands if one.kind == "string"), None)
            parts = listed.children if listed.kind == "list" else call_of(listed).positional
            return self._joined(parts, separator or "", depth)
        if call.name.lower() == "join":
            return self._joined(call.positional[1:], self.of(next(iter(call.positional), None), depth) or "", depth)
        return self._joined([one for one in operands if one.text not in ("string", "String")], "", depth)

    def _formatted(self, template: Node, values: list[Node], depth: int) -> str | None:
        text = self.of(template, depth)
        if text is None:
            return None
        rest = iter([self.of(value, depth) or NOT_SEEN for value in values])
        text = _SLOT.sub(lambda _: next(rest, NOT_SEEN), text)
        text = _NAMED_SLOT.sub(lambda slot: next(rest, None) or self._named(slot, template, depth), text)
        return " ".join([text, *rest])


def _operator(node: Node) -> str:
    sign = node.syntax.child_by_field_name("operator") or next(
        (c for c in node.syntax.children if not c.is_named), None
    )
    return sign.type if sign else ""
