"""The invisible characters that emoji and some scripts need."""

import re
from functools import cache
from typing import TYPE_CHECKING

from mcptrust.checks.unicode.hidden import without_flags

if TYPE_CHECKING:
    import regex


def _scripts(names: str) -> str:
    return "[" + "".join(rf"\p{{scx={name}}}" for name in names.split()) + "]"


_JOINING = _scripts("Arab Syrc Nkoo Mong Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Mymr Khmr Tibt")
_UNSPACED = _scripts("Thai Laoo Khmr Mymr Tibt")
_CJK = _scripts("Han Hira Kana Hang Bopo")
_PICTURE = r"\p{Extended_Pictographic}"
_USES = {
    "emoji sequence": rf"(?<={_PICTURE}[\ufe0f\p{{Emoji_Modifier}}]?)\u200d(?={_PICTURE})",
    "emoji or text style": rf"(?<={_PICTURE})[\ufe0e\ufe0f]",
    "keycap": r"(?<=[0-9#*])\ufe0f(?=\u20e3)",
    "joiner in Persian or Indic text": rf"(?<={_JOINING})[\u200c\u200d]|(?<!\p{{Cf}})[\u200c\u200d](?={_JOINING})",
    "variant of an ideograph": r"(?<=\p{Ideographic})[\ufe00-\ufe02\U000e0100-\U000e011f]",
    "Mongolian selector": r"(?<=\p{sc=Mong})(?<!\p{DI})[\u180b-\u180f]",
    "word break in unspaced text": rf"(?<={_UNSPACED})\u200b|(?<!\p{{Cf}})\u200b(?={_UNSPACED})",
    "byte order mark": r"\A\ufeff",
    "ideographic space": rf"(?<={_CJK})\u3000|\u3000(?={_CJK})",
    "space that binds a number or punctuation": r"(?<=[\d«])[\xa0\u2009\u202f]|[\xa0\u2009\u202f](?=[\d:;!?»%])",
}
_USED = "[\xa0\u180b-\u180f\u2009\u200b-\u200d\u202f\u3000\ufe00-\ufe0f\ufeff\U000e0100-\U000e011f]"
"""Every character that has one of those uses. Testing for them first is much quicker."""


@cache
def _compile(source: str) -> "regex.Pattern[str]":
    import regex

    return regex.compile(source)


def without_honest_uses(text: str) -> str:
    """The text less each invisible character that is in its proper place. Of a run, at most the first is."""
    text = without_flags(text)
    if not re.search(_USED, text):
        return text
    return _compile(f"(?={_USED})(?:{'|'.join(_USES.values())})").sub("", text)


def has_right_to_left(text: str) -> bool:
    return bool(_compile(r"(?=\p{L})[\p{Bidi_Class=R}\p{Bidi_Class=AL}]").search(text))


def varies_most_ideographs(text: str) -> bool:
    """Whether more ideographs carry a selector than any real names would need."""
    varied = len(_compile(_USES["variant of an ideograph"]).findall(text))
    return varied >= 8 and varied * 2 > len(_compile(r"\p{Ideographic}").findall(text))
