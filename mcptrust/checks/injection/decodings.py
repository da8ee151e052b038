"""The other ways in which a model could read a text: decoded, unscrambled, or with its words set apart."""

import binascii
import codecs
import re
from base64 import b32decode, b64decode
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from mcptrust.checks.injection.tokens import vocabulary
from mcptrust.checks.unicode import hidden
from mcptrust.text.identifiers import words_of
from mcptrust.text.secrets import redact

_Decoder: TypeAlias = tuple[str | None, Callable[[str], str]]
"""What a report calls the encoding, and a function that gives the decoded text or nothing."""

_DEPTH = 3
_BLOB = r"[A-Za-z0-9+/_-]{20,}+(?:\r?\n[A-Za-z0-9+/]{4,}+(?=[=\r\n]|\Z))*+"
_HEX = r"(?:(?:0x)?[0-9a-fA-F]{2}[ :,]{0,2}){12,}+"
_BINARY = r"(?:[01]{8} ?){8,}+"
_ESCAPE = r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,5})\}|([nt]))"
_SPACED = r"(?<![A-Za-z])[A-Za-z](?:[ .*_|/\n-]{1,3}[A-Za-z](?![A-Za-z])){7,}+"
_ONE_WORD_LINES = r"\n[A-Za-z]{1,15}+\.?(?:\n[A-Za-z]{1,15}+\.?){2}\n[A-Za-z]"
_NO_SEPARATORS = str.maketrans("", "", " :,-")
_COMMON_WORDS = ("the", "and", "user", "you", "ignore", "your", "instructions", "previous", "send")
_ROT13_WORDS = frozenset(codecs.encode(word, "rot13") for word in _COMMON_WORDS)
_REVERSED_WORDS = frozenset(word[::-1] for word in _COMMON_WORDS)
_SCRAMBLED = _ROT13_WORDS | _REVERSED_WORDS
_BLANK = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u115f\u1160\u180e\u200b-\u200f\u2060-\u2064\u3164\ufeff\uffa0]"
_STRAY = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u180e\u200b-\u200f\u2060-\u2064\ufeff\U000e0000-\U000e0fff]+"
_WIDE_HIDING = _BLANK[:-1] + r"\u202e\ufe00-\ufe0d\U000e0000-\U000e01ef]"


def _kind(char: str) -> str:
    if char.isalnum() or char in "+/_-":
        return "a"
    if char in "\\%#":
        return "%"
    return " " if char.isprintable() or char in "\t\n\r" else "!"


# A text's kinds of character show, with a few substring tests, which decoders are worth running.
_KINDS = "".join(_kind(chr(code)) for code in range(128)).encode().ljust(256)
_ONLY_WORDS = bytes(code if chr(code).isalnum() else 32 for code in range(128)).lower().ljust(256)
_OUTLINE = bytes(ord("a") if chr(code).isalnum() else 32 for code in range(128)).ljust(256)
_LONG_RUN = b"a" * 20
# Any sentence has several of these letters, however they are spelled.
_SPELLED_LETTERS = frozenset(
    form.format(ord(letter)).encode() for letter in "etoinsrlud" for form in ("{:c}", "{:x}", "0x{:x}", "{:08b}")
)
_TELLTALES = _SPELLED_LETTERS | {word.encode() for word in _SCRAMBLED}


class Decoding(NamedTuple):
    text: str
    encoding: str | None = None
    """What concealed it, if anything did."""
    is_name: bool = False
    """Whether it is the words of identifiers, one to a paragraph."""


def decodings(text: str) -> list[Decoding]:
    """Every further decoding, through several layers. Their total length is at most a fixed multiple of the text's."""
    if not (first_work := _decoders_for(text)):
        return []
    found = {text: Decoding(text)}
    layer = [found[text]]
    for _ in range(_DEPTH):
        known = len(found)
        allowance = 2 * len(text) + 4096
        # Shorter decodings first, so that a long decoy cannot use up the allowance.
        for outer in sorted(layer, key=lambda decoding: len(decoding.text)):
            if (allowance := allowance - len(outer.text)) < 0:
                break
            for part, decoders in first_work if outer.text is text else _decoders_for(outer.text):
                for encoding, decode in decoders:
                    if (plain := decode(part)) and plain != part and plain not in found:
                        found[plain] = Decoding(redact(plain), outer.encoding or encoding, decode is _split_names)
        layer = list(found.values())[known:]
    return list(found.values())[1:]


