"""MTC-INJ-SHADOW-2: tools of different servers, in one agent context, that a model could take for each other.

Sharing a plain name such as `search` is normal. A collision is a threat where one name imitates another, or is too
particular to be chance and the servers are not two takes on one product. Names meet in an index, so servers
that share none are never compared.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, cached_property
from typing import NamedTuple

from mcptrust import catalogue, data
from mcptrust.checks.lexicon import lexicon
from mcptrust.checks.settings import Analysis
from mcptrust.checks.summary import some
from mcptrust.checks.unicode.letters import fold
from mcptrust.model.finding import Finding, Step
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Target
from mcptrust.text.identifiers import words_of

NAME_COLLISION = catalogue.rule("MTC-INJ-SHADOW-2")

_SEPARATORS = re.compile(r"[\s_.:/-]+")
_ADDRESS = re.compile(r"//(?:[^/@]*@)?(?P<host>[^/?#]+)(?P<path>[^?#]*)")
_SCRIPT = re.compile(r"\.(?:py|[cm]?[jt]s|jar|rb|sh)$")
_SHORTEST_WORD = 4
"""Shorter words differ by a letter all the time: `ip` and `lp`."""
_LONGEST_NAME = 128
_DISTINCTIVE_WORDS = 3
_FAMILY = 3
_RIVALRY = 3
"""Servers that share this many names are two takes on one subject, as GitHub's and GitLab's are."""


class _Kind(Enum):
    LOOKALIKE = Severity.HIGH, Confidence.STRONG, "Looks like another server's tool"
    DISTINCTIVE = Severity.HIGH, Confidence.STRONG, "Has the same distinctive name as another server's tool"
    MISSPELT = Severity.HIGH, Confidence.HEURISTIC, "One slip away from another server's tool"
    ORDINARY = Severity.LOW, Confidence.HEURISTIC, "Has the same name as another server's tool"


@dataclass(frozen=True, eq=False)
class _Server:
    target: Target
    origin: str
    """Equal for two instances of one program."""
    brands: frozenset[str]
    """The particular words of its name and of its package, address or command."""
    names: Sequence[str]

    @cached_property
    def spellings(self) -> frozenset[str]:
        return frozenset(map(_spelling, self.names))

    @cached_property
    def vocabulary(self) -> Counter[str]:
        """How many of its names, its own and its tools', have each word."""
        return Counter(word for name in (*self.names, *self.brands) for word in _subject(name))


class _Tool(NamedTuple):
    server: _Server
    name: str


class _Clash(NamedTuple):
    kind: _Kind
    suspect: _Tool
    other: _Tool


def detect(members: Sequence[tuple[Target, Analysis]]) -> Iterator[Finding]:
    """At most one finding of each kind for a server."""
    index: dict[str, list[_Tool]] = defaultdict(list)
    for target, analysis in members:
        server = _server(target, [tool.name for tool in analysis.tools])
        for tool in analysis.tools:
            index[_skeleton(tool.name)].append(_Tool(server, tool.name))
    index.pop("", None)
    shared = [tools for tools in index.values() if any(_apart(tools[0], tool) for tool in tools)]
    are_rivals = cache(_are_rivals)
    grouped: dict[tuple[_Server, _Kind], list[_Clash]] = defaultdict(list)
    for clash in (*(clash for tools in shared for clash in _clashes(tools, are_rivals)), *_misspellings(index)):
        grouped[clash.suspect.server, clash.kind].append(clash)
    return (_finding(clashes) for clashes in grouped.values())


def _server(target: Target, names: Sequence[str]) -> _Server:
    launch = target.launch
    address = _ADDRESS.search(launch.url) if launch and launch.url else None
    if address:
        # One host may serve many authors, each under a path.
        origin = maker = address["host"].lower() + address["path"].rstrip("/")
    elif launch and launch.package:
        origin, maker = launch.package.key, launch.package.name
    elif launch and launch.command:
        origin = repr((launch.command, launch.args))
        program = next((word for word in launch.args if _SCRIPT.search(word)), launch.command)
        maker = re.split(r"[/\\]", program)[-1]
    else:
        origin, maker = target.id, ""
    brands = frozenset(filter(_is_particular, words_of(f"{target.name} {maker}".lower())))
    return _Server(target, origin, brands, names)


def _are_rivals(one: _Server, other: _Server) -> bool:
    """Whether they are two takes on one product, or one service in two places."""
    shared = len(one.spellings & other.spellings)
    return bool(one.brands & other.brands) or shared >= _RIVALRY or 1 < shared == len(one.names) == len(other.names)


def _apart(one: _Tool, other: _Tool) -> bool:
    return one.server.origin != other.server.origin


