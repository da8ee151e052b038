"""One self-contained page. Its policy lets nothing load, and only its own style and script run."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from mcptrust import catalogue
from mcptrust.model.finding import Finding, is_serious, subject_of
from mcptrust.model.levels import Severity
from mcptrust.model.report import Report
from mcptrust.reports import common, html_graph, inventory
from mcptrust.text.diff import before_and_after, excerpts
from mcptrust.text.escape import as_text, plural, visible
from mcptrust.version import METHODOLOGY, VERSION

_TEMPLATES = Path(__file__).with_name("templates")
_QUOTED = re.compile("`([^`]+)`")


def render(report: Report) -> str:
    blocking = common.blocking(report)
    deployments = inventory.deployments(report)
    return _page().render(
        report=report,
        blocks=lambda finding: common.blocks(finding, blocking),
        graphs=html_graph.graphs(report),
        # With one entry each, this table would only repeat that of the servers.
        deployments=deployments if len({one.program for one in deployments}) < len(report.servers) else [],
    )


@cache
def _page() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_spell_out,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    style, script = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    sources = {"default-src": "'none'", "style-src": _hash(style), "script-src": _hash(script), "base-uri": "'none'"}
    helpers = (as_text, before_and_after, excerpts, plural, inventory.identify, catalogue.rule, kind_of, prose)
    environment.globals |= {helper.__name__: helper for helper in helpers} | {
        "style": Markup(style),
        "script": Markup(script),
        "policy": "; ".join(f"{name} {value}" for name, value in sources.items()),
        "common": common,
        "is_serious": is_serious,
        "subject_of": subject_of,
        "layout": html_graph,
        "owasp": catalogue.OWASP,
        "severities": list(reversed(Severity)),
        "version": f"mcptrust {VERSION}, method {METHODOLOGY}",
    }
    return environment.get_template("report.html.j2")


def kind_of(finding: Finding) -> str:
    return "waived" if finding.waiver else finding.axis.value


def prose(text: str) -> Markup:
    """Escaped text, with what stands between backticks as code."""
    pieces = enumerate(_QUOTED.split(visible(text)))
    return Markup().join(Markup("<code>{}</code>").format(piece) if place % 2 else piece for place, piece in pieces)


def _spell_out(value: object) -> object:
    """Every value passes through here before it is escaped, so none can hide a character."""
    return value if isinstance(value, Markup) else visible(str(value))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