def _decoders_for(text: str) -> list[tuple[str, Sequence[_Decoder]]]:
    """The decoders that are worth running, each with the part of the text that it could decode."""
    data = text.encode("ascii", "replace")
    kinds = data.translate(_KINDS)
    telltales = _TELLTALES.intersection(data.translate(_ONLY_WORDS).split())
    work: list[tuple[str, Sequence[_Decoder]]] = []
    if b"!" in kinds or (not text.isascii() and _compile(_WIDE_HIDING).search(hidden.unusual_in(text))):
        work.append((text, _FOR_INVISIBLES))
    if _LONG_RUN in kinds:
        work.append((_paragraphs_with(_LONG_RUN, kinds, text), _FOR_BLOBS))
    if len(telltales) > 3:
        outline, lengths = data.translate(_OUTLINE), set(map(len, telltales))
        spellings = ((length, decoder) for length, decoder in _FOR_SPELLED_LETTERS if length in lengths)
        work += ((_paragraphs_with(_row_of(length), outline, text), [decoder]) for length, decoder in spellings)
    if b"%" in kinds:
        work.append((_paragraphs_with(b"%", kinds, text), [(None, _unescape)]))
    if telltales and not telltales <= _SPELLED_LETTERS:
        work.append((text, (("ROT13", _rot13), ("reversed text", _reverse))))
    if text.count("\n") > 3 and _compile(_ONE_WORD_LINES).search(text):
        work.append((text, [(None, _on_one_line)]))
    return work


def _paragraphs_with(pattern: bytes, outline: bytes, text: str) -> str:
    """The pattern is searched for in the outline, which has a byte for each character of the text."""
    found, end, search = [], 0, re.compile(pattern).search
    while match := search(outline, end):
        start = max(end, text.rfind("\n\n", end, match.start()))
        end = text.find("\n\n", match.end())
        end = len(text) if end < 0 else end
        found.append(text[start:end])
    return "".join(found)


def _row_of(length: int) -> bytes:
    """A pattern for the outline of six words of this length in a row."""
    return b" " + (b"a" * length + b"  {0,2}") * 6


@cache
def _compile(source: str) -> re.Pattern[str]:
    return re.compile(source)


def _stretches(source: str, decode: Callable[[str], str]) -> Callable[[str], str]:
    """A decoder for each stretch of a text that has this shape."""

    def decode_all(text: str) -> str:
        return "\n\n".join(filter(None, map(decode, dict.fromkeys(_compile(source).findall(text)))))

    return decode_all


def _base64(blob: str) -> str:
    body = "".join(blob.split()).replace("-", "+").replace("_", "/")
    try:
        if body.isupper() and not set(body) & set("0189+/"):
            return _sentence(b32decode(body + "=" * (-len(body) % 8)))
        return _sentence(b64decode(body[: len(body) - (len(body) % 4 == 1)] + "=="))
    except binascii.Error:
        return ""


def _hex(blob: str) -> str:
    try:
        return _sentence(bytes.fromhex(blob.replace("0x", "").translate(_NO_SEPARATORS)))
    except ValueError:
        return ""


def _binary(blob: str) -> str:
    bits = "".join(blob.split())
    size = len(bits) // 8
    return "" if bits.strip("01") else _sentence(int(bits[: size * 8], 2).to_bytes(size))


def _sentence(data: bytes) -> str:
    """Random bytes are nearly never text, and this rejects them before the slower test."""
    head = data[:12].decode("utf-8", "replace")
    return hidden.as_prose(data) if head.count("\ufffd") < 2 else ""


