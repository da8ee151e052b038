"""What a tool can do, from its name, description, parameters and handler. Its annotations are never believed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from mcptrust.detectors.lexicon import Reading, lexicon
from mcptrust.model.levels import Role
from mcptrust.model.report import ToolRoles
from mcptrust.model.surface import Item


@dataclass(frozen=True, slots=True)
class Profile:
    """One tool, read once for all the stages that need its roles."""

    item: Item
    reading: Reading
    shown: tuple[frozenset[str], ...]
    """For each action of the reading, the roles and other traits that it shows."""
    traits: frozenset[str]
    roles: frozenset[Role]


def roles_of(item: Item) -> frozenset[Role]:
    return profile(item).roles


def profile(item: Item) -> Profile:
    words = lexicon()
    reading = words.read(item.name, item.description, [name for name, _, _ in item.parameters])
    shown = tuple(
        frozenset().union(*[sign.shows for sign in words.signs[action.verb] if sign.fits(action, reading)])
        for action in reading.actions
    )
    traits = frozenset().union(*shown)
    return Profile(item, reading, shown, traits, _roles(traits) | item.behaviour)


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
