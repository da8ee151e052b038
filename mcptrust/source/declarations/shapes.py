"""The shapes in which code declares a tool: an annotated function, a call or literal, a class, and a file."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mcptrust.model.target import ItemKind
from mcptrust.source.declarations.calls import Call, call_of, fields_of, key_of
from mcptrust.source.declarations.names import Names, declarations_of, docstring_of
from mcptrust.source.declarations.nodes import Node, words
from mcptrust.source.declarations.texts import Texts, is_prose
from mcptrust.source.evaluation.values import NOT_SEEN
from mcptrust.text.identifiers import words_of

_CLUE = re.compile(rb"[Tt]ool(?!s?[a-z])|[Dd]esc(?:ription)?(?![a-z])|Prompt|Resource|#\[prompt")
_NAME = re.compile(r"(?!.*//)(?:[\w./:-]|\[not seen\]){1,128}")
_OTHER_ITEMS = {"prompt": ItemKind.PROMPT, "resource": ItemKind.RESOURCE}
_TRACED = (".py", "js", "ts", "sx", ".go")


@dataclass(frozen=True, slots=True)
class Declaration:
    name: str
    node: Node
    fields: dict[str, Node]
    """By `key_of`."""
    function: Node | None = None
    """The function or type whose documentation and parameters stand in for those that are not given."""
    builders: Sequence[Call] = field(default_factory=tuple)
    """Calls that may each add a parameter."""
    kind: ItemKind = ItemKind.TOOL


def first_field(fields: dict[str, Node], role: str) -> Node | None:
    return next((fields[key] for key in words("fields", role) if key in fields), None)


def names_a_tool(name: str, noun: str = "tool") -> bool:
    """`defineTool`, `Tool.builder` and `ToolDefinition` do. `callTool` and `ToolResult` do not."""
    parts = words_of(name[:200])
    if noun not in parts:
        return False
    index = parts.index(noun)
    is_use = index > 0 and parts[index - 1] in words("words", "before_use")
    return not is_use and all(word in words("words", "after_tool") for word in parts[index + 1 :])


class Shapes:
    def __init__(self, names: Names, texts: Texts) -> None:
        self._names = names
        self._texts = texts

    def find(self, root: Node) -> Iterator[Declaration]:
        """In the order of the file. Only the parts of it that hold a telling word are looked at."""
        clues = [match.start() for match in _CLUE.finditer(root.code.data)]

        def has_clue(node: Node) -> bool:
            index = bisect_left(clues, node.syntax.start_byte)
            return index < len(clues) and clues[index] < node.syntax.end_byte

        pending, methods = [root], dict[str, list[Node]]()
        while pending:
            node = pending.pop()
            if node.type == "mod_item" and any("test" in one.text for one in node.annotations):
                continue
            if node.type in words("kinds", "modifiers"):
                yield from filter(None, [self._annotated(node)])
                continue
            if node.kind in ("call", "record"):
                yield from filter(None, [self._called(call_of(node))])
            elif node.kind == "class":
                yield from filter(None, [self._class(node)])
            pending += [child for child in reversed(node.children) if child.kind != "string" and has_clue(child)]
        yield from filter(None, [self._module(root)])
        for method in root.children if root.code.path.endswith(".go") else ():
            if receiver := method.field("receiver"):
                methods.setdefault(receiver.text.strip("()").rpartition(" ")[2], []).append(method)
        for owner, members in methods.items():
            fields = {key_of(one.name): one for one in members}
            yield from filter(None, [self._from_members(members[0], fields, _is_tool_type(owner))])

    def _name(self, *nodes: Node | None) -> str | None:
        texts = (self._texts.of(node) for node in nodes)
        # Of two names that a condition chooses between, the first.
        names = (text.partition(" / ")[0] for text in texts if text and text.replace(NOT_SEEN, ""))
        return next((name for name in names if _NAME.fullmatch(name)), None)

    def _given_name(self, fields: dict[str, Node]) -> str | None:
        return self._name(*(fields.get(key) for key in words("fields", "name")))

    def _prose(self, nodes: Sequence[Node]) -> Node | None:
        plain = (node for node in nodes if self._names.resolve(node).kind != "function")
        texts = {node: text for node in plain if (text := self._texts.of(node)) and is_prose(text)}
        # Beside the description there may be a title.
        return max(texts, key=lambda node: len(texts[node]), default=None)

    def _annotated(self, holder: Node) -> Declaration | None:
        """`@app.tool()`, `#[tool(...)]`, `[McpServerTool]` or `@Tool` on a function or a type."""
        target = _target_of(holder)
        if target is None or target.type == "impl_item":
            return None
        owner = holder.parent if holder.parent and holder.parent.type == "parameter" else target
        annotations = [call_of(one) for one in owner.annotations]
        nouns = {"tool": ItemKind.TOOL} | ({} if holder.code.path.endswith(_TRACED) else _OTHER_ITEMS)
        marks = [(one, kind) for one in annotations for noun, kind in nouns.items() if _marks(one, noun)]
        if not marks:
            return None
        mark, kind = max(marks, key=lambda pair: len(pair[0].named) + len(pair[0].positional))
        fields = fields_of([mark])
        described = (
            one.positional for one in annotations if one.name.endswith(("Description", "DescriptionAttribute"))
        )
        if description := self._prose([*mark.positional, *filter(None, [fields.get("value")])]) or next(
            (given[0] for given in described if given), None
        ):
            fields.setdefault("description", description)
        name = self._given_name(fields) or self._name(*mark.positional[:1]) or _default_name(target)
        return Declaration(name, mark.node, fields, target, kind=kind) if name else None

    def _called(self, call: Call) -> Declaration | None:
        """`defineTool({...})`, `Tool("name", "text")`, a builder, or a literal with a name and a description."""
        links = call.chain
        start = next((index for index, link in enumerate(links) if names_a_tool(link.qualified_name)), None)
        links = links if start is None else links[: start + 1]
        base, fields = links[-1], fields_of(links)
        given = base.positional
        if base.name == "super":
            return None
        if start is None:
            if not first_field(fields, "description") or not _looks_like_tool(call, fields):
                return None
        elif not self._texts.of(first_field(fields, "description")) and (prose := self._prose(given[:4])):
            # After the description, a literal lists the parameters, and one of them may be called `name`.
            listed = [value for one in given if one.kind == "record" for _, value in call_of(one).named]
            fields = {key: value for key, value in fields.items() if value not in listed or "hint" in key}
            fields["description"] = prose
        candidates = (*filter(None, [first_field(fields, "handler")]), *given, *_handlers_beside(call.node))
        handlers = [self._names.resolve(one) for one in candidates]
        function = next((one for one in handlers if one.kind == "function"), None)
        name = self._given_name(fields) or self._name(
            *(one for one in given[:2] if _is_plain(self._names.resolve(one)))
        )
        if not first_field(fields, "description"):
            is_defining = not set(words_of(base.qualified_name)).isdisjoint(words("words", "defining"))
            is_documented = function and function.code.path.endswith(".py")
            has_content = is_documented or first_field(fields, "schema") or (base.name == "new" and len(given) > 2)
            if not (has_content and (is_defining or base.name.lower() == "tool")):
                return None
        if not any(key in fields for key in ("name", "toolname")) and not name:
            is_named = function and not any(_is_plain(self._names.resolve(one)) for one in given[:1])
            own = _default_name(function) if function and is_named and function.name not in fields else ""
            name = own or _key_for(call)
        if not name and not any(key in fields for key in ("name", "toolname")) and (given_type := _type_given(base)):
            name, function = "_".join(words_of(given_type.name)), self._names.resolve(given_type)
        if not name:
            return None
        if not first_field(fields, "schema"):
            rest = (one for one in given[1:] if one is not fields.get("description"))
            fields |= next(({"schema": one} for one in rest if self._may_be_schema(one, fields)), {})
        options = [call_of(one) for one in given if one.kind == "call"]
        return Declaration(name, base.node, fields, function, [*reversed(links[:-1]), *options])

    def _may_be_schema(self, given: Node, fields: dict[str, Node]) -> bool:
        node = self._names.resolve(given)
        if node.kind in ("string", "concatenation"):
            return (self._texts.of(node) or "").lstrip().startswith("{")
        if node.kind == "member" and node.name == "shape":
            return True
        if node.kind not in ("record", "call", "class") or node.code.path.endswith(".go"):
            return False
        options = [first_field(fields, role) for role in ("name", "description")]
        return not any(value in options and self._texts.of(value) for _, value in call_of(node).named)

    def _class(self, node: Node) -> Declaration | None:
        """A class with a name and a description among its members, or in what it hands to its base."""
        body = node.field("body") or node.children[-1] if node.children else node
        heading = node.code.data[node.syntax.start_byte : body.syntax.start_byte].decode(errors="replace")
        is_tool = _is_tool_type(heading[-400:])
        fields = {key_of(name): values[0] for name, values in self._names.declared_in(node).items()}
        if is_tool and not first_field(fields, "description"):
            fields = dict(_set_by_constructor(node)) | fields
            for call in _base_calls(node):
                fields = fields | fields_of([call])
                if self._name(*call.positional[:1]) and (prose := self._prose(call.positional[1:])):
                    fields |= {"name": call.positional[0], "description": prose}
        if is_tool and (docstring := docstring_of(node)):
            fields.setdefault("description", docstring)
        return self._from_members(node, fields, is_tool)

    def _module(self, root: Node) -> Declaration | None:
        """A file that is one tool: at its top stand a name, a description, a schema and a handler."""
        fields = {key_of(name): values[0] for name, values in self._names.declared_in(root).items()}
        handler = first_field({key: one for key, one in fields.items() if one.kind == "function"}, "handler")
        has_code = handler and first_field(fields, "schema")
        description = first_field(fields, "description")
        return self._from_members(description, fields, is_tool=True) if description and has_code else None

    def _from_members(self, node: Node, fields: dict[str, Node], is_tool: bool) -> Declaration | None:
        if not (first_field(fields, "description") and (is_tool or "inputschema" in fields)):
            return None
        name = self._given_name(fields)
        return Declaration(name, node, fields) if name else None


def _is_tool_type(heading: str) -> bool:
    """By its own name or its base's. Here `FindTool` is the tool `find`, and no way to find one."""
    return any(names_a_tool(name) or name.endswith("Tool") for name in re.findall(r"\w+", heading))


