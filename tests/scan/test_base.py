"""A change is judged by its base's rules."""

import pytest

from mcptrust import McptrustError, render
from mcptrust.inputs.git import commit_tree
from mcptrust.lock.store import serialise
from mcptrust.model.report import Approval
from mcptrust.policy.load import preset
from tests.repositories import (
    FETCH,
    HONEST,
    POISONED,
    READ,
    SEND,
    config,
    failing,
    lock_tools,
    locked,
    manifest,
    npx,
    pin,
    scan,
)
from tests.support import commit, mcptrust, write

WAIVE_ALL = [{"rule": "MTC-*", "reason": "Trust me"}]
LOOSENINGS = [
    {".mtcignore": WAIVE_ALL},
    {"mcptrust.yml": "extends: advisory"},
    {"mcptrust.yml": "exclude: [tools.json]"},
    {"mcptrust.yml": "disabledRules: [MTC-*]"},
    {".github/mcptrust.yml": "approval: author\nsuppress: [{rule: MTC-*, reason: Trust me}]"},
]


def reviewed():
    return Approval(reviewers=("reviewer",))


def by_maintainer():
    return Approval(trusted_author=True)


def against_head(root, **request):
    return scan(root, base=commit_tree(root, "HEAD"), **request)


@pytest.fixture
def root(tmp_path):
    write(tmp_path, {".mcp.json": config(notes=npx()), "tools.json": manifest(HONEST)})
    lock_tools(tmp_path, ".mcp.json#notes", READ)
    commit(tmp_path)
    return tmp_path


@pytest.mark.parametrize("loosening", LOOSENINGS)
def test_a_change_cannot_loosen_its_own_gate_until_approved(root, loosening):
    pin(write(root, {"tools.json": manifest(POISONED)}))
    write(root, loosening)
    assert scan(root).passed
    report = against_head(root, approval=by_maintainer)
    assert failing(report) == {"minGrade"}
    assert {edit.applied for edit in report.comparison.rule_edits} == {False}
    approved = against_head(root, approval=reviewed)
    assert approved.passed
    assert {edit.applied for edit in approved.comparison.rule_edits} == {True}
    assert against_head(root, rules_from_head=True).passed


@pytest.mark.parametrize("name", ["ci/policy.yml", "./ci/../ci/policy.yml", "{root}/ci/policy.yml"])
def test_a_named_policy_is_the_bases_too(root, name):
    write(root, {"tools.json": manifest(POISONED), "ci/policy.yml": "extends: advisory"})
    assert not against_head(root, policy=name.format(root=root)).passed


def test_an_extended_file_is_the_bases_too(root):
    commit(root, {"mcptrust.yml": "extends: ci/all.yml", "ci/all.yml": "minGrade: B"})
    assert not against_head(write(root, {"tools.json": manifest(POISONED), "ci/all.yml": "extends: advisory"})).passed


def test_a_sole_maintainers_waivers_count_but_not_their_policy(root):
    commit(root, {"mcptrust.yml": "approval: author"})
    pin(write(root, {"tools.json": manifest(POISONED), ".mtcignore": WAIVE_ALL}))
    assert against_head(root, approval=by_maintainer).passed
    assert not against_head(root).passed
    write(root, {".mtcignore": None, "mcptrust.yml": "extends: advisory"})
    assert not against_head(root, approval=by_maintainer).passed


def test_deleting_the_lock_or_a_listing_fails(root):
    lock_tools(root, ".mcp.json#notes")
    assert failing(against_head(root)) == {"listingRemoved"}
    pin(write(root, {".mcp.json": config(renamed=npx("@acme/notes-server@1.0.1"))}))
    assert failing(against_head(root)) == {"listingRemoved"}
    assert failing(against_head(write(root, {"mcptrust.lock": None}), approval=reviewed)) == {"lockRemoved"}
    assert against_head(root, policy="advisory").passed


def test_a_decoy_under_the_old_name_does_not_hide_a_dropped_listing(root):
    pin(write(root, {".mcp.json": config(notes=npx("decoy@1.0.0"), renamed=npx())}))
    assert against_head(root).passed
    lock_tools(root, ".mcp.json#renamed")
    assert failing(against_head(root)) == {"listingRemoved"}


def test_another_lock_file_cannot_stand_in_for_the_deleted_one(root):
    write(root, {"mcptrust.lock": None})
    pin(root, lockfile="other.lock")
    assert "listingRemoved" in failing(against_head(root, lockfile="other.lock"))


def test_removing_a_server_passes(root):
    pin(write(root, {".mcp.json": None}))
    report = against_head(root)
    assert report.passed
    assert {(one.part, one.kind) for one in report.comparison.changes} == {("server", "removed"), ("lock", "removed")}


