"""Whether an entry is safe enough to start, judged without starting it."""

from mcptrust.checks import commands, supply
from mcptrust.checks.config import access, environment
from mcptrust.checks.options import options_of
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Target

_DEFAULTS = Settings()


def launch_refusal(target: Target, settings: Settings = _DEFAULTS) -> Finding | None:
    """The worst finding that would fail the default gate because of what starting the entry runs.

    A committed secret and blanket approval do not count: they do their harm whether or not a scan starts the server.
    """
    options = options_of(target)
    found = (
        *commands.detect(target),
        *supply.detect(target, settings),
        *access.detect(target, options),
        *environment.detect(target, options),
    )
    grave = (one for one in found if one.severity >= Severity.HIGH and one.confidence >= Confidence.STRONG)
    return max(grave, key=lambda one: one.severity, default=None)
