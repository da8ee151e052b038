"""Telling a secret from a word, a stand-in or a setting, by the value's own look and by its key's words."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from mcptrust import data
from mcptrust.model.location import Pointer
from mcptrust.text.identifiers import words_of

PLACEHOLDER = re.compile(r"<redacted:([a-z0-9-]+)>")
"""What stands where a secret was. Rules find secrets by this mark, so a locked listing raises its finding again."""

SURE = "secret"
UNSURE = "possible-secret"
"""The kind of a literal that is hidden to be safe, but is too short, common or bare to be called a secret."""

MASK = "\0"
"""Stands, character for character, for text that is already dealt with: a reference, a placeholder or a hit."""

# Not compiled here, since most scans of tool lists need none of them.
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_CHANGE = r"[a-z](?=[A-Z0-9])|[0-9](?=[A-Za-z])|[A-Z](?=[0-9]|[A-Z][a-z])"
_UNSPEAKABLE = r"[^aeiouy]{5}|q[^ul]|[jvwxz][^aeiouy]{2}"
_TEMPLATE = r"^\[.*\]$|\.\.\.|…|\*\*\*|^__\w+__$"
_PATH = r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\][\w .@~/\\-]*|[\w./\\-]+\.(?:json|pem|key|p12|txt|env|ya?ml|toml)"
_PACKAGE = r"@[a-z0-9.-]+/[a-z0-9._-]+(?:@.*)?|[a-z0-9._-]+(?:@|==)(?:latest|\d+\.\d+\.\d+\S*)"
_VARIABLE_NAME = r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|\$[A-Za-z]+\d?"
_CHARACTER_CLASSES = ("[a-z]", "[A-Z]", "[0-9]", r"[^\w\s.:/-]")


class Hit(NamedTuple):
    start: int
    end: int
    kind: str
    name: str = ""
    """The key or option that gave it away."""
    is_recent: bool = False
    """Whether release 1.0.0 missed it, so that its locks and waivers were made with the value in view."""

    def shifted(self, offset: int) -> "Hit":
        return self._replace(start=self.start + offset, end=self.end + offset)


@dataclass(frozen=True, slots=True)
class Secret:
    """A stretch of the string (or the digits of the number) at a pointer."""

    pointer: Pointer
    start: int
    end: int
    kind: str
    name: str
    """The key or option that it stands under, or an empty string."""
    text: str = field(repr=False)


class KeyKind(Enum):
    PASSWORD = auto()
    CREDENTIAL = auto()
    VAGUE = auto()
    """Only a value that looks like a secret is one."""
    DOUBTFUL = auto()
    """Such a value may be one, or an id."""
    DESCRIPTIVE = auto()
    """Even a random value is none: it is an id, a digest or a public key."""
    OTHER = auto()


SECRET_KEYS = frozenset({KeyKind.PASSWORD, KeyKind.CREDENTIAL, KeyKind.VAGUE, KeyKind.DOUBTFUL})


@cache
def words(group: str, name: str) -> tuple[str, ...]:
    return tuple(data.load("secrets.toml")[group][name])


def key_words(key: str) -> list[str]:
    return list(words_of(PLACEHOLDER.sub(" x ", key), digits=False))


@lru_cache(maxsize=4096)
def key_kind(key: str) -> KeyKind:
    parts = key_words(key)
    if not parts:
        return KeyKind.OTHER
    last = parts[-1]
    if parts[-3:] == ["secret", "key", "base"]:
        return KeyKind.CREDENTIAL
    endings = {last, " ".join(parts[-2:])}
    is_doubtful = not endings.isdisjoint(words("keys", "doubtful"))
    if not is_doubtful and not endings.isdisjoint(words("keys", "descriptive")):
        return KeyKind.DESCRIPTIVE
    if last.endswith(words("keys", "password")) or last in words("keys", "short_password"):
        kind = KeyKind.PASSWORD
    elif last.endswith(words("keys", "credential")) or (last == "key" and _is_key_kind(parts[-2:-1])):
        kind = KeyKind.CREDENTIAL
    elif is_doubtful:
        kind = KeyKind.DOUBTFUL
    elif any(part in words("keys", name) for part in parts for name in ("password", "credential", "vague")):
        kind = KeyKind.VAGUE
    else:
        return KeyKind.OTHER
    if any(part in words("keys", "public") for part in parts):
        return KeyKind.DESCRIPTIVE if "key" in parts and "secret" not in parts else KeyKind.VAGUE
    return kind


def _is_key_kind(before: list[str]) -> bool:
    return bool(before) and before[0] in words("keys", "key_kinds")


def looks_random(text: str) -> bool:
    """Whether it changes case or to digits too often to be words, or less than half of it could be spoken."""
    if len(set(text)) < 8 or not text.isascii():
        return False
    characters = sum(map(str.isalnum, text))
    spoken = sum(len(word) for word in re.findall(_WORD, text) if _is_speakable(word.lower()))
    return spoken * 2 < characters or len(re.findall(_CHANGE, text)) * 4 >= characters


def _is_speakable(word: str) -> bool:
    vowels = sum(map(word.count, "aeiouy"))
    is_hex = not word.strip("abcdef")
    return len(word) >= 4 and vowels * 5 >= len(word) and not is_hex and not re.search(_UNSPEAKABLE, word)


@cache
def _stand_in() -> re.Pattern[str]:
    short = "|".join(form for word in words("values", "stand_in_words") for form in (word, word.title(), word.upper()))
    anywhere = "|".join(words("values", "stand_in"))
    return re.compile(rf"(?i:{anywhere})|(?<![A-Za-z0-9])(?:(?:{short})(?![a-z0-9])|your)")


def is_stand_in(value: str) -> bool:
    """Whether it shows where a secret would go: `YOUR_API_KEY`, `ghp_xxxxxxxx`, `sk-...`."""
    is_filler = len(value) > 16 and len(set(value[-16:])) < 3
    return is_filler or bool(_stand_in().search(value) or re.search(_TEMPLATE, value))


def is_made_up(value: str) -> bool:
    return any(run in value for run in words("values", "made_up"))


def judge(value: str, key: KeyKind) -> str | None:
    """The kind of secret that a literal is under such a key, or None if it is none."""
    if key not in SECRET_KEYS or _is_harmless(value):
        return None
    if key is KeyKind.DOUBTFUL:
        return UNSURE if _is_strong(value, KeyKind.VAGUE) else None
    if _is_strong(value, key):
        return UNSURE if is_made_up(value) or (key is not KeyKind.PASSWORD and _is_typed(value)) else SURE
    if key is KeyKind.VAGUE or (key is KeyKind.CREDENTIAL and value.isdigit() and len(value) < 8):
        return None
    return UNSURE


def secrets_in(value: str, key: KeyKind) -> list[Hit]:
    """The secrets in a value under such a key: all of it, or the literal parts between its references."""
    if kind := judge(value, key):
        return [Hit(0, len(value), kind)]
    if MASK in value:
        parts = (part for part in re.finditer(f"[^{MASK}]+", value) if not re.search(r"^[/\\]|://", part[0]))
        judged = ((part, judge(part[0], key)) for part in parts if has_random_run(part[0]) or not _is_name(part[0]))
        return [Hit(*part.span(), SURE, is_recent=True) for part, kind in judged if kind == SURE]
    if value.startswith(("/", "\\")) and not is_path(value) and (kind := judge(value[1:].replace("/", "+"), key)):
        return [Hit(0, len(value), kind, is_recent=True)] if kind == SURE or key is KeyKind.PASSWORD else []
    return []


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.:/-]*", text))


def is_path(value: str) -> bool:
    """Whether it reads as a file's path, and not as a password that happens to hold a slash."""
    if not re.fullmatch(_PATH, value):
        return False
    steps = re.split(r"[/\\]+", value)
    if steps[0] or steps[1].lower() in words("values", "root_folders") or re.search(r"\.[a-z]{2,4}$", value):
        return True
    return len(steps) > 2 and not any(map(is_random_word, [*steps, "".join(steps)]))