def _marks(annotation: Call, noun: str) -> bool:
    name = annotation.name.removesuffix("Attribute")
    if noun == "tool" and name in words("words", "registering"):
        return any(key.text == "description" for key, _ in annotation.named)
    is_own = noun == "tool" or name.lower() != "resource"
    return is_own and words_of(name)[-1:] in ((noun,), ("trigger",)) and names_a_tool(name, noun)


def _target_of(holder: Node) -> Node | None:
    """The declaration that an annotation stands on."""
    parent = holder.parent
    if parent is None or parent.kind in ("function", "class"):
        return parent
    if parent.type == "parameter":
        # Azure Functions marks a tool on its first parameter.
        return next((one for one in parent.ancestors() if one.kind == "function"), None)
    following = (one for one in parent.children[holder.position :] if one.type not in words("kinds", "modifiers"))
    target = next(following, None)
    return target if target and target.kind in ("function", "class") else None


def _default_name(function: Node) -> str:
    """The C# SDK turns `FindOrdersAsync` into `find_orders`."""
    if function.code.path.endswith(".cs"):
        return "_".join(words_of(function.name.removesuffix("Async")))
    return function.name


def _type_given(call: Call) -> Node | None:
    """In `addTool<FindOrder>("text")`, one type names the tool and holds its parameters."""
    holders = (*call.node.children, *call.node.children[0].children) if call.node.children else ()
    given = next((one.children for one in holders if one.type in ("type_arguments", "type_argument_list")), ())
    return given[0].inner if given and given[0].name else None


