"""Whether an entry is safe enough to start, judged without starting it."""

from mcptrust.checks import config, network, supply
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Target

_DEFAULTS = Settings()
# A committed secret and blanket approval harm the team whether or not a scan starts the server.
_HARMLESS_TO_START = ("MTC-CFG-001", "MTC-CFG-004")


def launch_refusal(target: Target, settings: Settings = _DEFAULTS) -> Finding | None:
    """The worst finding that would fail the default gate because of what starting the entry runs."""
    found = (
        *network.detect(target, settings),
        *supply.detect(target, settings),
        *config.detect(target, settings, ()),
    )
    grave = (
        one
        for one in found
        if one.severity.rank >= Severity.HIGH.rank
        and one.confidence.rank >= Confidence.STRONG.rank
        and one.rule not in _HARMLESS_TO_START
    )
    return max(grave, key=lambda one: one.severity.rank, default=None)