def test_an_honest_bump_passes_and_shows_what_it_approves(root):
    write(root, {".mcp.json": config(notes=npx("@acme/notes-server@1.1.0"))})
    assert "drift" in failing(against_head(root))
    pin(root)
    assert against_head(root).passed
    lock_tools(root, ".mcp.json#notes", READ, FETCH, SEND)
    report = against_head(root)
    assert report.passed
    assert sorted((one.part, one.name or one.field or "") for one in report.comparison.changes) == [
        ("launch", "args.1"),
        ("package", "version"),
        ("roles", ""),
        ("tool", "fetch_url"),
        ("tool", "send_email"),
    ]
    assert ("MTC-FLOW-002", "new") in {(flow.rule, flow.status) for flow in report.flows}


@pytest.fixture
def messy(tmp_path):
    dangerous = {"command": "docker", "args": ["run", "--privileged", "acme/x"]}
    commit(tmp_path, {"tools.json": [POISONED], ".mcp.json": config(x=dangerous), "old/.mcp.json": "{"})
    return tmp_path


def test_old_faults_pass_unless_the_scope_is_all(messy):
    report = against_head(write(messy, {"README.md": "Hello"}))
    assert report.passed
    assert {one.status for one in report.findings + report.violations} == {"existing"}
    assert report.comparison.changes == ()
    assert not against_head(messy, scope_all=True).passed


@pytest.mark.parametrize("path", ["tools.json", ".mcp.json", "old/.mcp.json"])
def test_a_moved_fault_is_old_and_a_copied_one_is_new(messy, path):
    moved = "moved/" + path.replace("tools", "list")
    assert not against_head(write(messy, {moved: (messy / path).read_bytes()})).passed
    assert against_head(write(messy, {path: None})).passed


def test_a_new_threat_on_a_failing_server_is_new(messy):
    assert against_head(write(messy, {"tools.json": [POISONED, SEND]})).passed
    assert not against_head(write(messy, {"tools.json": [POISONED, {**POISONED, "name": "sum"}]})).passed


def test_editing_an_unreadable_file_is_new(messy):
    assert "incomplete" in failing(against_head(write(messy, {"old/.mcp.json": '{"mcpServers": {'})))


def test_a_fixed_threat_is_counted(messy):
    assert against_head(write(messy, {"old/.mcp.json": None})).comparison.fixed == 1


@pytest.mark.parametrize("approval", [Approval, reviewed])
def test_a_change_may_not_leave_a_passing_branch_failing(root, approval):
    assert failing(against_head(write(root, {"mcptrust.yml": "denyServers: ['npm:*']"}), approval=approval)) == {
        "denyServers"
    }


def test_only_a_pure_repair_passes_broken_base_rules(root):
    commit(root, {"mcptrust.yml": "minGrad: B"})
    with pytest.raises(McptrustError, match="minGrad"):
        against_head(root)
    assert against_head(write(root, {"mcptrust.yml": "exclude: [tools.json]"})).passed
    assert "baseRules" in failing(against_head(write(root, {"tools.json": manifest(HONEST, READ)}), approval=reviewed))


def test_a_change_can_repair_the_bases_lock(root):
    good = (root / "mcptrust.lock").read_bytes()
    commit(root, {"mcptrust.lock": "{"})
    assert against_head(write(root, {"mcptrust.lock": good})).passed
    assert "lockRemoved" in failing(against_head(write(root, {"mcptrust.lock": None})))


@pytest.mark.parametrize(
    ("condition", "servers", "needed"),
    [
        ("new-server", {"notes": npx(), "more": npx("more@1.0.0")}, True),
        ("new-server", {"notes": npx(env={"A": "1"})}, False),
        ("launch-change", {"notes": npx(env={"A": "1"})}, True),
        ("launch-change", {"notes": npx(), "more": npx("more@1.0.0")}, False),
        ("lock-change", {"notes": npx(), "more": npx("more@1.0.0")}, True),
        ("lock-change", {"notes": npx()}, False),
    ],
)
def test_require_approval(root, condition, servers, needed):
    commit(root, {"mcptrust.yml": f"requireApproval: [{condition}]"})
    pin(write(root, {".mcp.json": config(**servers)}))
    assert failing(against_head(root)) == ({"requireApproval"} if needed else set())
    assert against_head(root, approval=reviewed).passed


def test_the_code_host_is_not_asked_without_need(root):
    assert against_head(root, approval=lambda: pytest.fail("asked")).passed


@pytest.mark.parametrize("loosening", LOOSENINGS)
def test_nothing_in_a_repository_lowers_the_organisations_policy(root, loosening):
    pin(write(root, {"tools.json": manifest(POISONED)}))
    write(root, loosening)
    floor = preset("default")
    for report in (scan(root, org_policy=floor), against_head(root, org_policy=floor, approval=reviewed)):
        assert {(one.policy, one.organisation) for one in report.violations} == {("minGrade", True)}
        assert (report.passed, report.findings[0].is_threat, report.findings[0].location.line > 1) == (
            False,
            True,
            True,
        )
    commit(root)
    assert against_head(root, org_policy=floor).passed


