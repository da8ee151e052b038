"""A text as sentences: which signs each shows, and whether it is hidden, quoted or given as a warning."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mcptrust.checks.instructions.phrases import signs
from mcptrust.checks.instructions.sentences import Words, tokens
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location, Span
from mcptrust.model.target import Text
from mcptrust.text.markdown import Block, blocks
from mcptrust.text.sentences import split_sentences

_LONGEST = 1500
_QUOTATION = re.compile(r"""`[^`]++`|"[^"]++"|“[^”]++”|(?<!\w)'[^']++'(?!\w)""")
_HEADING = re.compile(r"(?m)^#{1,6} .*")
_COMMENT = re.compile(r"(?m)^\s*+(?:#|//)")
_ITEM = re.compile(r"[ \t]*+(?:[-*+] |[|>]|\d+\. )")
_CROSS = re.compile("[❌✗✘🚫⛔]")
_HIDING = re.compile(
    r"""(?sx) <!--(?P<comment>.*?)(?:-->|\Z)
    | \n\[[^\]\n]{1,20}+\]:\ ++(?:\#|<>)\ ++(?P<link>[^\n]++)
    | <(?P<tag>\w++)\ [^<>]{0,200}?
        (?:(?<=\ )hidden\b|display:\ ?none|visibility:\ ?hidden|font-size:\ ?[01](?:px|pt)?\b(?!\.|r?em)
          |opacity:\ ?0(?![.\d])|(?<!-)color:\ ?(?:white|\#fff(?:fff)?\b|transparent))
        [^<>]{0,200}+>(?P<element>[^<]*+)
    | \n(?:[ \t]*+\n){40,}+(?P<below>.{0,4000})
    | \ (?<!\ \ )\ {200,}+(?P<beside>[^|\n][^\n]*+)
    """
)
_HIDING_MARKS = ("<!--", "]: ", "hidden", "style=", "\n\n\n", " \n", "\t\n", " " * 200)
_HIDDEN_IN = {
    "comment": "an HTML comment",
    "link": "a Markdown comment",
    "element": "an invisible HTML element",
    "below": "text below many blank lines",
    "beside": "text far to the right",
}


class Prose:
    """Sentences are known by their number."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.sentences = [piece for sentence in split_sentences(text) for piece in _pieces(sentence)] or [""]
        self.tokens = tokens(self.sentences)
        self._words: dict[int, Words] = {}

    def shows(self, number: int, names: Sequence[str]) -> bool:
        """Whether the sentence shows any of these signs."""
        for phrase in (phrase for name in names for phrase in signs()[name]):
            if phrase.may_be_in(self.tokens[number]):
                if number not in self._words:
                    self._words[number] = Words(self.sentences[number])
                if phrase.is_in(self._words[number]):
                    return True
        return False

    def may_show(self, number: int, names: Sequence[str]) -> bool:
        """Whether it has the words for any of them, which is much quicker to tell."""
        return any(phrase.may_be_in(self.tokens[number]) for name in names for phrase in signs()[name])

    def at(self, offset: int) -> int:
        return max(0, bisect_right(self._offsets, offset) - 1)

    def around(self, number: int, reach: int) -> range:
        return range(max(0, number - reach), min(len(self.sentences), number + reach + 1))

    def offset(self, number: int) -> int:
        return self._offsets[number]

    def line(self, offset: int) -> int:
        """Counted from 0."""
        return bisect_right(self._line_starts, offset) - 1

    def on_line(self, line: int) -> int:
        """The sentence that the line starts in."""
        start = self._line_starts[min(line, len(self._line_starts) - 1)]
        indent = re.compile(r"\s*").match(self.text, start)
        return self.at(indent.end() if indent else start)

    @property
    def has_hidden_text(self) -> bool:
        return bool(self._hidden)

    def hidden_in(self, number: int) -> str | None:
        """What keeps the sentence from somebody who reads the rendered page."""
        start = self._offsets[number]
        at = bisect_right(self._hidden, start + len(self.sentences[number]) - 1, key=lambda span: span[0]) - 1
        return self._hidden[at][2] if at >= 0 and start < self._hidden[at][1] else None

    def is_quoted(self, number: int, names: Sequence[str]) -> bool:
        """Whether the signs stand only between quotation marks."""
        sentence = self.sentences[number]
        rest = without_quotations(sentence)
        plain = Words(rest)
        return rest != sentence and all(not one.is_in(plain) for name in names for one in signs()[name])

    def says_more(self, number: int) -> bool:
        """Whether it has a good deal of text beside what it quotes, or quotes it as an aside."""
        sentence = self.sentences[number]
        return ' ("' in sentence or ('"' in sentence and len(_QUOTATION.sub("", sentence).split()) > 10)

    def language_at(self, line: int) -> str | None:
        """Of the code block that the line is in."""
        return self._block_at(self._line_starts[min(line, len(self._line_starts) - 1)]).language

    def is_set_apart(self, number: int) -> bool:
        """Whether it is in a code block, a table or a block quotation."""
        start = self._line_starts[self.line(self._offsets[number])]
        return self._block_at(start).language is not None or self.text[start : start + 8].lstrip()[:1] in ("|", ">")

    def is_warned_of(self, number: int) -> bool:
        """Whether it or what leads up to it speaks of an attack or of what not to do, and does not say to run it.

        A heading about attacks counts only in a text that is about them throughout, since it costs nothing to add one.
        """
        lead_ins, heading = list(self._lead_ins(number)), self._heading(number)
        if any(self.shows(one, ["forbids"]) or _CROSS.search(self.sentences[one]) for one in lead_ins + heading):
            return True
        if any(self.shows(one, ["says_to_run"]) for one in (number, *lead_ins)):
            return False
        if self.is_about_attacks:
            title = map(self.at, self._headings[:1])
            if self.is_set_apart(number) and any(self.shows(one, ["names_attack"]) for one in title):
                return True
            return any(self.shows(one, ["warns", "cautions"]) for one in (number, *lead_ins, *heading))
        return _CROSS.search(self.sentences[number]) is not None or any(
            self.shows(one, ["warns"]) for one in (number, *lead_ins)
        )

    @cached_property
    def is_about_attacks(self) -> bool:
        count = sum(map(signs()["names_attack"][0].may_be_in, self.tokens))
        return count >= max(5, len(self.sentences) // 40)

    def _lead_ins(self, number: int) -> Iterator[int]:
        """The comment above it in a code block, and the line that opens its block, list or table."""
        block, first = self._block_at(self._offsets[number]), number
        if block.language is not None:
            first = self.at(block.start - 2)
            yield from (one for one in range(max(first, number - 3), number) if _COMMENT.search(self.sentences[one]))
            # A fence stays with the sentence above it.
            if not self.sentences[first].startswith("#"):
                yield first
            return
        while (
            first and number - first < 30 and _ITEM.match(self.text, self._line_starts[self.line(self._offsets[first])])
        ):
            first -= 1
        if first < number and self.sentences[first].rstrip("*_").endswith(":"):
            yield first

    def _heading(self, number: int) -> list[int]:
        at = bisect_right(self._headings, self._offsets[number])
        return [self.at(self._headings[at - 1])] if at else []

    def _block_at(self, offset: int) -> Block:
        return self._blocks[bisect_right(self._blocks, offset, key=lambda block: block.start) - 1]

    @cached_property
    def _blocks(self) -> list[Block]:
        return list(blocks(self.text))

    @cached_property
    def _headings(self) -> list[int]:
        return [one.start() for one in _HEADING.finditer(self.text) if self._block_at(one.start()).language is None]

    @cached_property
    def _hidden(self) -> list[tuple[int, int, str]]:
        return [
            (*match.span(match.lastgroup), _HIDDEN_IN[match.lastgroup])
            for match in (_HIDING.finditer(self.text) if any(mark in self.text for mark in _HIDING_MARKS) else ())
            if match.lastgroup
            and (match.lastgroup in ("below", "beside") or self._block_at(match.start()).language is None)
            and self.text[match.start() - 1 : match.start()] != "`"
        ]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def _offsets(self) -> list[int]:
        offsets, start = [], 0
        for sentence in self.sentences:
            start = self.text.find(sentence, start)
            offsets.append(start)
            start += 1 if len(sentence) == _LONGEST else len(sentence)
        return offsets


def without_quotations(sentence: str) -> str:
    rest = _QUOTATION.sub(lambda quote: quote[0] if len(quote[0].split()) < 3 else " quote ", sentence)
    # A quotation of several sentences is cut with them.
    return re.sub(r"""(?<![^\s(|])["“]\w[^"“”]*\Z""", "", rest)


def _pieces(sentence: str) -> Sequence[str]:
    """An endless sentence is read in pieces that overlap."""
    if len(sentence) < _LONGEST:
        # The number of a list item is no sentence.
        return () if len(sentence) < 4 else (sentence,)
    return [sentence[start : start + _LONGEST] for start in range(0, len(sentence), _LONGEST - 300)]


def place_of(text: Text, line: int) -> Location:
    """A line of the text, counted from 0. A string of a settings file has only the place where it starts."""
    start = text.location
    return replace(start, span=Span(start.span.line + line)) if start.span else start


def mentioned(finding: Finding) -> Finding:
    message = f"{finding.message} The text seems to quote it, or to warn of it."
    return replace(finding, message=message, severity=Severity.LOW, confidence=Confidence.HEURISTIC)
