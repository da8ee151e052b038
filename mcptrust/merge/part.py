"""One saved JSON report as a `Report` again, with its name before every id and path."""

from collections import defaultdict
from dataclasses import fields, replace
from typing import Any, get_args, get_origin

from mcptrust import catalogue
from mcptrust.merge.report_schema import schema_of, type_of
from mcptrust.merge.validation import validate
from mcptrust.model.location import Json, Location, Span
from mcptrust.model.report import Change, Report
from mcptrust.model.target import PackageFacts
from mcptrust.reports.json_keys import KEYS, SCHEMA_VERSION
from mcptrust.text.document import Document, Syntax, parse
from mcptrust.text.secrets import redact_value
from mcptrust.text.validation import invalid, refuse_duplicates


def read_part(name: str, path: str, content: bytes) -> Report:
    """Raises `UnreadableError` for anything but a whole report that agrees with itself."""
    document = parse(path, content, Syntax.JSON)
    given = document.value
    if not isinstance(given, dict) or "methodologyVersion" not in given:
        raise invalid(document, (), "it is not a report of `mcptrust scan --format json`")
    if given.get("schemaVersion") != SCHEMA_VERSION:
        raise invalid(document, ("schemaVersion",), f"this mcptrust reads only schemaVersion {SCHEMA_VERSION}")
    refuse_duplicates(document)
    saved = validate(schema_of(Report), document, redact_value(given)).model_dump(exclude_unset=True)
    _refuse_unknown_rules(document, saved)
    # A comparison with a base is left out: an inventory is of what is there.
    report: Report = _restore(Report, saved | {"comparison": None}, f"{name}/")
    if report.passed != saved["passed"]:
        raise invalid(document, ("passed",), "`passed` disagrees with the violations")
    return replace(
        report,
        findings=tuple(
            replace(one, target=one.target or one.server, gap=catalogue.rule(one.rule).gap) for one in report.findings
        ),
        violations=tuple(one if one.subject else replace(one, subject=name) for one in report.violations),
        notices=tuple(f"{name}: {notice}" for notice in report.notices),
    )


def _refuse_unknown_rules(document: Document, saved: Json) -> None:
    for key in ("findings", "flows"):
        for index, record in enumerate(saved[key]):
            try:
                catalogue.rule(record["rule"])
            except KeyError:
                cause = f"{record['rule']} is unknown; merge with the version that scanned ({saved['toolVersion']})"
                raise invalid(document, (key, index, "rule"), cause) from None


def _restore(declared: Any, saved: Json, prefix: str) -> Any:
    """A valid JSON value as a value of the model's type."""
    if saved is None:
        return None
    container, (kind, *_) = get_origin(declared), get_args(declared) or (declared,)
    if container in (tuple, frozenset):
        return container(_restore(kind, one, prefix) for one in saved)
    if kind is Location:
        span = Span(saved["line"], saved["column"] or 1, saved["endColumn"] or 2) if saved["line"] else None
        return Location(prefix + saved["path"] if saved["path"] else "", span=span)
    return _record(kind, saved, prefix) if kind in KEYS else saved


def _record(kind: type, saved: Json, prefix: str) -> object:
    if kind is Change:
        saved = {"target": saved["server"] or "", **saved}
    stored = {field.name for field in fields(kind)}
    values: dict[str, Any] = {"package": None} if kind is PackageFacts else {}
    nested: dict[str, dict[str, Any]] = defaultdict(dict)
    for key in KEYS[kind]:
        first, _, inner = key.attribute.partition(".")
        if key.name not in saved or callable(key.source) or first not in stored:
            continue
        value = _restore(type_of(kind, key.attribute), saved[key.name], prefix)
        if key.is_id and value:
            value = prefix + value if isinstance(value, str) else tuple(prefix + one for one in value)
        (nested[first] if inner else values)[inner or first] = value
    if values.get("facts"):
        # The registry's facts do not repeat their server's package.
        values["facts"] = values["package"] and replace(values["facts"], package=values["package"])
    return kind(**values, **{first: type_of(kind, first)(**inner) for first, inner in nested.items()})
