"""TOML. The standard parser gives the values; a second pass over text known to be valid gives their places."""

import datetime
import re
import tomllib

from mcptrust.model.location import Json
from mcptrust.text.limits import MAX_DEPTH
from mcptrust.text.readers.tree import TOO_DEEP, TOO_LONG_A_NUMBER, Extent, Place, ReadError, Tree, count_keys, finite

_STRING = "|".join(
    (
        r'"""(?:[^"\\]++|\\.?|"(?!""))*+"{0,5}',
        r"'''(?:[^']++|'(?!''))*+'{0,5}",
        r'"(?:[^"\\\n]++|\\.?)*+"?',
        r"'[^'\n]*+'?",
    )
)
_STRING_OR_COMMENT = rf"(?s){_STRING}|#[^\n]*+"
_GAP = r"(?:[\s,]++|#[^\n]*+)*+"
_KEY_PART = rf"(?s)[ \t]*+({_STRING}|[\w-]++)[ \t]*+(\.?)"
_SCALAR = rf"(?s){_STRING}|[^,\]}}#\n]++"
_LONG_KEY = rf"(?m)(?:^|[\[{{,])(?:[\w \t-]++\.){{{MAX_DEPTH}}}"
_POSITION = r" \(at (?:line (\d+), column \d+|end of document)\)\Z"

_CAUSES = {
    "Cannot declare": "a table is declared twice",
    "Cannot overwrite": "a key is given twice",
    "Duplicate inline table key": "a key is given twice",
    "Cannot mutate": "a key adds to an inline table or a list",
    "Cannot redefine": "a table is declared twice",
    "Illegal character": "a string is not closed, or holds a control character",
    "Found invalid character": "a string is not closed, or holds a control character",
    "Unescaped": "a backslash starts no valid escape (put a Windows path in single quotes)",
    "Invalid hex value": "a backslash starts no valid escape (put a Windows path in single quotes)",
    "Invalid initial character": "expected a key (an inline table takes no line break and no trailing comma)",
    "Invalid statement": "expected a key or a [table] (a comment starts with #)",
}


def read(text: str) -> Tree:
    _refuse_long_keys(text)
    try:
        value = tomllib.loads(text, parse_float=finite)
    except tomllib.TOMLDecodeError as error:
        raise _explained(str(error), text) from None
    except RecursionError:
        raise ReadError(TOO_DEEP) from None
    except ValueError:
        raise ReadError(TOO_LONG_A_NUMBER) from None
    if count_keys(value) is None:
        raise ReadError(TOO_DEEP)
    return Tree(_plain(value) or None, _Scanner(text).document)


def _refuse_long_keys(text: str) -> None:
    """The standard parser needs quadratic time and memory for a key of many parts."""
    if text.count(".") >= MAX_DEPTH:
        bare = re.sub(_STRING_OR_COMMENT, lambda match: "_" * len(match[0]), text)
        if key := re.search(_LONG_KEY, bare):
            raise ReadError(TOO_DEEP, key.start())


def _explained(message: str, text: str) -> ReadError:
    position = re.search(_POSITION, message)
    problem = message[: position.start()] if position else message
    cause = next((ours for theirs, ours in _CAUSES.items() if problem.startswith(theirs)), None)
    end = len(text.rstrip())
    offset = len(text) - len(text.split("\n", int(position[1]) - 1)[-1]) if position and position[1] else end
    return ReadError(f"invalid TOML: {cause or problem[0].lower() + problem[1:]}", offset)


def _plain(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _plain(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_plain(child) for child in value]
    if isinstance(value, int) and value.bit_length() > 64:
        return hex(value)
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._offset = 0

    def document(self) -> Place:
        self._take(_GAP)
        table = root = Place((self._offset, len(self._text)))
        while self._offset < len(self._text):
            if self._text[self._offset] == "[":
                table = self._header(root)
            else:
                self._pair(table)
            self._take(_GAP)
        return root

    def _take(self, pattern: str) -> re.Match[str]:
        match = re.compile(pattern).match(self._text, self._offset)
        assert match, "the standard parser accepted this text"
        self._offset = match.end()
        return match

    def _header(self, root: Place) -> Place:
        start = self._offset
        is_list = len(self._take(r"\[\[?")[0]) == 2
        table = self._key(root)
        self._take(r"\]\]?")
        extent = (start, self._offset)
        if is_list:
            return _child(table, len(table.children or ()), extent)
        table.value = extent
        return table

    def _key(self, place: Place) -> Place:
        """Read a dotted key and return the place that it leads to."""
        while True:
            part = self._take(_KEY_PART)
            name = tomllib.loads(f"key = {part[1]}")["key"] if part[1][0] in "\"'" else part[1]
            place = _child(place, name, part.span(1))
            if not part[2]:
                return place
            if place.children and 0 in place.children:
                place = place.children[len(place.children) - 1]

    def _pair(self, table: Place) -> None:
        place = self._key(table)
        self._take(r"=[ \t]*+")
        self._value(place)

    def _value(self, place: Place) -> None:
        start = self._offset
        opener = self._text[start]
        if opener not in "[{":
            place.value = (start, start + len(self._take(_SCALAR)[0].rstrip()))
            return
        self._offset += 1
        while self._text[self._take(_GAP).end()] not in "]}":
            if opener == "{":
                self._pair(place)
            else:
                self._value(_child(place, len(place.children or ()), (start, start)))
        self._offset += 1
        place.value = (start, self._offset)


def _child(parent: Place, step: str | int, extent: Extent) -> Place:
    if parent.children is None:
        parent.children = {}
    return parent.children.setdefault(step, Place(extent, extent if isinstance(step, str) else None))
