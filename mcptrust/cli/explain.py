"""`mcptrust explain`."""

import sys

import click

from mcptrust.cli.output import emit, wants_colour
from mcptrust.model.errors import McptrustError


@click.command("explain", short_help="Say what a rule or violation means, and what to do.")
@click.argument("rule_id", metavar="[RULE|VIOLATION]", required=False)
@click.option("--text", metavar="TEXT", help="Show how this text scores as a tool's description. - reads stdin.")
def command(rule_id: str | None, text: str | None) -> None:
    """Say what a rule (such as MTC-TOFU-001) finds or a violation (such as minGrade) means, and what to do."""
    if rule_id is not None and text is None:
        _explain_name(rule_id)
    elif text is not None and rule_id is None:
        from mcptrust.cli.explain_text import explain_text
        from mcptrust.text.document import decode

        if text == "-":
            text = decode("stdin", sys.stdin.buffer.read())
        emit(explain_text(text, wants_colour()))
    else:
        raise click.UsageError("Give either a rule or violation, or --text.")


def _explain_name(rule_id: str) -> None:
    from mcptrust import catalogue, data
    from mcptrust.reports.console import Console
    from mcptrust.rule_examples import example_of

    violations = data.load("violations.toml")
    if name := next((name for name in violations if name.lower() == rule_id.strip("[]").lower()), None):
        console = Console(wants_colour())
        console.line((name, "bold"))
        for title, key in (("What it means", "meaning"), ("Fix", "fix")):
            console.heading(title)
            console.wrapped("  ", violations[name][key])
        emit(str(console))
        return
    # A SARIF id can carry a severity after a slash.
    wanted = "MTC-" + rule_id.upper().removeprefix("MTC-").partition("/")[0]
    try:
        rule = catalogue.rule(wanted)
    except KeyError:
        from mcptrust.text.validation import nearest

        is_word = rule_id.isalpha() and not rule_id.isupper()
        closest = (
            nearest(rule_id, violations) if is_word else nearest(wanted, (one.id for one in catalogue.all_rules()))
        )
        raise McptrustError(
            f"unknown {'violation' if is_word else 'rule'} '{rule_id}'; did you mean '{closest}'?"
        ) from None
    console = Console(wants_colour())
    console.line((f"{rule.id}: {rule.title}", "bold"))
    console.line(f"{rule.severity}, {rule.confidence}; {rule.axis} axis; category {rule.category}")
    console.line(f"OWASP {rule.owasp} {catalogue.OWASP[rule.owasp]}; {rule.cwe}")
    for title, text in (("Why it matters", rule.why), ("Fix", rule.fix), ("Can be wrong for", rule.false_positives)):
        console.heading(title)
        console.wrapped("  ", text)
    if example := example_of(rule.id):
        for title, text in ((f"Example. {example.caption}", example.wrong), ("Corrected", example.corrected)):
            console.heading(title)
            for line in text.strip().splitlines():
                console.line("  ", line)
    emit(str(console))