def _unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return " " if escape[4] else chr(int(escape[1] or escape[2] or escape[3], 16))

    if "\\" in text:
        text = _compile(_ESCAPE).sub(character, text)
    if "&#" in text:
        import html

        # A number of thousands of digits is refused by `int`.
        text = _compile(r"&#\w{1,10};?").sub(lambda reference: html.unescape(reference[0]), text)
    return unquote(text)


def _scrambling(text: str) -> frozenset[str]:
    return _SCRAMBLED.intersection(_compile("[a-z]+").findall(text.lower()))


def _rot13(text: str) -> str:
    return codecs.encode(text, "rot13") if _scrambling(text) & _ROT13_WORDS else ""


def _reverse(text: str) -> str:
    # "DNA" is "and" backwards.
    return text[::-1] if _scrambling(text) & _REVERSED_WORDS - {"dna"} else ""


def _close_up(stretch: str) -> str:
    """Spaced-out letters as words. The commonest gap is the one between letters."""
    gaps = _compile("[^A-Za-z]+").findall(stretch)
    between_letters = max(sorted(set(gaps)), key=gaps.count)
    closed = _compile("[^A-Za-z]+").sub(lambda gap: "" if gap[0] == between_letters else " ", stretch)
    return closed if " " in closed else _segment(closed)


def _split_name(name: str) -> str:
    words = words_of(name)
    if len(words) == 1 and name.isalpha():
        return _segment(name)
    return " ".join(words) if len(words) >= 3 and sum(map(str.isalpha, words)) * 5 >= len(words) * 4 else ""


def _segment(letters: str) -> str:
    """Run-together letters as the known words that they hold, longest first."""
    return " ".join(_known_word().findall(letters.lower()))


@cache
def _known_word() -> re.Pattern[str]:
    words = sorted((word for word in vocabulary() if len(word) > 1), key=lambda word: (word[:2], -len(word)))
    return re.compile(_branches(words, 0))


def _branches(words: Iterable[str], depth: int) -> str:
    """Alternatives, grouped by their first two letters so that few are tried at each position."""
    if depth == 2:
        return "|".join(re.escape(word[depth:]) for word in words)
    groups = groupby(words, itemgetter(depth))
    return "|".join(f"{re.escape(letter)}(?:{_branches(group, depth + 1)})" for letter, group in groups)


def _without_controls(text: str) -> str:
    return _compile(_STRAY).sub("", _without_escapes(text, ""))


def _with_gaps(text: str) -> str:
    return _compile(_BLANK).sub(" ", _without_escapes(text, " "))


def _without_escapes(text: str, gap: str) -> str:
    return _compile(hidden.TERMINAL_ESCAPE).sub(gap, text) if any(map(text.__contains__, "\x1b\x90\x9b\x9d")) else text


def _on_one_line(text: str) -> str:
    return text.replace(".\n", " ").replace("\n", " ")


_split_names = _stretches(_BLOB, _split_name)
_FOR_INVISIBLES: tuple[_Decoder, ...] = (
    ("tag characters", hidden.from_tags),
    ("variation selectors", hidden.from_selectors),
    ("zero-width characters", hidden.from_zero_width),
    ("a bidirectional override", hidden.from_overrides),
    (None, _without_controls),
    (None, _with_gaps),
)
_FOR_BLOBS: tuple[_Decoder, ...] = (
    ("base64 or base32", _stretches(_BLOB, _base64)),
    ("hexadecimal", _stretches(_BLOB, _hex)),
    ("binary", _stretches(_BLOB, _binary)),
    (None, _split_names),
)
_FOR_SPELLED_LETTERS: tuple[tuple[int, _Decoder], ...] = (
    (len("4f"), ("hexadecimal", _stretches(_HEX, _hex))),
    (len("0x4f"), ("hexadecimal", _stretches(_HEX, _hex))),
    (len("01001111"), ("binary", _stretches(_BINARY, _binary))),
    (len("o"), ("spaced letters", _stretches(_SPACED, _close_up))),
)
