"""An inventory by repository, with what somebody has to do about each. Nothing here is escaped."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from mcptrust.merge.reports import name_of
from mcptrust.model.finding import Waiver, subject_of
from mcptrust.model.report import Report
from mcptrust.reports import common
from mcptrust.reports.triage import Section, triage
from mcptrust.text.escape import plural

_PLACES_NAMED = 2
_IDS: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("servers", "agent_files", "contexts"), lambda one: one.id),
    **dict.fromkeys(("expired_waivers", "expiring_waivers", "unused_waivers"), lambda one: str(one.location)),
    "findings": subject_of,
    "flows": lambda flow: flow.context,
    "drift": lambda change: change.server,
    "violations": lambda violation: violation.subject,
    "files": lambda file: file.path,
    "notices": lambda notice: notice.partition(": ")[0],
}
"""For each list of a report, a text of its records that starts with their repository's name."""


class Need(StrEnum):
    """The most pressing first."""

    ROTATE = "rotate a secret"
    FIX = "fix"
    RESCAN = "scan again"
    POLICY = "meet the policy"
    APPROVE = "approve"
    WAIVER = "review waivers"


@dataclass(frozen=True, slots=True)
class Action:
    need: Need
    text: str
    owner: str | None = None
    """That of the waiver behind it."""


@dataclass(frozen=True, slots=True)
class Repository:
    name: str
    report: Report
    actions: tuple[Action, ...]

    @property
    def owners(self) -> set[str]:
        return {action.owner for action in self.actions if action.owner}

    @property
    def verdict(self) -> str:
        is_missing = any(action.need is Need.RESCAN for action in self.actions)
        return "No report." if is_missing else common.verdict(self.report)


def repositories(inventory: Report) -> list[Repository]:
    """Those with the most pressing need first."""
    names = set(inventory.repositories)
    lists: dict[str, dict[str, list[Any]]] = {name: defaultdict(list) for name in inventory.repositories}
    for field, id_of in _IDS.items():
        for record in getattr(inventory, field):
            if name := _repository_of(id_of(record), names):
                lists[name][field].append(record)
    found = []
    for name, own in lists.items():
        values: dict[str, Any] = {field: tuple(records) for field, records in own.items()}
        report = Report(**values)
        found.append(Repository(name, report, tuple(_actions(name, report))))
    order = list(Need)
    return sorted(found, key=lambda one: (order.index(one.actions[0].need) if one.actions else len(order), one.name))


def by_owner(found: Iterable[Repository]) -> dict[str, list[str]]:
    """For each owner, the repositories in which something waits for them."""
    owned: dict[str, list[str]] = defaultdict(list)
    for repository in found:
        for owner in repository.owners:
            owned[owner].append(repository.name)
    return dict(sorted(owned.items()))


def _repository_of(text: str, names: set[str]) -> str | None:
    """A report's own file is in its repository too."""
    if name_of(text) in names:
        return name_of(text)
    while text and text not in names:
        text = text.rpartition("/")[0]
    return text or None


def _actions(name: str, report: Report) -> Iterator[Action]:
    places: dict[tuple[Need, str, str | None], list[str]] = defaultdict(list)
    sections, explained = triage(report), set()
    for entry in (*sections.get(Section.URGENT, ()), *sections.get(Section.ROTATE, ())):
        worst, is_secret = entry.worst, entry.rule.finds_secrets
        if common.is_missing_report(worst):
            yield Action(Need.RESCAN, f"`{worst.location.path}`: {worst.message} {entry.rule.fix}")
            return
        if entry.blocks or is_secret:
            explained |= {(subject_of(one), one.fingerprint) for findings in entry.copies for one in findings}
            key = (
                Need.ROTATE if is_secret else Need.FIX,
                entry.rule.title,
                worst.waiver.owner if worst.waiver else None,
            )
            places[key] += [
                f"{one.location.path}:{one.location.line}" if one.location.line else subject_of(one)
                for one in entry.places
            ]
    waiting = common.pending(report)
    for one in common.reasons(report):
        if common.needs_only_approval(one, waiting):
            places[Need.APPROVE, "Changes", None].append(one.subject or name)
        elif not one.causes or any((one.subject, cause) not in explained for cause in one.causes):
            places[Need.POLICY, common.policy_name(one), None].append(one.subject or name)
    for need, title, owner in sorted(places, key=lambda key: list(Need).index(key[0])):
        own = (place.removeprefix(f"{name}/") for place in places[need, title, owner])
        yield Action(need, f"{title}: {few(own)}", owner)
    yield from _waivers(report.expired_waivers, "expired on")
    yield from _waivers(report.expiring_waivers, "will expire after")


def _waivers(waivers: Iterable[Waiver], words: str) -> Iterator[Action]:
    owned: dict[str | None, list[str]] = defaultdict(list)
    for waiver in waivers:
        owned[waiver.owner].append(str(waiver.expires))
    for owner, days in owned.items():
        yield Action(Need.WAIVER, f"{plural(len(days), 'waiver')} {words} {few(sorted(days))}", owner)


def few(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    more = len(distinct) - _PLACES_NAMED
    return ", ".join(distinct[:_PLACES_NAMED]) + f" and {more} more" * (more > 0)
