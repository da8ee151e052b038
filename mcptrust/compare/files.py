"""How the files that decide what a target runs or says differ from the base's. Git is their lock."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from mcptrust.collect.tree import Collected
from mcptrust.inputs.files import FileSource, Kind
from mcptrust.inputs.gitignore import is_personal
from mcptrust.model.location import Location, Span
from mcptrust.model.report import Change, ChangeKind, FileStatus
from mcptrust.model.target import FileRole, Target, TargetFile
from mcptrust.text.document import UnreadableError
from mcptrust.text.limits import MAX_STREAMED_BYTES
from mcptrust.text.source_lines import RedactedLines


def file_changes(base: Collected, before: Target | None, head: Collected, after: Target) -> Iterator[Change]:
    """The files that a target gains, loses or has edited. One that only moved is no change."""
    old, new = ({one.path: one for one in target.files} if target else {} for target in (before, after))
    moved = {one.text for path, one in old.items() if path not in new and one.text}
    moved &= {one.text for path, one in new.items() if path not in old}
    for path in sorted(old.keys() | new.keys()):
        was, now = old.get(path), new.get(path)
        file = now or was
        assert file is not None
        is_same = _is_same(base.files, was, head.files, now) if was and now else file.text in moved
        if is_same or is_personal(head.files, path):
            continue
        shown_before, shown_after = _shown(was), _shown(now)
        yield Change(
            server=after.id,
            kind=ChangeKind.CHANGED if was and now else ChangeKind.ADDED if now else ChangeKind.REMOVED,
            part="file",
            name=path,
            field=file.role.value,
            before=shown_before,
            after=shown_after,
            location=Location(path, span=Span()) if now else after.location,
            hidden=shown_before is not None and shown_before == shown_after,
            target_kind=after.kind,
        )


def edited_source(base: Collected, head: Collected) -> Iterator[str]:
    """The edited files that were read as some server's code, also one that no config launches."""
    named = {one.path for target in head.targets for one in target.files if one.role is not FileRole.SOURCE}
    for path in {one.path for tree in (base, head) for one in tree.records if one.status is FileStatus.SCANNED}:
        is_code = path not in named and path not in head.documents and path not in base.documents
        if is_code and _digest(base.files, path) != _digest(head.files, path):
            yield path


def _is_same(base: FileSource, was: TargetFile, head: FileSource, now: TargetFile) -> bool:
    if was.text is None and now.text is None:
        return _digest(base, was.path) == _digest(head, now.path)
    return was.text == now.text


def _digest(tree: FileSource, path: str) -> bytes | None:
    with suppress(UnreadableError):
        real, kind = tree.resolve(path)
        if kind is Kind.FILE and (size := tree.size(real)) > MAX_STREAMED_BYTES:
            return b"%d" % size
        if kind is Kind.FILE:
            digest = hashlib.sha256()
            for chunk in tree.chunks(real):
                digest.update(chunk.replace(b"\r\n", b"\n"))
            return digest.digest()
    return None


def _shown(file: TargetFile | None) -> str | None:
    if file is None or file.text is None:
        return None
    lines = RedactedLines(file.text)
    return "\n".join(lines.line(number) or "" for number in range(1, file.text.count("\n") + 2))
