"""JSON, YAML and TOML files as plain values, with the position of any value on demand."""

import codecs
import re
from array import array
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import islice

from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Json, Pointer, Span
from mcptrust.text.limits import MAX_FILE_BYTES, MAX_VALUES
from mcptrust.text.readers import jsonc
from mcptrust.text.readers.tree import Place, ReadError, Tree, written_key

__all__ = ["TOO_LARGE", "Document", "Syntax", "UnreadableError", "decode", "encoding_of", "parse", "written_key"]

TOO_LARGE = f"it is larger than {MAX_FILE_BYTES >> 20} MiB"

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_FRONT_MATTER = r"(?ms)\s*+^(---[^\n]*+).*?(?=^---|\Z)"
# Up to the next key that can hold a list or a map, is quoted, or decides what runs.
_DESCRIPTION = r"""(?mx) ^description:.* (?:\n (?!
    [?{] | << | [^\s:]+ [ \t]*:[ \t]* (?:$|[\[{&*!\#]) | ["'][^\s:]+["'][ \t]*:
  | [ \t-]* ["']? (?i:mcp[-_]?servers) ["']? [ \t]*[:=]
  | (?i:hooks|tools|allowed[-_]?tools|permission[-_]?mode) [ \t]*:
) .*)*+"""
_PASTED_NAMES = {"\xa0": "non-breaking space", "\u201c": "curly quote", "\u201d": "curly quote"}
_PASTED = re.compile(f"[{''.join(_PASTED_NAMES)}]")


class Syntax(StrEnum):
    JSON = "json"
    """With comments and trailing commas."""
    YAML = "yaml"
    TOML = "toml"
    YAML_STREAM = "yaml-stream"
    """Any number of YAML documents. The value is their list."""
    FRONT_MATTER = "front-matter"
    """The YAML at the top of a Markdown file."""
    EVENTS = "events"
    """A saved stream of server-sent events. The value is the list of its JSON messages."""


class UnreadableError(McptrustError):
    """A file is not what its syntax requires, or is over a limit. The cause never quotes the file's text."""


@dataclass(frozen=True)
class Document:
    path: str
    text: str
    """Decoded, without a byte-order mark, with LF line ends."""
    value: Json
    """None for a file that is empty or holds only comments."""
    duplicates: tuple[Pointer, ...]
    """The values that a later, equal key shadows. Each stays in `value`, under a key such as `name (duplicate 1)`."""
    span: Callable[[Pointer, bool], Span]
    """The first line of the value at a pointer, or of its key; of the nearest ancestor if the pointer leads nowhere."""
    extent: Callable[[Pointer], tuple[int, int] | None] = lambda _: None
    """Where the value at a pointer starts and ends in `text`, quotes included; None if the pointer leads nowhere."""


def parse(path: str, content: bytes, syntax: Syntax, max_values: int | None = MAX_VALUES) -> Document:
    """Read a file as people save it. Raises `UnreadableError` with the line and the cause."""
    text = decode(path, content)
    if max_values and len(text) > max_values and _count_values(text, syntax) > max_values:
        raise UnreadableError(f"it holds more than {max_values:,} values", path)
    try:
        tree = _read(text, syntax)
    except ReadError as error:
        cause, offset = _likely_cause(text, error)
        raise UnreadableError(cause, path, text.count("\n", 0, offset) + 1) from None
    except MemoryError:
        raise UnreadableError("it has too many values to fit in memory", path) from None
    positions = _Positions(text, tree)
    return Document(path, text, tree.value, tree.duplicates(), positions.span, positions.extent)