def _handlers_beside(node: Node) -> list[Node]:
    """In Go the handler follows the tool, in `AddTool(server, tool, handler)` or in what a function returns."""
    while node.parent and node.parent.type == "unary_expression":
        node = node.parent
    is_listed = node.parent and node.parent.type in ("argument_list", "expression_list")
    return (
        node.parent.children[node.position + 1 :][:1]
        if node.parent and is_listed and node.code.path.endswith(".go")
        else []
    )


def _is_plain(node: Node) -> bool:
    return node.kind not in ("function", "class", "record")


def _holder_of(node: Node) -> Node | None:
    """The variable, key, function or call that a literal belongs to, through the lists that hold it."""
    passed = ("wrapper", "list", "arguments", "return")
    for holder in node.ancestors():
        is_go_list = holder.type == "literal_value" or holder.type in ("block", "statement_block", "statement_list")
        if holder.kind not in passed and not is_go_list:
            return holder
    return None


def _looks_like_tool(call: Call, fields: dict[str, Node]) -> bool:
    """For a literal or call whose own name does not say so."""
    holder = _holder_of(call.node)
    if holder and holder.kind == "pair" and holder.parent and not call.name and "name" not in fields:
        # A table of tools by name.
        outer = _holder_of(holder.parent)
        holder = outer if outer and outer.kind == "variable" and "type" not in fields else holder
    parts = [one for one in holder.children[:-1] if one.kind not in ("parameters", "record")] if holder else []
    labels = [call.qualified_name, *(word for part in parts[:3] for word in re.findall(r"\w+", part.text[:120]))]
    if "inputschema" in fields:
        return True
    if any(set(words_of(label)[-1:]) & set(words("words", "other_things")) for label in labels):
        return False
    has_schema = first_field(fields, "schema") is not None
    if has_schema and first_field(fields, "handler") and "method" not in fields:
        return True
    is_labelled = any(names_a_tool(label) or names_a_tool(label, "tools") for label in labels)
    return is_labelled and (has_schema or (not call.name and "name" in fields and "tools" not in fields))


