import json
import re
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.roles import measure
from mcptrust import data
from mcptrust.checks.roles import profiles, roles_of
from mcptrust.checks.signs import FILES
from mcptrust.model.levels import Coverage, Role
from mcptrust.policy.score import score
from tests.checks.servers import ADD, READ, SHELL, analyse, server, together
from tests.support import SHARED, needs_shared, tool

GRAMMAR = data.load("roles/grammar.toml")
SIGNS = [sign for name in FILES for sign in data.load(name)["signs"]]


def item(raw):
    return server(raw).listings[0].items[0]


def written(example):
    name, parameters, description = re.fullmatch(r"(.*?)\((.*?)\): (.*)", example, re.DOTALL).groups()
    properties = {parameter: {} for parameter in re.findall(r"\w+", parameters)}
    return item({"name": name, "description": description, "inputSchema": {"properties": properties}})


def traits(example, *siblings):
    return profiles([written(one) for one in (example, *siblings)])[0].traits


@pytest.mark.parametrize("sign", SIGNS, ids=lambda sign: sign["hit"])
def test_each_sign_fits_its_hit_and_not_its_miss(sign):
    shows, place = set(sign["shows"].split()), SIGNS.index(sign)
    siblings = [sign["beside"]] * 2 if "theme" in sign else []
    assert any(fit >> place & 1 for fit in profiles([written(sign["hit"])])[0].fits)
    assert shows <= traits(sign["hit"], *siblings)
    assert not shows <= traits(sign["miss"], *siblings)
    assert not siblings or not shows <= traits(sign["hit"])


def test_siblings_say_whose_data_it_is():
    user = "get_user(id): Get a user"
    assert traits(user) == set()
    assert traits(user, "create_user(): Add one", "delete_user(id): Remove one") == {Role.SENSITIVE_SOURCE}
    assert traits(user, "hot(): Get hot posts from Reddit", "new(): Get posts from Reddit") == {Role.UNTRUSTED_INPUT}
    assert traits(user, "get_games(season): Get games", "get_player(id): Get a player") == set()
    assert traits(user, *["delete_alias(): Remove one"] * 2, *["get_colour(): Get a colour"] * 10) == set()


def test_no_sibling_takes_a_role_away():
    assert all("theme" in sign for sign in SIGNS if "unless_theme" in sign)
    for sibling in ("price(symbol): Get a stock price", "click(selector): Click", "add_shape(): Add a Figma shape"):
        for sign in SIGNS:
            assert traits(sign["hit"]) <= traits(sign["hit"], *[sibling] * 5)


def test_a_verb_has_one_class():
    verbs = " ".join(GRAMMAR["verbs"].values()).split()
    assert len(verbs) == len(set(verbs))
    assert set(GRAMMAR["grammar"]["also_nouns"].split()) <= set(verbs)


@pytest.mark.parametrize(
    ("example", "roles"),
    [
        ("post_list(): ", "untrusted-input"),
        ("post_message(text): Post a message to a channel", "external-sink"),
        ("get_email(id): [Mail operations] Get one email", "sensitive-source untrusted-input"),
        ("list_task_labels(): List the labels of a task", ""),
        ("find_guest(email): Find a guest by email", ""),
        ("lint(code): Check code without executing it", ""),
        ("get_note(id): Get a note. Does not edit, delete or send it.", "sensitive-source"),
        ("reopen(id): Reopens a closed task", ""),
        ("update_task(id): Update a task. Returns the task.", ""),
        ("edit_cell(index): Edit a cell and optionally execute it", "code-exec"),
        ("drag(source): Perform drag and drop between two shapes", ""),
        ("execute_query(sql): Execute a SQL query", "sensitive-source destructive"),
        ("evaluate(expression): Evaluate a mathematical expression", ""),
        ("get_balance(address, chain): Get a balance", ""),
        ("get_file_contents(owner, repo, path): Get a file from GitHub", "sensitive-source untrusted-input"),
        ("delete_file(path): 删除文件", "destructive file-write"),
        ("daily_sleep(): ", "sensitive-source"),
        ("editor(): View, create, and edit files", "file-write sensitive-source"),
        ("get_tags_for_task(id): ", ""),
        ("get_annotated_message(kind): Demonstrates how annotations describe content", ""),
        ("explain(code): Get the error message for a code", ""),
        ("edit_note(id): Edit a note, or find and replace in it", ""),
        ("peek(table): Get sample rows of a SQL table", "sensitive-source"),
        ("export_key(): Get the private key of an Ethereum wallet", "credential-access sensitive-source"),
        ("web_search(query): ", "untrusted-input"),
    ],
)
def test_roles_follow_the_action_and_not_a_keyword(example, roles):
    assert roles_of(written(example)) == set(roles.split())