def is_random_word(value: str) -> bool:
    """Whether it is too irregular to name a package, a project or a profile."""
    has_both_cases = value not in (value.lower(), value.upper())
    has_symbol = bool(re.search(r"[!#$%&*+?^]|\w@[A-Za-z]+\d", value))
    return len(value) >= 10 and has_both_cases and (has_symbol or has_random_run(value))


def _is_typed(value: str) -> bool:
    """Whether a person wrote it: `dev-local-key-2024`, or a request in some other script for the real one."""
    typed = words("values", "typed")
    rest = re.sub(_WORD, lambda word: "-" if word[0].lower() in typed else word[0], value)
    return not value.isascii() or (rest != value and not has_random_run(rest))


def has_random_run(text: str) -> bool:
    """Random text has a long stretch without a separator, as `gpt-4o-mini-2024-07-18` has not."""
    return any(map(looks_random, re.findall(r"[A-Za-z0-9+/]{10,}", text)))


def _is_harmless(value: str) -> bool:
    if len(value) < 2 or MASK in value or "://" in value or is_stand_in(value):
        return True
    if value.lower() in words("values", "switches") or value.startswith(words("values", "stores")):
        return True
    if re.fullmatch(_VARIABLE_NAME, value) and key_kind(value) in SECRET_KEYS:
        return True
    # Base64 can start with a slash too.
    is_path = re.fullmatch(_PATH, value) and not (len(value) >= 20 and looks_random(value) and "." not in value)
    return bool(is_path or re.fullmatch(_PACKAGE, value))


def _is_strong(value: str, key: KeyKind) -> bool:
    if len(value) >= (16 if key is KeyKind.VAGUE else 12) and looks_random(value):
        return True
    variety = sum(bool(re.search(pattern, value)) for pattern in _CHARACTER_CLASSES)
    if key is KeyKind.VAGUE:
        return variety >= 3 and len(value) >= 20 and value.isalnum()
    return (variety >= 3 and len(value) >= 12) or (variety == 4 and len(value) >= 10)
