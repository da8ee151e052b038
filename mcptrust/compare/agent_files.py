"""How hooks, settings, skills, instruction files and plugins differ from the base's: in what they grant."""

from collections.abc import Iterator, Sequence

from mcptrust.model.report import Change, ChangeKind
from mcptrust.model.target import Grant, GrantKind, Target

# Of these, a name has one value at a time.
_SINGLE_VALUED = (GrantKind.ENVIRONMENT, GrantKind.SETTING, GrantKind.LOADS, GrantKind.SENDS, GrantKind.RUNS)


def agent_file_changes(before: Target | None, after: Target | None) -> Iterator[Change]:
    """A target that comes or goes also lists each of its grants."""
    target = after or before
    assert target is not None
    if before is None or after is None:
        kind, location = (ChangeKind.ADDED, after.location) if after else (ChangeKind.REMOVED, None)
        yield Change(target.id, kind, "target", target.name, location=location, target_kind=target.kind)
    old, new = (_by_name(one.grants if one else ()) for one in (before, after))
    for key in {**new, **old}:
        gone = [value for value in old.get(key, ()) if value not in new.get(key, ())]
        come = [grant for value, grant in new.get(key, {}).items() if value not in old.get(key, ())]
        pairs: list[tuple[str | None, Grant | None]] = [*((None, one) for one in come), *((one, None) for one in gone)]
        if key[0] in _SINGLE_VALUED and len(gone) == len(come) == 1:
            pairs = [(gone[0], come[0])]
        for value, grant in pairs:
            yield Change(
                server=target.id,
                kind=ChangeKind.ADDED if value is None else ChangeKind.CHANGED if grant else ChangeKind.REMOVED,
                part="grant",
                name=key[1],
                field=key[0].value,
                before=value,
                after=grant and grant.value,
                location=grant.location if grant else after.location if after else None,
                target_kind=target.kind,
            )


def _by_name(grants: Sequence[Grant]) -> dict[tuple[GrantKind, str], dict[str, Grant]]:
    groups: dict[tuple[GrantKind, str], dict[str, Grant]] = {}
    for grant in grants:
        groups.setdefault((grant.kind, grant.name), {}).setdefault(grant.value, grant)
    return groups