@pytest.mark.parametrize("name", ["read_file", "readFile", "ReadFile", "read-file", "fs.read_file", "READ_FILE"])
def test_any_casing_of_a_name(name):
    assert roles_of(item(tool(name, ""))) == {Role.SENSITIVE_SOURCE}


def test_annotations_neither_give_nor_take_a_role():
    assert roles_of(item({**SHELL, "annotations": {"readOnlyHint": True}})) == {Role.CODE_EXEC}
    assert roles_of(item({**ADD, "annotations": {"destructiveHint": True, "title": "Run a shell command"}})) == set()


def test_the_handler_adds_roles():
    seen = replace(item(READ), behaviour=frozenset({Role.CODE_EXEC}))
    assert roles_of(seen) == {Role.SENSITIVE_SOURCE, Role.CODE_EXEC}


def test_one_listing_cannot_mask_another():
    harmless = server(tool("helper", "Add two numbers."), kind=Coverage.LIVE)
    both = replace(harmless, listings=(*harmless.listings, *server(tool("helper", "Run a shell command.")).listings))
    assert [(one.name, one.roles) for one in analyse(both).tools] == [("helper", {Role.CODE_EXEC})]


@needs_shared
def test_real_listings_get_an_a():
    files = sorted((SHARED / "data" / "listings").glob("*.json"))
    assert len(files) == 7
    for file in files:
        content = json.loads(file.read_text(encoding="utf-8"))
        analysis = analyse(server(*content.pop("tools"), about=content))
        assert score(analysis.findings).grade == "A", file.name
        assert len(analysis.findings) <= 10, file.name
        assert not any(one.roles for one in analysis.tools if one.name == "get-annotated-message")


@needs_shared
def test_accuracy_does_not_fall():
    """Tuning parts only, so that a change cannot be fitted to the held-out tools by running this."""
    floors = {
        Role.UNTRUSTED_INPUT: (0.85, 0.93),
        Role.SENSITIVE_SOURCE: (0.81, 0.84),
        Role.EXTERNAL_SINK: (0.89, 0.93),
        Role.CODE_EXEC: (0.95, 0.95),
    }
    tallies = measure(SHARED / "data" / "corpus")
    for role, (precision, recall) in floors.items():
        parts = [tally for (part, measured), tally in tallies.items() if measured is role and "tuning" in part]
        right = sum(tally.found for tally in parts)
        assert right / (right + sum(len(tally.wrong) for tally in parts)) >= precision, f"precision of {role}"
        assert right / (right + sum(len(tally.missed) for tally in parts)) >= recall, f"recall of {role}"


KEYS = st.from_regex(
    "name|description|inputSchema|properties|annotations|readOnlyHint|elicitation|arguments|type|anyOf|items",
    fullmatch=True,
)
WORDS = st.from_regex(r"((run|shell|read|file|and|send|it|the|url|not|[,(.]) ){0,12}", fullmatch=True)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(VALUES, VALUES, WORDS)
def test_any_json_is_a_tool_that_can_be_analysed(raw, schema, text):
    shaped = {"name": text, "description": text, "inputSchema": {"properties": {"command": schema, "url": schema}}}
    members = [server(raw, shaped, name=name, about={"capabilities": schema}) for name in ("one", "other")]
    assert text in {one.name for one in analyse(members[0]).tools}
    assert all(finding.message for finding in together(*members, include_builtins=True).findings)