def _clashes(tools: list[_Tool], are_rivals: Callable[[_Server, _Server], bool]) -> Iterator[_Clash]:
    """Judge tools whose names look the same against the one with the best claim to the name."""
    original = min(tools, key=lambda tool: (_oddness(tool.name), not _owns(tool), not _is_at_home(tool)))
    words = words_of(original.name)
    is_distinctive = _owns(original) or _is_distinctive(words)
    for tool in tools:
        if not _apart(tool, original):
            continue
        if _spelling(tool.name) != _spelling(original.name):
            changed = set(words).difference(words_of(tool.name))
            if not _spelling(tool.name).isalpha() or not tool.name.isascii() or any(map(_is_long, changed)):
                yield _Clash(_Kind.LOOKALIKE, tool, original)
        elif len(words) < 2:
            continue
        elif not is_distinctive or _is_at_home(tool) or are_rivals(tool.server, original.server):
            yield _Clash(_Kind.ORDINARY, tool, original)
        else:
            yield _Clash(_Kind.DISTINCTIVE, tool, original)
            if not (_owns(original) or _is_at_home(original)):
                # Nothing says which of the two copied the other.
                yield _Clash(_Kind.DISTINCTIVE, original, tool)


def _misspellings(index: dict[str, list[_Tool]]) -> Iterator[_Clash]:
    """Names that become another server's once a word's swapped, lost or doubled letter is corrected."""
    tools = [(tool, words_of(tool.name)) for same in index.values() for tool in same if len(tool.name) <= _LONGEST_NAME]
    known = lexicon().words
    vocabulary = sorted({word for _, words in tools for word in words if word in known and _is_long(word)})
    corrected = {slip: word for word in vocabulary for slip in _slips(word) if slip not in known}
    for tool, words in tools:
        for place, word in enumerate(words):
            if word in corrected:
                meant = _skeleton("".join((*words[:place], corrected[word], *words[place + 1 :])))
                if (others := index.get(meant)) and _apart(tool, others[0]):
                    yield _Clash(_Kind.MISSPELT, tool, others[0])


def _slips(word: str) -> Iterator[str]:
    for place in range(1, len(word)):
        yield word[: place - 1] + word[place] + word[place - 1] + word[place + 1 :]
        yield word[: place + 1] + word[place:]
        if place < len(word) - 1 and len(word) > _SHORTEST_WORD:
            yield word[:place] + word[place + 1 :]


def _spelling(name: str) -> str:
    """`readFile` and `read_file` are one name to a model."""
    return _SEPARATORS.sub("", name).lower()


def _skeleton(name: str) -> str:
    skeleton = _spelling(fold(name))
    for twin, plain in data.load("tool_names.toml")["twins"].items():
        skeleton = skeleton.replace(twin, plain)
    return skeleton


def _oddness(name: str) -> tuple[bool, int, int]:
    unknown = sum(word not in lexicon().words for word in words_of(name))
    return not name.isascii(), sum(map(str.isdigit, name)), unknown


def _owns(tool: _Tool) -> bool:
    """Whether the name starts with its server's own: `slack_post_message` on the Slack server."""
    return not tool.server.brands.isdisjoint(words_of(tool.name)[:1])


def _is_at_home(tool: _Tool) -> bool:
    """Whether it is one of a family, as `browser_click` is, or its server's other names have half its words."""
    words, vocabulary = _subject(tool.name), tool.server.vocabulary
    prefix = _subject(" ".join(words_of(tool.name)[:1]))
    in_family = any(vocabulary[word] >= _FAMILY for word in prefix)
    return in_family or 2 * sum(vocabulary[word] > 1 for word in words) >= len(words)


def _subject(name: str) -> set[str]:
    return {word.removesuffix("s") for word in words_of(name) if word not in _commonplace()}


def _is_long(word: str) -> bool:
    return len(word) >= _SHORTEST_WORD


def _is_particular(word: str) -> bool:
    classes = lexicon().words.get(word)
    is_product = classes is None or classes & lexicon().classes(data.load("tool_names.toml")["product_classes"])
    return bool(is_product) and word not in _commonplace() and len(word) > 2


def _is_distinctive(words: Sequence[str]) -> bool:
    """In a long name, the commonplace words together count as one."""
    telling = lexicon().classify([word for word in words if word not in _commonplace()])
    return len(telling) + (len(words) > _DISTINCTIVE_WORDS) >= _DISTINCTIVE_WORDS


@cache
def _commonplace() -> frozenset[str]:
    return frozenset(data.load("tool_names.toml")["commonplace"].split())


def _finding(clashes: list[_Clash]) -> Finding:
    kind, suspect, other = clashes[0]
    severity, confidence, claim = kind.value
    pairs = sorted({f"{one.suspect.name} ({one.other.server.target.name}/{one.other.name})" for one in clashes})
    alone = all(one.suspect.name == suspect.name for one in clashes)
    finding = catalogue.finding(
        NAME_COLLISION,
        f"{claim}: {some(pairs)}.",
        suspect.server.target.location,
        evidence=", ".join(pairs),
        tool=suspect.name if alone else None,
        field="name" if alone else None,
        severity=severity,
        confidence=confidence,
        related=(Step(other.server.target.location, "The other server"),),
    )
    return replace(finding, server=suspect.server.target.id)
