"""MTC-CFG-004: tools that run without a prompt, weighed by what they can do."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from mcptrust.catalogue import finding, rule
from mcptrust.checks.roles import roles_of
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Role, Severity
from mcptrust.model.location import Location
from mcptrust.model.report import ToolRoles
from mcptrust.model.target import Item, ItemKind, Target

BLANKET_APPROVAL = rule("MTC-CFG-004")

_POWERS = {
    Role.CODE_EXEC: "run code",
    Role.CREDENTIAL_ACCESS: "read credentials",
    Role.FILE_WRITE: "write files",
    Role.EXTERNAL_SINK: "send data out",
    Role.DESTRUCTIVE: "destroy data",
}
_SHOWN = 5


def detect(target: Target, tools: Sequence[ToolRoles]) -> Iterator[Finding]:
    blanket = next((location for name, location in target.approvals if name == "*"), None)
    if blanket:
        yield _blanket(blanket, tools)
        return
    approved = dict(_approved(target, tools))
    if powerful := _powerful(list(approved)):
        runs_code = Role.CODE_EXEC in powerful[0].roles
        yield finding(
            BLANKET_APPROVAL,
            f"Approved without a prompt: {_describe(powerful)}.",
            approved[powerful[0]],
            evidence=", ".join(tool.name for tool in powerful),
            severity=Severity.MEDIUM if runs_code else Severity.LOW,
            confidence=None if tools else Confidence.HEURISTIC,
        )


def _blanket(location: Location, tools: Sequence[ToolRoles]) -> Finding:
    message = "Every tool of this server runs without a prompt"
    powerful = _powerful(tools)
    if not tools:
        message, severity, confidence = f"{message}, and its tools were not seen", None, Confidence.HEURISTIC
    elif not powerful:
        message, severity, confidence = f"{message}, also those that it adds later", Severity.LOW, None
    elif Role.CODE_EXEC in powerful[0].roles:
        # Roles are inferred, so this alone does not fail the default gate.
        message, severity, confidence = f"{message}: {_describe(powerful)}", Severity.HIGH, Confidence.HEURISTIC
    else:
        message, severity, confidence = f"{message}: {_describe(powerful)}", None, None
    return finding(BLANKET_APPROVAL, f"{message}.", location, evidence="*", severity=severity, confidence=confidence)


def _approved(target: Target, tools: Sequence[ToolRoles]) -> Iterator[tuple[ToolRoles, Location]]:
    """Where the tools were not seen, an approved name is all there is to judge."""
    by_name = {tool.name: tool for tool in tools}
    for name, location in dict(target.approvals).items():
        if "*" in name and tools:
            yield from ((tool, location) for tool in tools if fnmatchcase(tool.name, name))
        elif name in by_name:
            yield by_name[name], location
        elif not tools:
            yield ToolRoles(name, roles_of(Item(ItemKind.TOOL, name, {"name": name}, location))), location


def _powerful(tools: Sequence[ToolRoles]) -> list[ToolRoles]:
    """Those that can do harm, the worst first."""
    harmful = [tool for tool in tools if not tool.roles.isdisjoint(_POWERS)]
    return sorted(harmful, key=lambda tool: ([role not in tool.roles for role in _POWERS], tool.name))


def _describe(tools: Sequence[ToolRoles]) -> str:
    powers = [
        f"{one.name} can {next(_POWERS[role] for role in _POWERS if role in one.roles)}" for one in tools[:_SHOWN]
    ]
    return ", ".join(powers) + (f", and {len(tools) - _SHOWN} more" if len(tools) > _SHOWN else "")
