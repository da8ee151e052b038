"""The signs of `data/roles/`: which roles the word classes of a tool, and the themes of its listing, show.

A set of signs is an integer with one bit a sign, so that all are tested at once.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from operator import or_

from mcptrust import data
from mcptrust.checks.lexicon import Action, ToolWords, lexicon

FILES = ("roles/input.toml", "roles/source.toml", "roles/effects.toml")
_MAIN_ACTIONS = 2
"""The name's action and the description's first. Signs about the name or the listing speak of these alone."""
_FEWEST_TOOLS = 2
_SHARE = 5
"""A theme takes so many tools, and one in so many of the listing's."""


class Signs:
    def __init__(self) -> None:
        words = lexicon()
        self._entries = [entry for name in FILES for entry in data.load(name)["signs"]]
        self._showing: dict[str, int] = {}
        for place, entry in enumerate(self._entries):
            for trait in entry["shows"].split():
                self._showing[trait] = self._showing.get(trait, 0) | 1 << place
        self._themes = [
            (words.classes(name), words.classes(theme["of"]), words.classes(theme.get("unless", "")))
            for name, theme in data.load("roles/nouns.toml")["themes"].items()
        ]
        self._verb, self._object, self._about, self._named, self._head, self._parameter, self._theme = map(
            self._condition, ("verb", "object", "about", "named", "head", "parameter", "theme")
        )
        self._unless, self._unless_head, self._unless_theme = map(
            self._condition, ("unless", "unless_head", "unless_theme")
        )
        self.alone = self._theme(0)
        """The signs that need no theme."""
        self._for_any_action = self.alone & self._named(0) & self._head(0)
        self.shown = lru_cache(maxsize=4096)(self._shown)

    def fitting(self, words: ToolWords) -> list[int]:
        """For each action, the signs that the tool's own text fits. Some of them still need a theme."""
        fit = (
            self._about(words.about)
            & self._named(words.named)
            & self._head(words.head)
            & self._parameter(words.parameters)
            & self._unless(words.about)
            & self._unless(words.parameters)
            & self._unless_head(words.head)
        )
        fits = [fit & self._verb(verb) & self._object(objects) for verb, objects in words.actions]
        for place in range(_MAIN_ACTIONS, len(fits)):
            fits[place] &= self._for_any_action
        return fits

    def open_to(self, all_words: Sequence[ToolWords]) -> int:
        """The signs that apply in a listing of these tools: those with no theme, and those whose theme it has."""
        if len(all_words) < _FEWEST_TOOLS:
            return self.alone
        no_verbs = ~lexicon().verbs
        tools = [about & no_verbs | actions[0][0] | parameters for actions, _, _, about, parameters in all_words]
        needed = max(_FEWEST_TOOLS, len(tools) / _SHARE)
        themes = sum(
            theme
            for theme, of, unless in self._themes
            if len([tool for tool in tools if tool & of and not tool & unless]) >= needed
        )
        return self._theme(themes) & self._unless_theme(themes)

    def shown_alone(self, action: Action) -> frozenset[str]:
        """What one action shows, as if the tool said nothing else."""
        (fit,) = self.fitting(ToolWords((action,), 0, 0, or_(*action), 0))
        return self.shown(fit & self._for_any_action)

    def _shown(self, fit: int) -> frozenset[str]:
        return frozenset(trait for trait, signs in self._showing.items() if signs & fit)

    def _condition(self, key: str) -> Callable[[int], int]:
        """A function from word classes to the signs whose `key` they satisfy."""
        signs_of: dict[int, int] = {}
        silent = 0
        for place, entry in enumerate(self._entries):
            if key not in entry:
                silent |= 1 << place
            for bit in map(lexicon().bits.__getitem__, entry.get(key, "").split()):
                signs_of[bit] = signs_of.get(bit, 0) | 1 << place
        known, is_veto = sum(signs_of), key.startswith("unless")

        @lru_cache(maxsize=8192)
        def satisfied(classes: int) -> int:
            met = 0
            classes &= known
            while classes:
                lowest = classes & -classes
                met |= signs_of[lowest]
                classes ^= lowest
            return ~met if is_veto else met | silent

        return satisfied


@cache
def signs() -> Signs:
    return Signs()
