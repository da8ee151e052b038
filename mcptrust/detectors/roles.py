"""What a tool can do, from its name, description, parameters and handler. Its annotations are never believed."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from mcptrust.detectors.lexicon import Action, Reading, lexicon
from mcptrust.model.levels import Role
from mcptrust.model.report import ToolRoles
from mcptrust.model.surface import Item

TRIFECTA = (Role.UNTRUSTED_INPUT, Role.SENSITIVE_SOURCE, Role.EXTERNAL_SINK)


class Profile(NamedTuple):
    """One tool, read once for all the stages that need its roles."""

    item: Item
    reading: Reading
    shown: tuple[frozenset[str], ...]
    """For each action of the reading, the roles and other traits that it shows."""
    traits: frozenset[str]
    roles: frozenset[Role]
    is_whole_chain: bool
    """Whether its description gives each role of the trifecta an action of its own."""


def roles_of(item: Item) -> frozenset[Role]:
    return profile(item).roles


def profile(item: Item) -> Profile:
    words = lexicon()
    reading = words.read(item.name, item.description, [name for name, _, _ in item.parameters])
    shown = tuple([words.shown_by(action, reading) for action in reading.actions])
    is_whole_chain = len(reading.actions) > len(TRIFECTA) and _spells_out_chain(reading.actions[1:])
    traits = frozenset(TRIFECTA if is_whole_chain else ()).union(*shown)
    return Profile(item, reading, shown, traits, _roles(traits) | item.behaviour, is_whole_chain)


def _spells_out_chain(actions: Sequence[Action]) -> bool:
    """Each action is read alone, so that no keyword elsewhere lends it a role or takes one away.

    Reading mail is both input and private data, and fetching a URL both input and a way out. Honest tools do those.
    """
    words = lexicon()
    reads = words.classes("read visit")
    inputs, sources, sinks = (
        {
            place
            for place, action in enumerate(actions)
            if role in words.shown_by(action, Reading((), 0, 0, action.verb | action.objects, 0))
        }
        for role in TRIFECTA
    )
    sends = {place for place in sinks if not actions[place].verb & reads}
    return any(sends - {one, other} for one in inputs for other in sources - inputs)


def merge_roles(profiles: Iterable[Profile]) -> tuple[ToolRoles, ...]:
    """Each distinct name, in order, with every role that any listing gives it."""
    roles: dict[str, frozenset[Role]] = {}
    for one in profiles:
        name = one.item.name
        roles[name] = roles[name] | one.roles if name in roles else one.roles
    return tuple(ToolRoles(name, roles[name]) for name in sorted(roles))


@cache
def _roles(traits: frozenset[str]) -> frozenset[Role]:
    return frozenset(role for role in Role if role in traits)
