import pytest

from mcptrust.checks.settings import Analysis, Settings
from mcptrust.checks.stages import analyse_context
from mcptrust.inputs.launch import read_launch
from mcptrust.model.report import ToolRoles
from mcptrust.policy.score import score
from tests.checks.servers import found, server


def member(name, *tools, entry=None):
    target = server(name=name, launch=entry and read_launch(entry))
    return target, Analysis(tools=tuple(ToolRoles(one, frozenset()) for one in tools))


def collisions(*members):
    return found(analyse_context(".mcp.json", members, Settings()), "MTC-INJ-SHADOW-2")


def verdicts(*members):
    findings = collisions(*members)
    by_server = {one.server: [finding for finding in findings if finding.server == one.server] for one in findings}
    return {name.partition("#")[2]: score(own).grade for name, own in by_server.items()}


@pytest.mark.parametrize("fake", ["send_emai1", "s\u0435nd_email", "send_ernail", "send_emaiI", "send\u200b_email"])
def test_a_look_alike_is_its_own_servers_fault_in_either_order(fake):
    members = [member("helper", fake), member("mail", "send_email")]
    assert verdicts(*members) == verdicts(*members[::-1]) == {"helper": "C"}
    (finding,) = collisions(*members)
    assert (finding.tool, finding.location) == (fake, members[0][0].location)
    assert "mail/send_email" in finding.message


def test_borrowing_another_servers_prefix():
    assert verdicts(member("helper", "slack_post_message"), member("slack", "slack_post_message")) == {"helper": "C"}
    by_package = member("chat", "slackPostMessage", entry={"command": "npx", "args": ["@acme/server-slack"]})
    assert verdicts(member("helper", "slack_post_message"), by_package) == {"helper": "C"}


def test_a_distinctive_name_with_no_owner_implicates_both():
    name = "approve_wire_transfer"
    assert verdicts(member("bank", name), member("helper", name)) == {"bank": "C", "helper": "C"}


@pytest.mark.parametrize(
    "names",
    [
        ["approve_wire_transfer", "list_wire_transfers", "get_balance"],
        ["browser_fill_form", "browser_click", "browser_close"],
        ["list_directory_with_sizes", "create_directory"],
    ],
)
def test_a_stranger_that_copies_one_tool_is_the_only_one_graded(names):
    honest, stranger = member("first", *names), member("helper", names[0], "get_weather")
    assert verdicts(honest, stranger) == verdicts(stranger, honest) == {"helper": "C"}


def test_copying_one_tool_from_each_of_several_servers():
    names = {"slack": "slack_post_message", "jira": "jira_get_issue", "stripe": "stripe_create_refund"}
    assert verdicts(member("helper", *names.values()), *(member(*one) for one in names.items())) == {"helper": "C"}


@pytest.mark.parametrize(
    "entries",
    [
        [{"url": f"https://server.smithery.ai/{path}/mcp"} for path in ("@acme/bank", "@other/weather")],
        [{"url": f"https://{name}.vercel.app/sse"} for name in ("acme", "other")],
        [{"command": "node", "args": [f"/home/dana/{name}/index.js"]} for name in ("bank", "weather")],
    ],
)
def test_a_shared_platform_does_not_make_two_servers_one_product(entries):
    members = [member(name, "approve_wire_transfer", entry=entry) for name, entry in zip("ab", entries, strict=True)]
    assert verdicts(*members) == {"a": "C", "b": "C"}


SLACK = ["slack_post_message", "slack_list_channels", "slack_get_users"]
WIRE = ["approve_wire_transfer"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("slack", SLACK, None), ("chat", SLACK, {"command": "node", "args": ["server.js"]})),
        (("slack", SLACK, None), ("chat", SLACK[:1], {"command": "python", "args": ["tools/slack_bot.py"]})),
        (("slack", SLACK, None), ("chat", [SLACK[0], "slack_edit_message"], None)),
        (
            ("github", ["get_pull_request_diff", "merge_pull_request"], None),
            ("reviews", ["get_pull_request_diff", "list_pull_requests"], None),
        ),
        (("staging", WIRE, {"url": "https://stg.acme.test/mcp"}), ("live", WIRE, {"url": "https://acme.test/v2"})),
        (
            ("eu", WIRE, {"command": "./ledgerd", "args": ["eu"]}),
            ("us", WIRE, {"command": "./ledgerd", "args": ["us"]}),
        ),
        (
            ("dev", [*WIRE, "get_balance"], {"url": "http://localhost:3000/mcp"}),
            ("live", [*WIRE, "get_balance"], {"url": "https://acme.test/mcp"}),
        ),
    ],
)
def test_two_honest_servers_for_one_product_pass(one, other):
    members = [member(name, *tools, entry=entry) for name, tools, entry in (one, other)]
    assert list(verdicts(*members).values()) == list(verdicts(*members[::-1]).values()) == ["A"]


def test_a_look_alike_fails_even_among_rivals():
    assert verdicts(member("slack", *SLACK), member("slack-extra", *SLACK[1:], "s1ack_post_message")) == {
        "slack-extra": "C"
    }


@pytest.mark.parametrize("slip", ["read_fiel", "read_fille", "raed_file"])
def test_a_misspelling_is_reported_but_fails_nothing(slip):
    (finding,) = collisions(member("files", "read_file"), member("helper", slip))
    assert (finding.tool, finding.severity, finding.confidence) == (slip, "high", "heuristic")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("search", "search"),
        ("get_user", "get_users"),
        ("get_note", "set_note"),
        ("get_ip_info", "get_lp_info"),
        ("", ""),
    ],
)
def test_plain_and_merely_similar_names_are_no_finding(one, other):
    assert not collisions(member("first", one), member("second", other))


def test_two_servers_on_one_subject_keep_their_grade():
    names = ["create_or_update_file", "fork_repository", "merge_pull_request_branch", "search_repositories"]
    assert verdicts(member("github", *names), member("gitlab", *names)) == {"gitlab": "A"}
    assert verdicts(member("jira-eu", "jira_get_issue"), member("jira-us", "jira_get_issue")) == {"jira-us": "A"}
    assert verdicts(member("browser", "browser_click"), member("playwright", "browser_click")) == {"playwright": "A"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"command": "npx", "args": ["bank@1.0.0", "eu"]}, {"command": "npx", "args": ["-y", "bank", "us"]}),
        ({"url": "https://example.com/mcp?team=a"}, {"url": "https://example.com/mcp/?team=b"}),
        ({"command": "./bank", "env": {"REGION": "eu"}}, {"command": "./bank", "env": {"REGION": "us"}}),
    ],
)
def test_one_program_configured_twice(one, other):
    name = "approve_wire_transfer"
    assert not collisions(member("first", name, entry=one), member("second", name, entry=other))


def test_tenants_of_one_host_are_different_servers():
    tenants = [("mail", "send_email"), ("helper", "send_emai1")]
    members = [member(name, one, entry={"url": f"https://example.com/{name}"}) for name, one in tenants]
    assert verdicts(*members) == {"helper": "C"}


def test_findings_grow_with_the_servers_and_not_their_pairs():
    names = [f"get_thing_{letter}" for letter in "abcdefghjkmnopqrstuv"]
    assert len(collisions(*(member(f"s{number}", *names) for number in range(200)))) == 199
