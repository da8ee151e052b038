"""`mcptrust rules`."""

import json

import click

from mcptrust.cli.output import emit, wants_colour

_JSON_KEYS = {
    **{key: key for key in ("id", "title", "severity", "confidence", "axis", "category", "why", "fix")},
    "falsePositives": "false_positives",
    "owasp": "owasp",
    "cwe": "cwe",
}


@click.command("rules", short_help="List the rules.")
@click.option("--format", type=click.Choice(["terminal", "json"], False), default="terminal", show_default=True)
def command(format: str) -> None:
    """List every rule with its default severity. `mcptrust explain RULE` says more."""
    from mcptrust.catalogue import all_rules
    from mcptrust.reports.console import Console

    if format == "json":
        records = [{key: getattr(rule, field) for key, field in _JSON_KEYS.items()} for rule in all_rules()]
        emit(json.dumps(records, indent=2) + "\n")
        return
    console = Console(wants_colour())
    console.table(
        [[(rule.id, "bold"), (rule.severity, ""), (rule.axis, "dim"), (rule.title, "")] for rule in all_rules()]
    )
    emit(str(console))
