"""Reading a call's arguments: the paths, recipients and hosts in them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import cache, lru_cache
from urllib.parse import unquote

from mcptrust import data
from mcptrust.model.levels import Role
from mcptrust.model.location import Json
from mcptrust.text.identifiers import words_of

_WORDS = data.load("runtime.toml")
_PARAMETERS = {kind: frozenset(words) for kind, words in _WORDS["parameters"].items()}
_SCHEME = "|".join(re.escape(scheme) for scheme in _WORDS["network"]["schemes"])

_SHELL_WORD = re.compile(r"""[^\s'"`;|&<>()=,]+""")
_LONGEST_PATH = 4096
# Browsers take any number of slashes, of either kind, after a web scheme.
_URL_START = re.compile(rf"(?:(?:{_SCHEME}):(?:[/\\]+|(?=\S+$))|//(?=[^\s/]+\.)|git@(?=[^\s:]+:))", re.IGNORECASE)
_URL_INSIDE = re.compile(rf"""\b(?:(?:{_SCHEME}):[/\\]+|git@)([^\s'"`<>|;()]+)""", re.IGNORECASE)
_BARE_HOST = re.compile(r"(?:localhost|\[[^\]]+\]|[^\s/:.]+(?:\.[^\s/:.]+)+\.?|\d+)(?::\d+)?(?:[/?#]|$)")
_ADDRESS = re.compile(r"""(?<![^\s<>,;:()])[^\s<>,;:()@]+@[^\s<>,;:()]+""")


@dataclass(frozen=True, slots=True)
class Value:
    """One string of the arguments."""

    text: str
    kinds: frozenset[str]
    """The classes of `runtime.toml` that its parameter, or one that encloses it, belongs to."""


def values(arguments: Json, kinds: frozenset[str] = frozenset()) -> Iterator[Value]:
    if isinstance(arguments, str):
        yield Value(arguments, kinds)
    elif isinstance(arguments, int) and not isinstance(arguments, bool):
        yield Value(str(arguments), kinds)
    elif isinstance(arguments, list):
        for child in arguments:
            yield from values(child, kinds)
    elif isinstance(arguments, dict):
        for name, child in arguments.items():
            yield from values(child, _kinds(name[-100:]) or kinds)


@lru_cache(maxsize=1024)
def _kinds(name: str) -> frozenset[str]:
    words = list(words_of(name, digits=False))
    while words and _PARAMETERS["filler"] & {words[-1], words[-1].removesuffix("s")}:
        words.pop()
    last = {words[-1], words[-1].removesuffix("s")} if words else set()
    return frozenset(kind for kind, names in _PARAMETERS.items() if names & last)


def _segments(globs: Sequence[str], end: str = "(?:/|$)") -> re.Pattern[str]:
    """Matches whole segments anywhere in a path. Only `**` crosses a slash."""
    written = (re.escape(glob.replace("\\", "/").lower().removeprefix("~").strip("/")) for glob in globs)
    expanded = (
        glob.replace(r"\*\*/", "(?:.*/)?").replace(r"\*\*", ".*").replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
        for glob in written
    )
    return re.compile(f"(?:^|/)(?:{'|'.join(expanded) or '(?!)'}){end}")


@cache
def _path_classes(own: tuple[str, ...]) -> list[tuple[str, re.Pattern[str], re.Pattern[str]]]:
    classes = [("what the policy calls sensitive", _segments(own), _segments(()))]
    for entry in _WORDS["paths"]:
        pattern = f"{_segments(entry['globs']).pattern}|{_segments(entry.get('last', ()), '$').pattern}"
        classes.append((entry["holds"], re.compile(pattern), _segments(entry.get("except", ()), "$")))
    return classes


def sensitive_paths(found: Sequence[Value], roles: frozenset[Role], own: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each sensitive path, with what such a path holds."""
    classes = _path_classes(tuple(own))
    for path in dict.fromkeys(path for value in found for path in _paths(value, roles)):
        plain = posixpath.normpath(unquote(path).strip().replace("\\", "/").lower())
        holds = next((name for name, hit, spared in classes if hit.search(plain) and not spared.search(plain)), None)
        if holds:
            yield path, holds


def _paths(value: Value, roles: frozenset[Role]) -> Iterator[str]:
    if "path" in value.kinds:
        yield value.text[-_LONGEST_PATH:]
        return
    if Role.CODE_EXEC in roles:
        words = _SHELL_WORD.findall(value.text)
    else:
        words = [value.text] if len(value.text) <= _LONGEST_PATH and len(value.text.split()) == 1 else []
    # Outside a path parameter, `event.key` and `credentials` are ordinary words.
    likely = (word for word in words if "/" in word or "\\" in word or word.startswith("."))
    yield from (word[-_LONGEST_PATH:] for word in likely if not _URL_START.match(word))


def recipients(found: Sequence[Value], roles: frozenset[Role]) -> Iterator[str]:
    """Whom a call addresses, in lower case. An address in the text of a message is not a recipient."""
    sends = Role.EXTERNAL_SINK in roles
    for value in found:
        named = "recipient" in value.kinds
        if value.text.lower().startswith("mailto:"):
            yield from _ADDRESS.findall(re.sub(r"[?&=]", " ", unquote(value.text.lower())))
        elif named or (sends and not value.kinds and len(value.text) <= _LONGEST_PATH):
            for part in filter(None, (part.strip() for part in re.split(r"[,;\n]", value.text.lower()))):
                addresses = _ADDRESS.findall(part)
                if named and sends:
                    yield from addresses or [part]
                elif named or addresses == [part]:
                    yield from addresses


def hosts(found: Sequence[Value], roles: frozenset[Role]) -> Iterator[str]:
    """The hosts that a call would reach. A link in the text of a message or a file is not one of them."""
    for value in found:
        # URL parsers drop tabs and line ends anywhere, and controls and spaces at the front.
        text = re.sub(r"^[\x00-\x20]+|[\t\r\n]", "", value.text)
        if Role.CODE_EXEC in roles:
            for rest in _URL_INSIDE.findall(value.text):
                yield from _hosts_of(rest)
        if "content" in value.kinds:
            continue
        if start := _URL_START.match(text):
            yield from _hosts_of(text[start.end() :])
        elif (text and "host" in value.kinds) or ("url" in value.kinds and _BARE_HOST.match(text)):
            yield from _hosts_of(text)


def _hosts_of(rest: str) -> Iterator[str]:
    """The host that follows a scheme. Parsers disagree on whether a backslash ends it, so both readings count."""
    for authority in {re.split(r"[/?#]", rest, maxsplit=1)[0], re.split(r"[/?#\\]", rest, maxsplit=1)[0]}:
        host = authority.rpartition("@")[2].strip().lower()
        yield host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].rstrip(".")


@lru_cache(maxsize=256)
def _globs(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)", re.IGNORECASE | re.ASCII)


def matches(text: str, patterns: Sequence[str]) -> bool:
    return _globs(tuple(patterns)).match(text) is not None


def host_allowed(host: str, patterns: Sequence[str]) -> bool:
    """A name with characters that no host has is never allowed: a parser may cut it where the glob did not."""
    return re.fullmatch(r"[a-z0-9_.:-]+", host) is not None and matches(host, patterns)


def recipient_allowed(recipient: str, patterns: Sequence[str]) -> bool:
    """Nor is an address that routes through the allowed domain to another."""
    return not re.search(r"[@%!]", recipient.rpartition("@")[0]) and matches(recipient, patterns)
