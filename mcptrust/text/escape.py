"""Making scanned text safe to show. Formats with a syntax of their own escape further."""

import json
import re

from mcptrust.model.location import Json

# Controls, line separators, every default-ignorable code point, blanks that pass for a space, and lone surrogates.
_INVISIBLE = re.compile(
    "[\x00-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200f\u2028-\u202f"
    "\u205f-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def visible(text: str) -> str:
    """The text on one line, with every invisible character spelled out, as `\\n` or `<U+200B>`."""
    return _INVISIBLE.sub(lambda match: _NAMED.get(match[0]) or f"<U+{ord(match[0]):04X}>", text)


def log_line(text: str) -> str:
    """Visible text that no CI runner reads as a command, wherever in a log it lands."""
    line = visible(text).replace("##[", "##\\[").replace("##vso[", "##vso\\[")
    return line.replace("::", ":\\:", 1) if line.lstrip().startswith("::") else line


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def as_text(value: Json) -> str:
    """A string as it is, and any other value as JSON on one line."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def harden_json(serialised: str) -> str:
    """Rewrite JSON made with `ensure_ascii=False` so that people can read it and no character hides in it."""
    serialised = serialised.replace("##[", "##\\u005b")
    if serialised.isascii() and "\x7f" not in serialised:
        return serialised
    return _INVISIBLE.sub(lambda match: match[0] if match[0] == "\n" else json.dumps(match[0])[1:-1], serialised)
