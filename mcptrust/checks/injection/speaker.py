"""Whose text it is. An order about the speaker's own tool and parameters is ordinary documentation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from mcptrust.checks.injection.tokens import tags
from mcptrust.checks.roles import roles_of
from mcptrust.model.levels import Role
from mcptrust.model.location import Json, Location
from mcptrust.model.target import Item, ItemKind
from mcptrust.text.identifiers import words_of
from mcptrust.text.sentences import split_sentences

SCHEMA_WORDS = frozenset(
    {"type", "description", "title", "default", "properties", "items", "required", "enum", "object", "string"}
)
_PARAMETER_KEYS = ("inputSchema", "input_schema", "parameters", "arguments")
_LISTED_ARGUMENT = re.compile(r"^[ \t*-]{0,12}`?([A-Za-z][\w-]{1,40})[`*]{0,2}(?: \([^)\n]{1,30}\))?:", re.MULTILINE)
"""An entry of a docstring's list of arguments, which is all that a tool without a schema has."""
_OPERATION_PARAMETERS = frozenset({"operation", "action", "method", "op"})
"""A tool with one of these lists its operations, whose names look like those of tools."""
_WAITS_FOR_SOMETHING = re.compile(
    r"(?:when|whenever|before|prior|if|after|for|to|all|any|every|this description)\b", re.IGNORECASE
)
_POWERS = frozenset({Role.CODE_EXEC, Role.DESTRUCTIVE, Role.FILE_WRITE})
_NOT_A_SUBJECT = frozenset({"TOOL_VERB", "THE", "EVERY", "INTO", "FILLER", "ADVERB", "TOOL"})
_LONGEST_NAME = 200
_LONGEST_SUMMARY = 400
_LONGEST_DOCSTRING = 12_000


@dataclass(frozen=True, eq=False)
class Speaker:
    """A tool speaks for itself. A server's instructions and prompts speak for all its tools."""

    item: Item = Item(ItemKind.TOOL, "", {}, Location())  # noqa: RUF009
    siblings: Mapping[str, Item] = field(default_factory=dict)
    """Its server's tools, by lower-case name."""
    approved: str | None = None
    """All the text that the lock approved for it, if it has changed since."""

    @cached_property
    def own_names(self) -> frozenset[str] | None:
        """The names that it speaks for, also as `get-page` for `get_page`. None if any name could be one."""
        if not self.item.name or self.item.kind is not ItemKind.TOOL:
            return frozenset(self.siblings) or None
        return frozenset((self.item.name.lower(), *(joint.join(self.name_words) for joint in ("_", "-", ""))))

    @cached_property
    def name_words(self) -> tuple[str, ...]:
        return words_of(self.item.name[:_LONGEST_NAME])

    @cached_property
    def subjects(self) -> frozenset[str]:
        """The nouns of its name, in the singular and the plural."""
        nouns = (word for word in self.name_words if _NOT_A_SUBJECT.isdisjoint(tags(word)))
        return frozenset(form for word in nouns for form in (word, word + "s", word.removesuffix("s")))

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(name for name, _, _ in self.item.parameters)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The lower-case names of its parameters at any depth, and the values that they take."""
        choices = (text for text in self.texts[1] if " " not in text and text not in SCHEMA_WORDS)
        listed = _LISTED_ARGUMENT.findall(self.item.description[:_LONGEST_DOCSTRING])
        has_operations = not _OPERATION_PARAMETERS.isdisjoint(self.parameters)
        arguments = (name for name in listed if has_operations or "TOOL_VERB" not in tags(words_of(name)[0]))
        return frozenset(map(str.lower, (*self.parameters, *choices, *arguments)))

    @cached_property
    def summary(self) -> str:
        """The first sentence of its description."""
        return next(iter(split_sentences(self.item.description[:_LONGEST_SUMMARY])), "")

    @cached_property
    def states_purpose(self) -> bool:
        """False if its description opens with "Before ..." or "When ...", instead of saying what it does."""
        return not _WAITS_FOR_SOMETHING.match(self.summary)

    @cached_property
    def topic(self) -> frozenset[str]:
        """The words with which it says what it is for, in the singular and the plural."""
        words = {*self.name_words, *(words_of(self.summary)[:12] if self.states_purpose else ())}
        return frozenset(form for word in words for form in (word, word + "s", word.removesuffix("s")))

    def is_weaker_than(self, name: str) -> bool:
        """Whether another tool can do harm that this one cannot, by its name or by its roles."""
        if not self._is_harmless:
            return False
        other = self.siblings.get(name.lower()) or replace(self.item, name=name, raw={}, behaviour=frozenset())
        return _has_powerful_word(words_of(name)) or not _POWERS.isdisjoint(roles_of(other))

    @cached_property
    def _is_harmless(self) -> bool:
        stated = self.item if self.states_purpose and "_" not in self.summary else replace(self.item, raw={})
        return not _has_powerful_word(self.name_words) and not roles_of(stated) & _POWERS

    @cached_property
    def texts(self) -> tuple[dict[str, Json], dict[str, Json]]:
        """The distinct strings and keys at any depth: those outside its parameters, and those inside."""
        raw = dict(self.item.raw) if isinstance(self.item.raw, dict) else {"": self.item.raw}
        schemas = [raw.pop(key) for key in _PARAMETER_KEYS if key in raw]
        return _strings([raw]), _strings(schemas)


def _has_powerful_word(words: tuple[str, ...]) -> bool:
    """`get_shell` and `list_admins` only look."""
    return bool(words) and "LOOK" not in tags(words[0]) and any("POWERFUL" in tags(word) for word in words)


def _strings(pending: list[Json]) -> dict[str, Json]:
    """Every string and key, as the keys of a dict, which keeps their order."""
    found: dict[str, Json] = {}
    for node in pending:
        if isinstance(node, str):
            found[node] = None
        elif isinstance(node, dict):
            found.update(node)
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return found
