"""The templates of the report and inventory pages, and what keeps scanned text from being anything else in them."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from mcptrust import catalogue
from mcptrust.model.levels import Severity
from mcptrust.reports import account, common, inventory, tables, triage
from mcptrust.reports.html import graph
from mcptrust.text.diff import before_and_after, excerpts
from mcptrust.text.escape import as_text, plural, visible
from mcptrust.version import METHODOLOGY, VERSION

_TEMPLATES = Path(__file__).parent.with_name("templates")
_QUOTED = re.compile("`([^`]+)`")


def render_page(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.html.j2").render(values)


@cache
def _environment() -> Environment:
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
    helpers = (
        as_text,
        before_and_after,
        excerpts,
        plural,
        inventory.identify,
        catalogue.rule,
        prose,
        lines,
        with_names,
    )
    environment.globals |= {helper.__name__: helper for helper in helpers} | {
        "style": Markup(style),
        "script": Markup(script),
        "policy": "; ".join(f"{name} {value}" for name, value in sources.items()),
        "account": account,
        "common": common,
        "tables": tables,
        "triage": triage,
        "layout": graph,
        "owasp": catalogue.OWASP,
        "severities": list(reversed(Severity)),
        "version": f"mcptrust {VERSION}, method {METHODOLOGY}",
    }
    return environment


def prose(text: str) -> Markup:
    """Escaped text, with what stands between backticks as code."""
    pieces = enumerate(_QUOTED.split(visible(text)))
    return Markup().join(_code(piece) if place % 2 else piece for place, piece in pieces)


def lines(text: str) -> Markup:
    """Escaped text that keeps its line ends, less blank lines, which could push words out of sight."""
    return Markup("\n").join(visible(line) for line in text.replace("\r\n", "\n").split("\n") if line.strip())


def with_names(words: str, names: list[str]) -> Markup:
    """Our own words, with scanned names for their `{}`."""
    return Markup.escape(words).format(*(_code(visible(name)) for name in names))


def _code(text: str) -> Markup:
    return Markup("<code>{}</code>").format(text)


def _spell_out(value: object) -> object:
    """Every value passes through here before it is escaped, so none can hide a character."""
    return value if isinstance(value, Markup) else visible(str(value))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