def decode(path: str, content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 as text, without a byte-order mark and with LF line ends."""
    if len(content) > MAX_FILE_BYTES:
        raise UnreadableError(TOO_LARGE, path)
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UnreadableError(f"it is not valid {encoding.upper()} text; save it as UTF-8", path, line) from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def encoding_of(content: bytes) -> str:
    """By the byte-order mark or, without one, by the zero bytes that a first character in ASCII has."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    if content[:3] == b"\0\0\0" or content[1:4] == b"\0\0\0":
        return "utf-32-le" if content[0] else "utf-32-be"
    if b"\0" in content[:2]:
        return "utf-16-le" if content[0] else "utf-16-be"
    return "utf-8"


def _count_values(text: str, syntax: Syntax) -> int:
    """An estimate from the punctuation that can start a value. Inside JSON's strings it does not count."""
    if syntax is Syntax.FRONT_MATTER:
        return 0
    openers = ",[{" if syntax in (Syntax.JSON, Syntax.EVENTS) else ",[{\n"
    count = sum(map(text.count, openers))
    if count <= MAX_VALUES or syntax is not Syntax.JSON:
        return count
    found = re.finditer(r'(?s)(?:[^",\[{]++|"(?:[^"\\]++|\\.?)*+"?)*+[,\[{]?', text)
    return sum(1 for _ in islice(found, 2 * MAX_VALUES))


def _read(text: str, syntax: Syntax) -> Tree:
    if syntax is Syntax.JSON:
        return jsonc.read(text)
    if syntax is Syntax.EVENTS:
        return jsonc.read_events(text)
    if syntax is Syntax.TOML:
        from mcptrust.text.readers import toml

        return toml.read(text)
    if syntax is Syntax.FRONT_MATTER:
        return _read_front_matter(text)
    from mcptrust.text.readers import yaml

    return yaml.read(text, several=syntax is Syntax.YAML_STREAM)


def _read_front_matter(text: str) -> Tree:
    """Clients put up with a `description` that is prose and not YAML. Such a one is left out, and the rest is read."""
    from mcptrust.text.readers import yaml

    matter = re.match(_FRONT_MATTER, text)
    # The opening line may name the language, as in `---yaml`.
    text = matter[0].replace(matter[1], " " * len(matter[1]), 1) if matter else ""
    try:
        return yaml.read(text)
    except ReadError as error:
        prose = re.search(_DESCRIPTION, text)
        if not (prose and prose.start() <= error.offset <= prose.end()):
            raise
    return yaml.read(text[: prose.start()] + " " * len(prose[0]) + text[prose.end() :])


def _likely_cause(text: str, error: ReadError) -> tuple[str, int]:
    """A parser names what it expected. Where a merge or a paste left its mark, that says more."""
    if conflict := re.search(r"(?m)^<{7} ", text):
        return "it holds merge conflict markers", conflict.start()
    if text.startswith("```", error.offset):
        return "it holds a Markdown code fence (```); remove that line", error.offset
    # A parser may only stumble on the line after the character.
    start = text.rfind("\n", 0, max(text.rfind("\n", 0, error.offset), 0)) + 1
    end = text.find("\n", error.offset)
    if pasted := _PASTED.search(text, start, end if end >= 0 else len(text)):
        line = text.count("\n", 0, pasted.start()) + 1
        return f"{error.cause} (line {line} has a {_PASTED_NAMES[pasted[0]]})", error.offset
    return error.cause, error.offset


class _Positions:
    """Turns pointers into lines and columns. Each table is built once, on first use."""

    def __init__(self, text: str, tree: Tree) -> None:
        self._text = text
        self._tree = tree

    def span(self, pointer: Pointer, on_key: bool = False) -> Span:
        place, exact = self._place(pointer)
        start, end = place.value
        # A block's value starts a line below its key, and an empty value has no text: the key says more about both.
        if place.key and ((on_key and exact) or start == end or self._starts_block(place, place.key)):
            start, end = place.key
        line = bisect_left(self._line_ends, start)
        line_start = self._line_ends[line - 1] + 1 if line else 0
        column = self._units(line_start, start) + 1
        return Span(line + 1, column, column + max(self._units(start, min(end, self._line_ends[line])), 1))

    def extent(self, pointer: Pointer) -> tuple[int, int] | None:
        place, exact = self._place(pointer)
        return place.value if exact else None

    def _place(self, pointer: Pointer) -> tuple[Place, bool]:
        place = self._root
        for step in pointer:
            child = self._tree.children(place).get(step)
            if child is None:
                return place, False
            place = child
        return place, True

    def _starts_block(self, place: Place, key: tuple[int, int]) -> bool:
        below = bisect_left(self._line_ends, place.value[0]) > bisect_left(self._line_ends, key[0])
        return below and bool(self._tree.children(place))

    def _units(self, start: int, end: int) -> int:
        return end - start + bisect_left(self._astral, end) - bisect_left(self._astral, start)

    @cached_property
    def _root(self) -> Place:
        return self._tree.root()

    @cached_property
    def _line_ends(self) -> "array[int]":
        return array("I", [*(match.start() for match in re.finditer("\n", self._text)), len(self._text)])

    @cached_property
    def _astral(self) -> "array[int]":
        """The offsets of the characters that take two UTF-16 units."""
        matches = () if self._text.isascii() else re.finditer("[\U00010000-\U0010ffff]", self._text)
        return array("I", (match.start() for match in matches))
