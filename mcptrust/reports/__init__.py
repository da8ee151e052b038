"""One module a format, each with `render(report) -> str`."""

from importlib import import_module
from typing import TYPE_CHECKING

from mcptrust.model.errors import McptrustError

if TYPE_CHECKING:
    from mcptrust.model.report import Report

FORMATS = {
    "terminal": "terminal",
    "json": "json_report",
    "sarif": "sarif",
    "markdown": "markdown",
    "html": "html",
    "badge": "badge",
    "github": "annotations",
}


def render(report: "Report", format: str) -> str:
    if format not in FORMATS:
        raise McptrustError(f"unknown format '{format}'; the formats are {', '.join(FORMATS)}")
    text: str = import_module(f"{__name__}.{FORMATS[format]}").render(report)
    return text
