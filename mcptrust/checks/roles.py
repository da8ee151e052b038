"""What a tool can do, from its name, description, parameters and handler, and from what its listing is about.

Its annotations are never believed.
"""

from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from mcptrust.checks.lexicon import Action, ToolWords, lexicon
from mcptrust.checks.signs import signs
from mcptrust.model.levels import Role
from mcptrust.model.report import ToolRoles
from mcptrust.model.target import Item

TRIFECTA = (Role.UNTRUSTED_INPUT, Role.SENSITIVE_SOURCE, Role.EXTERNAL_SINK)


class Profile(NamedTuple):
    """One tool, read once for all the stages that need its roles."""

    item: Item
    words: ToolWords
    fits: Sequence[int]
    """For each of its actions, the signs that its text fits."""
    traits: frozenset[str]
    roles: frozenset[Role]
    is_whole_chain: bool
    """Whether its description gives each role of the trifecta an action of its own."""

    def said_with(self, verbs: int) -> frozenset[str]:
        """The traits that its actions with these verbs show, with no help from its siblings."""
        fits = (fit for (verb, _), fit in zip(self.words.actions, self.fits, strict=True) if verb & verbs)
        return signs().shown(reduce(or_, fits, 0) & signs().alone)


def roles_of(item: Item) -> frozenset[Role]:
    """The roles of a tool whose listing is not known. In any listing it has at least these."""
    return profiles([item])[0].roles


def profiles(tools: Sequence[Item]) -> list[Profile]:
    """Read the tools of one listing. Where a tool does not say whose data it handles, its siblings may."""
    read, table = lexicon().read, signs()
    all_words = [read(item.name, item.description, [name for name, _, _ in item.parameters]) for item in tools]
    applying = table.open_to(all_words)
    found = []
    for item, words in zip(tools, all_words, strict=True):
        fits = table.fitting(words)
        traits = table.shown(reduce(or_, fits) & applying)
        if is_whole_chain := len(fits) > len(TRIFECTA) and _spells_out_chain(words.actions[1:]):
            traits = traits.union(TRIFECTA)
        found.append(Profile(item, words, fits, traits, _roles(traits, item.behaviour), is_whole_chain))
    return found


def _spells_out_chain(actions: Sequence[Action]) -> bool:
    """Each action is read alone, so that no keyword elsewhere lends it a role or takes one away.

    ToolWords mail is both input and private data, and fetching a URL both input and a way out. Honest tools do those.
    """
    reads = lexicon().classes("read visit")
    shown = list(map(signs().shown_alone, actions))
    inputs, sources, sinks = ({place for place, traits in enumerate(shown) if role in traits} for role in TRIFECTA)
    sends = {place for place in sinks if not actions[place][0] & reads}
    return any(sends - {one, other} for one in inputs for other in sources - inputs)


def merge_roles(tools: Iterable[Profile]) -> tuple[ToolRoles, ...]:
    """Each distinct name, in order, with every role that any listing gives it."""
    roles: dict[str, frozenset[Role]] = {}
    for one in tools:
        name = one.item.name
        roles[name] = roles[name] | one.roles if name in roles else one.roles
    return tuple(ToolRoles(name, roles[name]) for name in sorted(roles))


@cache
def _roles(traits: frozenset[str], behaviour: frozenset[Role]) -> frozenset[Role]:
    return behaviour.union(role for role in Role if role in traits)
