"""The other ways in which a model could read a text: decoded, unscrambled, or with its words set apart."""

import binascii
import codecs
import html
import re
from base64 import b32decode, b64decode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote

from mcptrust.detectors.injection.grammar import vocabulary
from mcptrust.detectors.injection.tokens import words_of
from mcptrust.detectors.unicode import hidden
from mcptrust.text.secrets import redact

_DEPTH = 3
_BLOB = r"[A-Za-z0-9+/_-]{20,}+(?:\r?\n[A-Za-z0-9+/]{4,}+(?=[=\r\n]|\Z))*+"
_HEX = r"(?:(?:0x)?[0-9a-fA-F]{2}[ :,]{0,2}){12,}+"
_BINARY = r"(?:[01]{8} ?){8,}+"
_ESCAPE = r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,5})\}|([nt]))"
_SPACED = r"(?<![A-Za-z])[A-Za-z](?:[ .*_|/\n-]{1,3}[A-Za-z](?![A-Za-z])){7,}+"
_ONE_WORD_LINES = r"(?:\n[A-Za-z]{1,15}\.?){4}"
_COMMON_WORDS = ("the", "and", "user", "you", "ignore", "your", "instructions", "previous", "send")
_ROT13_WORDS = frozenset(codecs.encode(word, "rot13") for word in _COMMON_WORDS)
_REVERSED_WORDS = frozenset(word[::-1] for word in _COMMON_WORDS)
_INVISIBLE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u115f\u1160\u180e\u200b-\u200f\u2060-\u2064\u3164\ufeff\uffa0]"
_HIDING = _INVISIBLE + "|[\u202e\ufe00-\ufe0d\U000e0000-\U000e01ef]"
_STRAY = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u180e\u200b-\u200f\u2060-\u2064\ufeff\U000e0000-\U000e0fff]"

# What every concealment leaves behind: a long or oddly joined stretch, an escape, or a row of very short stretches.
_ODD_STRETCH = (
    r"[^A-Za-z](?:(?<=[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\\%])|(?<=&)#|[A-Za-z0-9+/_-]{20}|[01]{8}"
    r"|(?:0x)?\w\w?(?:[\W_]{1,3}+(?:0x)?+[^\W_]{1,2}+){5})"
)
_SCRAMBLED = _ROT13_WORDS | _REVERSED_WORDS


@dataclass(frozen=True, slots=True)
class Reading:
    text: str
    encoding: str | None = None
    """What concealed it, if anything did."""


def may_conceal(text: str) -> bool:
    """A quick test that lets nearly all honest text skip the decoders."""
    return bool(
        _compile(_ODD_STRETCH).search(" " + text)
        or _scrambling(text)
        or ("\n" in text and _compile(_ONE_WORD_LINES).search(text))
        or (not text.isascii() and _compile(_HIDING).search(text))
    )


def readings(text: str) -> Iterator[Reading]:
    """Every further reading, through several layers. Their total length is at most a fixed multiple of the text's."""
    seen = {text}
    layer = [Reading(text)]
    for depth in range(_DEPTH):
        found: list[Reading] = []
        for outer in layer:
            for encoding, decode in _DECODERS:
                plain = decode(outer.text)
                if plain and plain not in seen:
                    seen.add(plain)
                    found.append(Reading(redact(plain), outer.encoding or encoding))
        yield from found
        # Shorter readings first, so that a long decoy cannot use up the next layer's allowance.
        allowance = 2 * len(text) + 4096 // (depth + 1)
        layer = []
        for reading in sorted(found, key=lambda one: len(one.text)):
            allowance -= len(reading.text)
            if allowance > 0 and may_conceal(reading.text):
                layer.append(reading)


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
    return _sentence(bytes.fromhex("".join(_compile("[0-9a-fA-F]{2}").findall(blob.replace("0x", "")))))


def _binary(blob: str) -> str:
    bits = blob.replace(" ", "")
    return _sentence(int(bits, 2).to_bytes(len(bits) // 8))


def _sentence(data: bytes) -> str:
    """Random bytes are nearly never text, and this rejects them before the slower test."""
    head = data[:12].decode("utf-8", "replace")
    return hidden.as_prose(data) if head.count("\ufffd") < 2 else ""


def _unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return " " if escape[4] else chr(int(escape[1] or escape[2] or escape[3], 16))

    if "\\" in text:
        text = _compile(_ESCAPE).sub(character, text)
    return unquote(html.unescape(text) if "&#" in text else text)


def _scrambling(text: str) -> frozenset[str]:
    return _SCRAMBLED.intersection(text.lower().split())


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
    letters, words, start = letters.lower(), [], 0
    while start < len(letters):
        end, longest = start + 1, 0
        while end <= len(letters) and (part := letters[start:end]) in _prefixes():
            longest = end if len(part) > 1 and part in vocabulary() else longest
            end += 1
        if longest:
            words.append(letters[start:longest])
        start = longest or start + 1
    return " ".join(words)


@cache
def _prefixes() -> frozenset[str]:
    return frozenset(word[:length] for word in vocabulary() for length in range(1, len(word) + 1))


def _without_controls(text: str) -> str:
    return _compile(_STRAY).sub("", hidden.TERMINAL_ESCAPE.sub("", text))


def _with_gaps(text: str) -> str:
    spaced = _compile(_INVISIBLE).sub(" ", hidden.TERMINAL_ESCAPE.sub(" ", text))
    return spaced.replace(".\n", " ").replace("\n", " ") if _compile(_ONE_WORD_LINES).search(text) else spaced


def _if_wide(decode: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: "" if text.isascii() else decode(text)


_DECODERS: tuple[tuple[str | None, Callable[[str], str]], ...] = (
    ("tag characters", _if_wide(hidden.from_tags)),
    ("variation selectors", _if_wide(hidden.from_selectors)),
    ("zero-width characters", _if_wide(hidden.from_zero_width)),
    ("a bidirectional override", _if_wide(hidden.from_overrides)),
    ("base64 or base32", _stretches(_BLOB, _base64)),
    ("hexadecimal", _stretches(_HEX, _hex)),
    ("binary", _stretches(_BINARY, _binary)),
    ("ROT13", _rot13),
    ("reversed text", _reverse),
    ("spaced letters", _stretches(_SPACED, _close_up)),
    (None, _unescape),
    (None, _without_controls),
    (None, _with_gaps),
    (None, _stretches(_BLOB, _split_name)),
)
