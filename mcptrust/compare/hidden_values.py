"""Noticing that a redacted value changed. The two trees are compared in memory, and only the answer leaves."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache

from mcptrust import catalogue
from mcptrust.collect.tree import Collected
from mcptrust.model.finding import Finding
from mcptrust.model.location import Json, Location, Pointer, dotted, strings
from mcptrust.model.report import Change, ChangeKind
from mcptrust.model.target import Target
from mcptrust.text.document import UnreadableError, decode
from mcptrust.text.secrets import PLACEHOLDER, redact
from mcptrust.text.secrets.places import find_in_text
from mcptrust.text.secrets.shapes import find_shapes

_Field = tuple[str, str | None, Pointer]
"""A change's part, name and field."""


def is_secret(finding: Finding) -> bool:
    return catalogue.rule(finding.rule).finds_secrets


class HiddenValues:
    def __init__(self, base: Collected, head: Collected) -> None:
        self._base, self._head = _Unredacted(base), _Unredacted(head)

    def are_equal(self, old: Finding, new: Finding) -> bool:
        """Whether two findings that read alike also hide the same values."""
        if not (is_secret(new) or PLACEHOLDER.search(new.evidence)):
            return True
        return bool(self._base.behind(old) == self._head.behind(new))

    def changes(self, base_ids: Mapping[str, str]) -> Iterator[Change]:
        """The fields that read alike on both sides, and differ behind a placeholder."""
        for target_id, base_id in base_ids.items():
            before = self._base.fields(base_id)
            for key, (shown, written, location) in self._head.fields(target_id).items() if before else ():
                if key in before and before[key][0] == shown and before[key][1] != written:
                    part, name, field, kind = key[0], key[1], dotted(key[2]), self._head.targets[target_id].kind
                    yield Change(target_id, ChangeKind.CHANGED, part, name, field, shown, shown, location, True, kind)


class _Unredacted:
    """One tree's values as they were written."""

    def __init__(self, tree: Collected) -> None:
        self._tree = tree
        self.targets = {target.id: target for target in tree.targets}
        self._lines = cache(self._secrets_by_line)

    def behind(self, finding: Finding) -> Json:
        return self._at(finding.location, self.targets.get(finding.target or ""))

    def fields(self, target_id: str) -> dict[_Field, tuple[str, Json, Location]]:
        """Each field with a placeholder: as it is shown, as it is written, and where."""
        target = self.targets[target_id]
        found: list[tuple[_Field, str, Location]] = [
            (("launch", None, pointer), text, target.location.at(*pointer))
            for pointer, text in _with_placeholder(target.launch and target.launch.entry)
        ]
        for listing in target.listings:
            for item in (*listing.items, *filter(None, [listing.about])):
                part, name = ("about", None) if item is listing.about else (item.kind.noun, item.name)
                found += [((part, name, at), text, item.at(at)) for at, text in _with_placeholder(item.raw)]
        for grant in target.grants:
            if PLACEHOLDER.search(grant.value):
                found.append((("grant", grant.name, (grant.kind.value,)), grant.value, grant.location))
        lock_path = self._tree.lock and self._tree.lock.path
        in_files = (one for one in found if one[2].path not in ("", lock_path))
        return {key: (text, self._at(location, target), location) for key, text, location in in_files}

    def _at(self, location: Location, target: Target | None) -> Json:
        if target and target.launch and target.launch.unredacted and location.path == target.path:
            start = target.location.pointer
            if location.pointer[: len(start)] == start:
                return _value_at(target.launch.unredacted.entry, location.pointer[len(start) :])
        if location.line is None and (document := self._tree.documents.get(location.path)):
            return _value_at(document.value, location.pointer)
        return self._lines(location.path).get(location.line or 0)

    def _secrets_by_line(self, path: str) -> dict[int, set[str]]:
        text = ""
        with suppress(UnreadableError):
            text = decode(path, self._tree.files.read(path) or b"")
        found = {
            number: {line[hit.start : hit.end] for hit in find_in_text(line)}
            for number, line in enumerate(text.split("\n"), 1)
        }
        # A private key spans lines, and is reported at its first.
        for hit in find_shapes(text):
            found[text.count("\n", 0, hit.start) + 1].add(text[hit.start : hit.end])
        return found


def _with_placeholder(value: Json) -> Iterator[tuple[Pointer, str]]:
    return ((pointer, text) for pointer, text, is_key in strings(value) if not is_key and PLACEHOLDER.search(text))


def _value_at(value: Json, pointer: Pointer) -> Json:
    """The value at a pointer, or at the nearest place above it. A key in the pointer may be redacted."""
    for step in pointer:
        if isinstance(value, dict) and (keys := [key for key in value if key == step or redact(key) == step]):
            value = (keys[0], value[keys[0]]) if keys[0] != step else value[step]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            break
    return value
