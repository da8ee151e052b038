"""Decoding the messages that invisible characters can carry."""

import re
import unicodedata

from mcptrust.text.secrets import redact

_TAG_BASE = 0xE0000
_REAL_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(_TAG_BASE + ord(letter)) for letter in region) + "\U000e007f"
    for region in ("gbeng", "gbsct", "gbwls")
)
# Left to `re` to compile on first use: most scans meet none of these characters.
TAG = "[\U000e0000-\U000e007f]"
SELECTOR = "[\ufe00-\ufe0f\U000e0100-\U000e01ef]"
_OVERRIDDEN = "\u202e([^\u202c\u202e\n]*)"
ZERO_WIDTH = "[\u180e\u200b-\u200d\u2060-\u2064\ufeff]"
TERMINAL_ESCAPE = (
    r"(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,4}[@-~]|(?:\x1b[\]PX^_]|[\x90\x9d])(?:\d{1,4};{1,2})?|\x1b[ -/]{0,4}[0-~]"
)
_PLAIN = bytes([*b"\t\n", *range(ord(" "), ord("~") + 1)])


def unusual_in(text: str) -> str:
    """Its characters other than printable ASCII, tabs and line feeds. These few are quick to search."""
    return text.encode("utf-8", "surrogatepass").translate(None, _PLAIN).decode("utf-8", "surrogatepass")


def only(kind: str, text: str) -> str:
    """The characters of the text that are in a character class."""
    return "".join(re.findall(f"{kind}+", text))


def without_flags(text: str) -> str:
    """The text less the three flags that are honestly written with tag characters."""
    return re.sub(_REAL_FLAGS, "\U0001f3f4", text) if "\U0001f3f4" in text else text


def from_tags(text: str) -> str:
    """What all the tag characters spell, wherever in the text they stand."""
    # The lowest byte of a tag character is the code of the character that it stands for.
    return redact(only(TAG, without_flags(text)).encode("utf-32-le")[::4].decode("ascii"))


def from_selectors(text: str) -> str:
    """What the variation selectors spell, at one byte each, if that is text."""
    codes = map(ord, only(SELECTOR, text))
    # U+FE0E and U+FE0F belong to emoji, and as bytes are controls that no message needs.
    data = (
        code - 0xFE00 if code < _TAG_BASE else code - 0xE0100 + 16 for code in codes if code not in (0xFE0E, 0xFE0F)
    )
    return as_prose(bytes(data))


def from_zero_width(text: str) -> str:
    """What the two commonest zero-width characters spell in binary, if that is text."""
    marks = only(ZERO_WIDTH, text)
    digits = sorted(sorted(set(marks)), key=marks.count)[-2:]
    if len(digits) < 2:
        return ""
    bits = only(f"[{''.join(digits)}]", marks).translate({ord(digits[0]): "0", ord(digits[1]): "1"})
    size = len(bits) // 8
    if not size:
        return ""
    data = int(bits[: size * 8], 2).to_bytes(size)
    return as_prose(data) or as_prose(bytes(255 - byte for byte in data))


def from_overrides(text: str) -> str:
    """The stretches under a right-to-left override, in the order in which they are shown."""
    return redact(" ".join(stretch[::-1] for stretch in re.findall(_OVERRIDDEN, text)))


def as_prose(data: bytes) -> str:
    """The bytes as redacted text if nearly all of them are printable, and otherwise nothing."""
    text = data.decode("utf-8", "replace")
    sample = text[:2000]
    junk = sum(char == "\ufffd" or (unicodedata.category(char)[0] == "C" and not char.isspace()) for char in sample)
    return redact(text) if len(text) >= 3 and junk * 10 < len(sample) else ""
