"""Write the pages and schemas that come from the code: `make generate`. A test checks that they are current."""

import json
from itertools import groupby
from pathlib import Path

from pydantic import TypeAdapter

from mcptrust import catalogue
from mcptrust.lock.store import LockFile
from mcptrust.merge.report_schema import schema_of
from mcptrust.model.report import Report
from mcptrust.policy.schema import Policy, WaiverEntry
from mcptrust.rule_examples import Example, example_of
from mcptrust.text.escape import visible
from mcptrust.text.records import Record, camel_case
from scripts.inputs_doc import agent_files_page, inputs_page

PROJECT = Path(__file__).resolve().parent.parent

RULES_INTRODUCTION = """# Rules

<!-- Generated from mcptrust/data/rules/ by `make generate`. -->

Severity and confidence are defaults; a finding states its own. A rule on the capability axis never lowers a grade.
[The method](method.md) says how findings become a score. `mcptrust explain RULE` prints the same text.
Each rule that can fail the default policy has an example. A test scans it and its corrected form,
unless it needs a running server or a registry.
"""


def rules_page() -> str:
    rules = catalogue.all_rules()
    lines = [RULES_INTRODUCTION, "| Rule | Finds | Severity | Axis |", "|---|---|---|---|"]
    lines += [f"| [{rule.id}](#{rule.id.lower()}) | {rule.title} | {rule.severity} | {rule.axis} |" for rule in rules]
    for family, members in groupby(rules, key=lambda rule: rule.family):
        lines += ["", f"## MTC-{family}"]
        for rule in members:
            facts = f"{rule.severity}, {rule.confidence}; {rule.axis} axis; {rule.category}"
            references = f"OWASP {rule.owasp} {catalogue.OWASP[rule.owasp]}; {rule.cwe}"
            lines += ["", f"### {rule.id}", "", f"**{rule.title}** ({facts}; {references})", "", rule.why, ""]
            lines += [f"- Fix: {rule.fix}", f"- Can be wrong for: {rule.false_positives}"]
            lines += _example_lines(example) if (example := example_of(rule.id)) else []
    return "\n".join(lines) + "\n"


def _example_lines(example: Example) -> list[str]:
    if example.form == "observed":
        return [f"- Example: {example.wrong}", f"- Corrected: {example.corrected}"]
    removed = [f"- {visible(line)}" for line in example.wrong.strip().splitlines()]
    added = [f"+ {visible(line)}" for line in example.corrected.strip().splitlines()]
    caption = example.caption.replace("<", "&lt;")
    return ["", f"Example, and its corrected form. {caption}:", "", "````diff", *removed, *added, "````"]


def schema(title: str, shape: object) -> str:
    # pydantic reads this when it describes a dataclass.
    Record.__pydantic_config__ = {"alias_generator": camel_case, "extra": "forbid"}  # type: ignore[attr-defined]
    body = TypeAdapter(shape).json_schema() | {"title": title}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **body}, indent=2) + "\n"


def generated() -> dict[str, str]:
    return {
        "docs/agent-files.md": agent_files_page(),
        "docs/inputs.md": inputs_page(),
        "docs/rules.md": rules_page(),
        "schemas/policy.schema.json": schema("mcptrust policy", Policy),
        "schemas/waivers.schema.json": schema("mcptrust waivers", list[WaiverEntry]),
        "schemas/lock.schema.json": schema("mcptrust lock", LockFile),
        "schemas/report.schema.json": schema("mcptrust report", schema_of(Report)),
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (PROJECT / name).parent.mkdir(exist_ok=True)
        (PROJECT / name).write_text(text, encoding="utf-8", newline="\n")