def _key_for(call: Call) -> str | None:
    """The key under which a table holds a definition that has no name of its own."""
    holder = next((one for one in call.node.ancestors() if one.kind != "wrapper"), None)
    if holder is None or holder.type not in ("pair", "keyed_element") or len(holder.children) < 2:
        return None
    key = holder.children[0].text.strip("\"'")
    return key if _NAME.fullmatch(key) and not names_a_tool(key) and key not in ("config", "definition") else None


def _set_by_constructor(node: Node) -> Iterator[tuple[str, Node]]:
    """`self.name = ...` and `this.description = ...`."""
    for function in declarations_of(node):
        body = function.field("body") if function.name in ("__init__", "constructor", node.name) else None
        for assignment in declarations_of(body) if body else ():
            if assignment.kind == "variable" and assignment.value:
                yield key_of(assignment.name), assignment.value


def _base_calls(node: Node) -> Iterator[Call]:
    """`super(...)` in a constructor, or the base class with its arguments."""
    holders = [*node.children, *(one for one in declarations_of(node) if one.kind == "function")]
    for _ in range(4):
        holders = [child for holder in holders for child in holder.children if holder.kind != "call"]
        for call in (call_of(one) for one in holders if one.kind == "call"):
            if call.name in ("super", "__init__") or call.node.type == "constructor_invocation":
                yield call
