"""Lets an older interpreter's parser read the syntax of Python 3.12 to 3.14. Every byte keeps its offset."""

import re

_TYPE_PARAMETERS = rb"\[(?:[^\[\]\n]|\[[^\[\]\n]{0,200}\]){1,200}\]"
_ALIAS = re.compile(rb"^([ \t]*)type[ \t]+(\w+)(?:%b)?(?=[ \t]*=)" % _TYPE_PARAMETERS, re.MULTILINE)
_GENERIC = re.compile(rb"^([ \t]*(?:async[ \t]+)?(?:def|class)[ \t]+)(\w+)%b" % _TYPE_PARAMETERS, re.MULTILINE)
_BARE_EXCEPTIONS = re.compile(rb"^([ \t]*except[ \t]+)([\w.]+)(?:,[ \t]*[\w.]+)+(?=:)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(rb"#[^\n]*|(?:(?<!\w)([a-zA-Z]{1,2}))?(\"\"\"|'''|\"|')")
_IN_STRING = re.compile(rb"\\[^{}]|\"\"\"|'''|[\"'{}]", re.DOTALL)


def respell(data: bytes) -> bytes:
    for pattern in (_ALIAS, _GENERIC, _BARE_EXCEPTIONS):
        data = pattern.sub(lambda match: (match[1] + match[2]).ljust(len(match[0])), data)
    text, position = bytearray(data), 0
    while opening := _STRING_OR_COMMENT.search(data, position):
        position = _respell_string(data, text, opening) if opening[2] else opening.end()
    return bytes(text)


def _respell_string(data: bytes, text: bytearray, opening: re.Match[bytes]) -> int:
    """Rid an f-string's fields of its own quotes and of backslashes, and return where it ends."""
    prefix, quote, depth = (opening[1] or b"").lower(), opening[2], 0
    if prefix == b"t":
        prefix = text[opening.start() : opening.start() + 1] = b"f"
    position = opening.end()
    while token := _IN_STRING.search(data, position):
        mark, position = token[0], token.end()
        if not depth and mark.startswith(quote):
            return token.start() + len(quote)
        if b"f" not in prefix:
            continue
        if mark == b"{" and not depth and data[position : position + 1] == b"{":
            position += 1
        elif mark in (b"{", b"}"):
            depth = max(0, depth + (1 if mark == b"{" else -1))
        elif depth and mark.startswith(b"\\"):
            text[token.start() : position] = b"  "
        elif depth and mark == quote:
            text[token.start() : position] = (b"'" if quote[:1] == b'"' else b'"') * len(quote)
    return len(data)
