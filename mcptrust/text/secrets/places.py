"""Literals that their place in one string gives away: after a key or an option, in a URL, or as a default."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from mcptrust import data
from mcptrust.text.secrets.encoded import find_in_base64, find_percent_encoded
from mcptrust.text.secrets.options import find_in_command_line
from mcptrust.text.secrets.shapes import find_shapes, masked
from mcptrust.text.secrets.values import (
    MASK,
    SECRET_KEYS,
    SURE,
    UNSURE,
    Hit,
    KeyKind,
    has_random_run,
    is_stand_in,
    judge,
    key_kind,
    looks_random,
    secrets_in,
    words,
)

_DEFAULT = re.compile(r"\$\{(?:env:)?(?P<name>\w+):?[-=](?P<value>[^{}]+)\}")
_REFERENCE = re.compile(
    r"""
      \$?\{\{[^{}]*\}\}                              # ${{ secrets.X }}, {{name}}
    | \$\{[^{}]*\} | \{[A-Za-z_][\w.:/~-]*\}         # ${VAR}, {env:VAR}, {name}
    | (?<![A-Za-z0-9])\$(?:env:\w++(?!\s?=)|[A-Z_][A-Z0-9_]+\b|(?!env:)[a-z_]+\b)
    | \$\(                                           # the command that follows is read like any other text
    | %[A-Za-z_]{3}\w*%
    | <[A-Za-z][\w :.-]*>                            # <your key>, and our own placeholders
    """,
    re.VERBOSE,
)
# For the web's schemes `?`, `#` and `\` end the host, so what stands before them is never a password.
_USER_INFO = re.compile(
    r"""(?=://)(?P<web>(?<=http)|(?<=https)|(?<=ws)|(?<=wss))?+://(?P<info>(?(web)[^\s/?#\\"'`;|]|[^\s/"'`;|])*)@""",
    re.I,
)
_KEY = re.compile(
    r"""
    (?<![\w./-]) (?P<key>[\w.-]++)
    (?: (?P<json>\\*["']\s*+[:=]) | (?P<list>\\*["']\s*+,) | (?P<equals>[ ]?=) | (?P<colon>:) | (?=[ \t]) )
    """,
    re.VERBOSE,
)
_SCOPED_KEY = re.compile(r"(?<=[/:])(?P<key>_authToken|_password|_auth)(?P<equals>=)")
_VALUE = re.compile(
    r"""[ \t]*+(?: \\*"(?P<double>(?:[^"\\]|\\++[^"\\])*+) | '(?P<single>[^']*+) | (?P<bare>[^\s"'`;&|\\]*+) )""",
    re.VERBOSE,
)
_TOKEN = re.compile(r"""(?<![^\s"'`;&|,=])[^\s"'`;&|,=]++=*+(?![^\s"'`;&|,])""")
_SHELL_SYNTAX = re.compile(r"[;&|`/\\]")
_OPAQUE = re.compile(r"(?<![\w+.@\\-])[\w+-]{24,}+=*+(?![.@\\])", re.ASCII)
_WHOLE_OPAQUE = re.compile(r"[A-Za-z0-9+][A-Za-z0-9+/]{31,}=*|[0-9a-f]{32,}")
_PREFIXED = re.compile(r"[a-z][a-z0-9]{1,9}(?:[_-][a-z]{2,6})?[_-][A-Za-z0-9]{30,}")
_MARKED = re.compile(r"(?:private|secret|token|key)[_-]")
_LABEL = re.compile(r"""(?<![\w.-])([\w.-]+)[\\"']*[=:/ ][ \\"']*$""")
_URL = re.compile(r"://[^\s\"']*")
_LABEL_REACH = 80
_PHRASE_WORDS = 6
_MNEMONIC = re.compile(r"(?:[a-z]{3,8} ){11,23}[a-z]{3,8}")


def find_in_text(text: str, key: str = "", *, value_from: int | None = None, former: bool = False) -> list[Hit]:
    """The secrets of one string, in order and without overlaps.

    `key` is the key or option that the string stands under, from the offset `value_from` on. With None for that,
    the string is only searched for keys of its own. With `former`, only what release 1.0.0 found.
    """
    decoders: list[Callable[[str], Iterable[Hit]]] = [
        lambda rest: find_in_base64(rest, lambda plain: _search(plain, "", None, former, [])),
        lambda rest: find_percent_encoded(rest, lambda plain: _search(plain, "", None, former, decoders[:1])),
    ]
    return _search(text, key, value_from, former, decoders)


def without_references(text: str) -> str:
    """The text with its variables and placeholders masked."""
    return _REFERENCE.sub(lambda match: MASK * len(match[0]), text)


def _search(
    text: str, key: str, value_from: int | None, former: bool, decoders: list[Callable[[str], Iterable[Hit]]]
) -> list[Hit]:
    searches: list[Callable[[str], Iterable[Hit]]] = [
        find_shapes,
        lambda rest: _defaults(rest, key, former),
        lambda rest: (Hit(*match.span(), "") for match in _REFERENCE.finditer(rest)),
        _database_passwords,
        _user_info,
        lambda rest: () if value_from is None else _under_key(rest, value_from, len(rest), key, key_kind(key)),
        lambda rest: _assignments(rest, _KEY),
        lambda rest: _assignments(rest, _SCOPED_KEY),
        find_in_command_line,
        *decoders,
        lambda rest: () if key_kind(key) is KeyKind.DESCRIPTIVE and "://" not in rest else _opaque(rest),
    ]
    hits: list[Hit] = []
    for search in searches:
        if found := [hit for hit in search(text) if not (former and hit.is_recent)]:
            hits += found
            text = masked(text, found)
    return sorted(hit._replace(name=hit.name or _name(text, hit.start, key)) for hit in hits if hit.kind)


def _name(text: str, position: int, key: str) -> str:
    label = _label(text, position)
    return label if key_kind(label) in SECRET_KEYS else key


def _defaults(text: str, key: str, former: bool) -> Iterator[Hit]:
    for match in _DEFAULT.finditer(text):
        name = match["name"] if key_kind(match["name"]) in SECRET_KEYS else key or _label(text, match.start())
        for hit in find_in_text(match["value"], name, value_from=0, former=former):
            yield hit.shifted(match.start("value"))._replace(name=match["name"])


def _user_info(text: str) -> Iterator[Hit]:
    for match in _USER_INFO.finditer(text):
        user, _, password = match["info"].partition(":")
        start, end = match.span("info")
        if len(user) >= 20 and judge(user, KeyKind.VAGUE):
            # Error trackers put a public hex key here.
            yield Hit(start, start + len(user), SURE if user.strip("0123456789abcdef") else UNSURE, "token")
        if password.lower() not in ("password", "pass", "x-oauth-basic"):
            for hit in secrets_in(password, KeyKind.PASSWORD):
                kind = "url-password" if hit.kind == SURE else hit.kind
                yield hit.shifted(end - len(password))._replace(kind=kind, name="password")


def _database_passwords(text: str) -> list[Hit]:
    hits: list[Hit] = []
    for row in data.load("secrets.toml")["addresses"] if "@" in text else ():
        found = [
            hit.shifted(match.start("s"))._replace(name="password", is_recent=hit.is_recent or "recent" in row)
            for match in re.finditer(row["pattern"], text)
            for hit in secrets_in(match["s"], KeyKind.PASSWORD)
        ]
        hits += found
        text = masked(text, found)
    return sorted(hits)


@cache
def _scheme() -> re.Pattern[str]:
    return re.compile(rf"\s*+(?:(?P<scheme>{'|'.join(words('values', 'schemes'))})(?: ++|%20))?", re.IGNORECASE)


def _under_key(text: str, start: int, end: int, key: str, kind: KeyKind) -> Iterator[Hit]:
    """The secrets of a value whose extent is known."""
    lead = _scheme().match(text, start, end)
    if lead:
        start = lead.end()
    value = text[start:end].rstrip()
    if lead and lead["scheme"] and lead["scheme"].lower() == "bearer" and " " not in value:
        kind = KeyKind.CREDENTIAL
    if kind not in SECRET_KEYS or "://" in value:
        return
    pieces = len(value.split())
    is_phrase = kind is KeyKind.PASSWORD and pieces <= _PHRASE_WORDS and not _SHELL_SYNTAX.search(value)
    if kind is KeyKind.PASSWORD and _MNEMONIC.fullmatch(value) and "mnemonic" in key.lower():
        yield Hit(start, start + len(value), SURE, key)
    elif pieces == 1 or is_phrase:
        # PWD is also the working directory.
        if not value.startswith(("{", "`")) and not (key == "PWD" and value.startswith("/") and not judge(value, kind)):
            yield from (hit.shifted(start)._replace(name=key) for hit in secrets_in(value, kind))
    elif MASK not in value[:1]:
        for token in _TOKEN.finditer(value):
            if found := judge(token[0], KeyKind.VAGUE):
                yield Hit(start + token.start(), start + token.end(), found, key)


def _assignments(text: str, keys: re.Pattern[str]) -> Iterator[Hit]:
    """`KEY=value`, `--key value`, `Key: value`, `"key": "value"` and `?key=value`, also with escaped quotes."""
    position = 0
    while match := keys.search(text, position):
        position = match.end()
        key, form = match["key"], match.lastgroup
        kind = key_kind(key)
        if kind not in SECRET_KEYS or (form in ("key", "list") and not key.startswith("-") and key != "Bearer"):
            continue
        if (form == "colon" and not _is_header(text, match)) or key == "Bearer":
            # Prose, an image's tag and a volume's name look like this too.
            kind = KeyKind.VAGUE
        lead = _scheme().match(text, position)
        value = _VALUE.match(text, lead.end() if lead and lead["scheme"] else position)
        if value is None or (form in ("key", "list") and value[value.lastgroup or 0].startswith("-")):
            continue
        start, end = value.span(value.lastgroup or 0)
        if value.lastgroup == "bare":
            if form == "json" and text[start : start + 1] in "{[":
                continue
            end = start + len(text[start:end].rstrip(",})" if form == "json" else ","))
        found = list(_under_key(text, start, end, key, kind))
        yield from found
        if found or value.lastgroup == "bare":
            position = max(position, _resume(text, start, end, found))


def _resume(text: str, start: int, end: int, found: list[Hit]) -> int:
    """Where to search on: a value that is a URL can have keys of its own, in its query."""
    query = -1 if found else text.find("?", start, min(end, start + 2000))
    return query if query >= 0 and end - start < 2000 else end


def _is_header(text: str, key: re.Match[str]) -> bool:
    before = text[max(0, key.start() - _LABEL_REACH) : key.start()].rstrip("\"'\\ =")
    return key["key"].lower() == "authorization" or before.endswith(words("commands", "pair_options"))


def _label(text: str, position: int) -> str:
    """The key, option or path segment just before a position."""
    match = _LABEL.search(text[max(0, position - _LABEL_REACH) : position])
    return match[1] if match else ""


def _opaque(text: str) -> Iterator[Hit]:
    """Long random words that nothing explains, on their own or in a URL's path or query."""
    if _WHOLE_OPAQUE.fullmatch(text) and (not text.strip("0123456789abcdef") or _is_opaque(text)):
        if looks_random(text) and not is_stand_in(text):
            yield Hit(0, len(text), UNSURE)
        return
    urls = _URL.finditer(text)
    url = next(urls, None)
    for match in _OPAQUE.finditer(text):
        while url and url.end() <= match.start():
            url = next(urls, None)
        in_url = url is not None and url.start() + len("://") < match.start()
        if not in_url and "/" in (text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]):
            continue
        label = _label(text, match.start())
        # A host's name says nothing of the path that follows it.
        label = "" if in_url and "." in label else label
        kind = key_kind(label)
        if in_url and kind is KeyKind.OTHER:
            # A path names its collections in the plural, or marks a secret as in `/private_...`.
            kind = KeyKind.VAGUE if _MARKED.match(match[0]) else key_kind(label.removesuffix("s"))
        if in_url and kind in SECRET_KEYS and (found := judge(match[0], KeyKind.VAGUE)):
            yield Hit(*match.span(), found if kind in (KeyKind.PASSWORD, KeyKind.CREDENTIAL) else UNSURE, label)
        elif kind is not KeyKind.DESCRIPTIVE and _is_opaque(match[0]):
            yield Hit(*match.span(), SURE if _PREFIXED.fullmatch(match[0]) else UNSURE)


def _is_opaque(word: str) -> bool:
    is_id = word.startswith(("-", *words("values", "id_prefixes")))
    if is_id or word in (word.lower(), word.upper()) or is_stand_in(word):
        return False
    return looks_random(word) and has_random_run(word) and not _is_encoded_command(word)


def _is_encoded_command(word: str) -> bool:
    """Base64 of text with spaces in it, in UTF-8 or PowerShell's UTF-16: a rule has to read that."""
    try:
        decoded = base64.b64decode(word[: len(word) // 4 * 4], validate=True).replace(b"\0", b"")
    except ValueError:
        return False
    return decoded.isascii() and b" " in decoded
