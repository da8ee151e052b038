"""Calls, annotations and literals in one form: a name, and what is given to it."""

from dataclasses import dataclass, field

from mcptrust.source.declarations.nodes import Node
from mcptrust.text.identifiers import words_of

_LONGEST_CHAIN = 200
_MAP_MAKERS = ("put", "of", "entry", "insert")


@dataclass(frozen=True, slots=True)
class Call:
    node: Node
    name: str = ""
    """The function, method or type; empty for a bare literal."""
    receiver: Node | None = None
    positional: list[Node] = field(default_factory=list)
    named: list[tuple[Node, Node]] = field(default_factory=list)
    """Keyword arguments, or a literal's entries, as key and value."""

    @property
    def qualified_name(self) -> str:
        """With the type that it belongs to, as in `Tool.builder`."""
        owner = self.receiver.name if self.receiver and self.receiver.kind in ("name", "member") else ""
        return f"{owner}.{self.name}" if owner[:1].isupper() else self.name

    @property
    def chain(self) -> list["Call"]:
        """`a().b().c()` as c, b, a."""
        links = [self]
        while len(links) < _LONGEST_CHAIN and (receiver := links[-1].receiver) and receiver.kind == "call":
            links.append(call_of(receiver))
        return links


def call_of(node: Node) -> Call:
    """For a call, a literal, or a bare annotation such as `@app.tool`."""
    call: Call = node.call or _read_call(node)
    node.call = call
    return call


def _read_call(node: Node) -> Call:
    if node.kind == "record":
        return _filled(Call(node), node.children)
    if node.kind != "call":
        return Call(node, node.name, node.children[0].inner if node.kind == "member" else None)
    holders = [child for child in node.children if child.kind in ("arguments", "record")]
    given = [one for holder in holders for one in _contents(holder)]
    if node.type == "method_invocation":
        receiver = node.field("object")
        return _filled(Call(node, node.name, receiver and receiver.inner), given)
    head = next((child.inner for child in node.children if child not in holders), None)
    if head and head.kind == "call":
        # Kotlin's `f(a) { b }`, and Python's `tool(a)(b)`.
        inner = call_of(head)
        return _filled(Call(node, inner.name, inner.receiver, [*inner.positional], [*inner.named]), given)
    while head and head.type in ("generic_type", "subscript") and head.children:
        head = head.children[0]
    receiver = head.children[0].inner if head and head.kind == "member" and head.children else None
    name = head.name if head else "super" * (node.type == "constructor_initializer")
    return _filled(Call(node, name, receiver), given)


def _contents(holder: Node) -> list[Node]:
    return holder.children[-1].children if holder.type == "annotated_lambda" and holder.children else holder.children


def _filled(call: Call, given: list[Node]) -> Call:
    for one in given:
        node = one.inner
        if node.kind == "pair" and len(node.children) > 1:
            call.named.append((node.children[0].inner, node.children[-1].inner))
        elif node.type in ("assignment_expression", "assignment") and len(node.children) == 2:
            call.named.append((node.children[0].inner, node.children[1].inner))
        elif node.type == "shorthand_property_identifier":
            call.named.append((node, node))
        elif node.kind == "shorthand" and node.children:
            call.named.append((node.children[-1], node.children[-1]))
        elif node.type == "method_definition" and (key := node.field("name")):
            call.named.append((key, node))
        else:
            call.positional.append(node)
    keys = call.positional[::2]
    if call.name in _MAP_MAKERS and len(call.positional) % 2 == 0 and all(key.kind == "string" for key in keys):
        call.named.extend(zip(keys, call.positional[1::2], strict=True))
        call.positional.clear()
    return call


def key_of(name: str) -> str:
    """One spelling for `inputSchema`, `"input_schema"`, `setInputSchema` and `WithInputSchema`."""
    parts = words_of(name[:80])
    return "".join(parts[1:] if len(parts) > 1 and parts[0] in ("set", "with", "get") else parts)


def fields_of(links: list[Call]) -> dict[str, Node]:
    """What a chain of calls sets by name: in keyword arguments, an options object, setters or option functions.

    The last link is the one that the others are called on.
    """
    base, *setters = reversed(links)
    found = {key_of(key.text): value for key, value in base.named}
    for given in base.positional:
        if given.kind in ("record", "call"):
            inner = call_of(given)
            if not inner.name or inner.name in _MAP_MAKERS or inner.name.endswith("Options"):
                found = {key_of(key.text): value for key, value in inner.named} | found
            else:
                setters.append(inner)
    for setter in setters:
        if len(setter.positional) == 1 or (setter.positional and key_of(setter.name) == "inputschema"):
            found.setdefault(key_of(setter.name), setter.positional[-1])
        elif setter.name in _MAP_MAKERS:
            found = {key_of(key.text): value for key, value in setter.named} | found
    return found