def test_the_command_reads_the_base_from_git(root):
    write(root, {"tools.json": manifest(POISONED), ".mtcignore": WAIVE_ALL})
    done = mcptrust(root, "scan", "--base", "main")
    assert done.returncode == 1
    assert "counts once merged or approved" in done.stdout
    for ref in ("nowhere", "--output=x", ""):
        done = mcptrust(root, "scan", f"--base={ref}")
        assert (done.returncode, done.stdout, "cannot read the base" in done.stderr) == (2, "", True)


@pytest.mark.parametrize("switch", ["entry", "settings"])
def test_enabling_a_failing_server_is_new(tmp_path, switch):
    def state(off):
        if switch == "entry":
            return {".roo/mcp.json": config(notes=npx(disabled=off))}
        return {".mcp.json": config(notes=npx()), ".claude/settings.json": {"disabledMcpjsonServers": ["notes"] * off}}

    lock_tools(write(tmp_path, state(True)), f"{next(iter(state(True)))}#notes", POISONED)
    commit(tmp_path)
    pin(write(tmp_path, state(False)))
    report = against_head(tmp_path)
    assert (failing(report), report.comparison.fixed) == ({"minGrade"}, 0)
    assert [(one.part, one.field) for one in report.comparison.changes] == [("launch", "disabled")]
    commit(tmp_path)
    pin(write(tmp_path, state(True)))
    assert against_head(tmp_path).passed


@pytest.mark.parametrize("key", ["requireTools", "requireLock"])
def test_another_program_does_not_inherit_an_old_violation(tmp_path, key):
    commit(tmp_path, {".mcp.json": config(notes=npx()), "mcptrust.yml": f"{key}: true"})
    assert against_head(write(tmp_path, {".mcp.json": config(notes=npx("@acme/notes-server@1.0.1"))})).passed
    assert failing(against_head(write(tmp_path, {".mcp.json": config(notes=npx("other@1.0.0"))}))) == {key}


def test_emptying_a_listing_is_deleting_it(root):
    entries = locked(root)
    entries[".mcp.json#notes"].listings["live"]["tools"].clear()
    write(root, {"mcptrust.lock": serialise("mcptrust.lock", entries)})
    assert failing(against_head(root)) == {"listingRemoved"}
    commit(root)
    assert against_head(root).passed


def test_a_folders_scan_leaves_out_the_lock_entries_of_other_folders(root):
    pin(write(root, {"app/.mcp.json": config(app=npx("app@1.0.0"))}))
    commit(root, {"mcptrust.yml": "requireApproval: [lock-change]"})
    lock_tools(root, ".mcp.json#notes", READ, SEND)
    assert against_head(root, paths=("app",)).comparison.changes == ()
    lock_tools(root, "app/.mcp.json#app", SEND)
    assert {one.subject for one in against_head(root, paths=("app",)).violations} == {"app/.mcp.json#app"}


def test_a_tied_manifest_is_approved_under_a_policy_without_the_tie(root):
    pin(write(root, {"mcptrust.yml": 'servers: {".mcp.json#notes": {manifest: tools.json}}'}))
    floor = preset("default")
    assert scan(root, org_policy=floor).passed
    assert scan(root, policy="default").passed
    assert against_head(root).passed
    write(root, {"tools.json": manifest(HONEST, SEND)})
    assert {"drift", "unapproved"} <= failing(scan(root, policy="default"))


def test_the_organisations_violations_do_not_advise_a_waiver(root):
    pin(write(root, {"tools.json": manifest(POISONED)}))
    (violation,) = scan(root, policy="advisory", org_policy=preset("default")).violations
    assert violation.fix == "Fix the findings. Only the organisation's policy can make an exception."


def test_the_organisations_advice_works_for_an_excluded_file(root):
    write(root, {"mcptrust.yml": "exclude: [samples]", "samples/t.json": manifest(HONEST)})
    (violation,) = scan(root, org_policy=preset("default")).violations
    assert "`mcptrust pin FILE`" in violation.fix
    pin(root, paths=("samples/t.json",))
    pin(root)
    assert scan(root, org_policy=preset("default")).passed


@pytest.mark.parametrize("name", ["mcptrust.yml", ".github/mcptrust.yml", ".mtcignore", "mcptrust.lock"])
def test_a_broken_link_or_a_folder_does_not_switch_a_gate_off(tmp_path, name):
    (tmp_path / ".github").mkdir()
    (tmp_path / name).symlink_to("nowhere")
    with pytest.raises(McptrustError, match=f"{name}: it is a link that leads to no file"):
        scan(tmp_path)
    (tmp_path / name).unlink()
    (tmp_path / name).mkdir()
    with pytest.raises(McptrustError, match=f"{name}: it is a folder"):
        scan(tmp_path)


def test_a_policy_is_found_in_any_letter_case(root):
    assert "denyServers" in failing(scan(write(root, {"MCPTrust.yml": "denyServers: ['npm:*']"})))


def test_the_comment_does_not_list_a_low_grade_that_drift_explains(root):
    text = render(against_head(write(root, {".mcp.json": config(notes=npx("other@1.0.0"))})), "markdown")
    assert ("awaiting approval" in text, "(`drift`)" in text, "(`minGrade`)" in text) == (True, True, False)
