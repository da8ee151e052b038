"""GitHub workflow commands. The runner keeps ten of each level, so the worst come first."""

from mcptrust import catalogue
from mcptrust.model.finding import is_serious, key_of
from mcptrust.model.levels import Status
from mcptrust.model.location import Location
from mcptrust.model.report import Report
from mcptrust.model.target import Use
from mcptrust.reports import common, tables
from mcptrust.text.escape import log_line, shorten

_MESSAGE_LIMIT = 4000


def render(report: Report) -> str:
    """Errors fail the gate; warnings are other threats of medium or above; notices are lesser or old ones."""
    blocking, lines = common.blocking(report), []
    examples = {target.id for target in tables.targets(report).values() if target.use is Use.EXAMPLE}
    for finding in report.findings:
        blocks = key_of(finding) in blocking
        if blocks or finding.is_threat:
            rule = catalogue.rule(finding.rule)
            is_news = is_serious(finding) and finding.status is not Status.EXISTING and finding.target not in examples
            level = "error" if blocks else "warning" if is_news else "notice"
            text = [finding.message, *filter(None, [finding.evidence]), f"Fix: {rule.fix}"]
            title = f"{rule.id}: {rule.title}" + " (in an example)" * (finding.target in examples)
            lines.append(command(level, title, text, finding.location))
        elif common.needs_rotation(finding):
            text = [finding.message, "It is waived for now, but still needs to be rotated."]
            lines.append(command("warning", f"{finding.rule}: Secret to rotate", text, finding.location))
    for waiver in report.expiring_waivers:
        text = [f"This waiver of {waiver.rule} holds only {common.waiver_limits(waiver)}.", waiver.reason]
        lines.append(command("warning", "mcptrust: a waiver expires soon", text, waiver.location))
    fingerprints = {finding.fingerprint for finding in report.findings}
    for violation in report.violations:
        if violation.fails and fingerprints.isdisjoint(violation.causes):
            text = [common.sentence(violation), f"Fix: {violation.fix}"]
            lines.append(command("error", f"mcptrust: {common.policy_name(violation)}", text, violation.location))
    return "".join(f"{line}\n" for line in [*lines, f"mcptrust: {common.verdict(report)}"])


def command(level: str, title: str, lines: list[str], location: Location | None = None) -> str:
    properties: dict[str, object] = {}
    if location and location.path and (span := location.span):
        properties = {"file": location.path, "line": span.line, "endLine": span.line}
        properties |= {"col": span.column, "endColumn": span.end_column}
    properties["title"] = title
    listed = ",".join(
        f"{key}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{level} {listed}::" + "%0A".join(_data(shorten(line, _MESSAGE_LIMIT // len(lines))) for line in lines)


def _data(text: str) -> str:
    return log_line(text).replace("%", "%25")
