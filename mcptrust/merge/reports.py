"""Many repositories' JSON reports as one inventory."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from mcptrust import catalogue
from mcptrust.merge.part import read_part
from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Capability
from mcptrust.model.location import Location, Span
from mcptrust.model.report import ContextReport, FileRecord, FileStatus, Report, Violation
from mcptrust.policy.schema import FailOn
from mcptrust.policy.score import score
from mcptrust.reports.locate import locate
from mcptrust.text.document import UnreadableError
from mcptrust.text.limits import MAX_FILE_BYTES
from mcptrust.text.secrets import redact

_ACTION_REPORT = "mcptrust.report.json"


def merge(paths: Sequence[Path]) -> Report:
    """A part that is missing or broken becomes a failing finding. Raises `McptrustError` if two parts share a name."""
    parts = [_part(name, shown, file) for name, (shown, file) in sorted(_named(paths).items())]

    def joined(field: str) -> Any:
        return tuple(record for part in parts for record in getattr(part, field))

    lists = {field.name: joined(field.name) for field in fields(Report) if field.default == ()}
    return locate(Report(**lists, live=any(part.live for part in parts)), {})


def name_of(path: str) -> str:
    """What a report at this path is called."""
    return path.removesuffix(f"/{_ACTION_REPORT}").removesuffix(".json") or path


def _named(paths: Iterable[Path]) -> dict[str, tuple[str, Path]]:
    """By name, each file's path as reports show it, and its real one. No name depends on where the run took place."""
    files = sorted({Path(os.path.normpath(path.absolute())) for path in paths})
    base = Path.cwd()
    if not all(base in file.parents for file in files):
        base = Path(os.path.commonpath([file.parent for file in files]))
    named: dict[str, tuple[str, Path]] = {}
    for file in files:
        shown = redact(file.relative_to(base).as_posix())
        name = name_of(shown)
        if name in named:
            raise McptrustError(f"{named[name][0]} and {shown} would both be called '{name}'; rename one")
        named[name] = shown, file
    return named


def _part(name: str, shown: str, file: Path) -> Report:
    try:
        part = read_part(name, shown, _content(shown, file))
    except UnreadableError as error:
        return replace(_broken(shown, error), repositories=(name,))
    # A repository without a server still shows as scanned.
    return replace(
        part, files=(FileRecord(shown, FileStatus.SCANNED), *part.files), repositories=part.repositories or (name,)
    )


def _content(shown: str, file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise UnreadableError("it is missing", shown) from None
    except OSError as error:
        raise UnreadableError(str(error.strerror).lower(), shown) from None


def _broken(shown: str, error: UnreadableError) -> Report:
    place = Location(shown, span=Span(error.line or 1))
    finding = catalogue.finding(
        catalogue.MISSING_REPORT, f"This report cannot be merged: {error.cause}.", place, basis=shown
    )
    fix = catalogue.MISSING_REPORT.fix
    violation = Violation(FailOn.INCOMPLETE, "is not in the inventory", fix, shown, place, (finding.fingerprint,))
    return Report(
        contexts=(ContextReport(shown, (), score([finding]), Capability.MINIMAL),),
        findings=(finding,),
        violations=(violation,),
        files=(FileRecord(shown, FileStatus.UNREADABLE, error.cause),),
    )
