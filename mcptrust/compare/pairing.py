"""Which of the base's targets each target is, and which of them a change brings to life."""

from collections.abc import Mapping

from mcptrust.collect.tree import Collected
from mcptrust.compare.servers import state_of
from mcptrust.lock.pairing import pair
from mcptrust.model.target import Target, Use


def pair_targets(base: Collected, head: Collected) -> dict[str, str]:
    """For each target that the base has too, its id there. One that a client now loads, and did not, is new."""
    before, after = ({one.id: state_of(one) for one in tree.targets if one.is_server} for tree in (base, head))
    pairs = pair(before, after, before.keys()) | _pair_agent_files(base, head)
    was_loaded, is_loaded = ({one.id for one in tree.targets if one.use is Use.LOADED} for tree in (base, head))
    return {now: then for now, then in pairs.items() if then in was_loaded or now not in is_loaded}


def newly_enabled(base: Collected, head: Collected, base_ids: Mapping[str, str]) -> frozenset[str]:
    disabled = {one.id for one in base.targets if one.disabled}
    return frozenset(one.id for one in head.targets if not one.disabled and base_ids.get(one.id) in disabled)


def newly_loaded(base: Collected, head: Collected, base_ids: Mapping[str, str]) -> set[str]:
    """The new targets that a client loads, and that the base only had as an example or published."""
    inert = {clue for one in base.targets if one.use is not Use.LOADED for clue in _likenesses(one)}
    new = (one for one in head.targets if one.use is Use.LOADED and one.id not in base_ids)
    return {one.id for one in new if not inert.isdisjoint(_likenesses(one))}


def _likenesses(target: Target) -> list[object]:
    return [(target.kind, target.name), target.launch.program if target.launch else _content(target)]


def _pair_agent_files(base: Collected, head: Collected) -> dict[str, str]:
    """By id, else a vanished one of the same client that says and grants the same."""
    before, after = ({one.id: one for one in tree.targets if not one.is_server} for tree in (base, head))
    pairs = {key: key for key in after if key in before}
    vanished: dict[object, list[str]] = {}
    for key in sorted(before.keys() - after.keys(), reverse=True):
        vanished.setdefault((before[key].client, _content(before[key])), []).append(key)
    for key in sorted(after.keys() - before.keys()):
        if candidates := vanished.get((after[key].client, _content(after[key]))):
            pairs[key] = candidates.pop()
    return pairs


def _content(target: Target) -> object:
    grants = frozenset((one.kind, one.name, one.value) for one in target.grants)
    return target.kind, grants, tuple(one.text for one in target.texts), target.id if target.is_server else None
