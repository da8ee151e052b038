"""Tools' roles to a capability level."""

from collections.abc import Iterable

from mcptrust.model.levels import Capability, Role
from mcptrust.model.report import ToolRoles

_TRIFECTA = frozenset({Role.UNTRUSTED_INPUT, Role.SENSITIVE_SOURCE, Role.EXTERNAL_SINK})


def capability(tools: Iterable[ToolRoles]) -> Capability:
    """How much harm these tools allow together, if the model that drives them is misled."""
    each = {tool.roles for tool in tools}
    roles = frozenset().union(*each)
    if any(one >= _TRIFECTA for one in each) or roles >= {Role.UNTRUSTED_INPUT, Role.CODE_EXEC}:
        return Capability.CRITICAL
    if Role.CODE_EXEC in roles or roles >= {Role.SENSITIVE_SOURCE, Role.EXTERNAL_SINK}:
        return Capability.HIGH
    return Capability.MODERATE if roles else Capability.MINIMAL
