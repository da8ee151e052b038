"""A shields.io endpoint."""

import json

from mcptrust.model.levels import Grade
from mcptrust.model.report import Report

_COLOURS = {Grade.A: "brightgreen", Grade.B: "green", Grade.C: "yellow", Grade.D: "orange", Grade.F: "red"}


def render(report: Report) -> str:
    message, colour = "no servers", "lightgrey"
    if report.grade:
        message, colour = f"{report.grade} ({report.score})", _COLOURS[report.grade]
    if not report.passed:
        message, colour = f"{message}, failing", "red"
    return json.dumps({"schemaVersion": 1, "label": "mcptrust", "message": message, "color": colour}) + "\n"
