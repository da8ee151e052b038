"""The generated pages and schemas are current, and true to the files that the product reads and writes."""

import json
import re

import jsonschema
import pytest
from ruamel.yaml import YAML

from mcptrust import catalogue, render
from mcptrust.inputs.git import commit_tree
from scripts.generate import generated
from tests.repositories import FETCH, POISONED, READ, SEND, config, lock_tools, npx, scan
from tests.support import PROJECT, commit, write


def validator(name):
    schema = json.loads((PROJECT / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_generated_files_are_current():
    stale = [name for name, text in generated().items() if (PROJECT / name).read_text("utf-8") != text]
    assert not stale, "run `make generate`"


@pytest.mark.parametrize(
    "path", ["policies/default.yml", "policies/strict.yml", "policies/advisory.yml", "mcptrust.yml"]
)
def test_the_policy_schema_accepts_our_policies_and_refuses_a_typo(path):
    policy = YAML(typ="safe").load(PROJECT / path)
    validator("policy").validate(policy)
    assert not validator("policy").is_valid({**policy, "minGrad": "A"})


def test_the_other_schemas_accept_what_the_product_writes(tmp_path):
    commit(tmp_path, {".mcp.json": config(a=npx())})
    lock_tools(tmp_path, ".mcp.json#a", POISONED, READ, FETCH, SEND)
    waivers = [{"rule": "MTC-SUP-013", "reason": "ok", "expires": "2999-01-01"}]
    write(tmp_path, {".mtcignore": waivers, ".mcp.json": config(a=npx("a")), "x/.mcp.json": "{"})
    report = json.loads(render(scan(tmp_path, base=commit_tree(tmp_path, "HEAD")), "json"))
    files = {"report": report, "waivers": waivers, "lock": json.loads((tmp_path / "mcptrust.lock").read_text())}
    for name, value in files.items():
        validator(name).validate(value)
        assert not validator(name).is_valid([{}] if name == "waivers" else {})


def test_every_rule_is_complete():
    for rule in catalogue.all_rules():
        assert rule.owasp in catalogue.OWASP, rule.id
        assert re.fullmatch(r"CWE-\d+", rule.cwe), rule.id
        assert all(0 < len(text) <= 1024 for text in (rule.title, rule.why, rule.fix, rule.false_positives)), rule.id


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_in_the_docs_lead_somewhere():
    for page in [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
