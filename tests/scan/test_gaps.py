"""Sparse checkouts and submodules: what is not on disk never passes for nothing."""

import pytest

from mcptrust import McptrustError
from mcptrust.inputs.git import commit_tree
from tests.repositories import HONEST, POISONED, config, failing, locked, manifest, npx, pin, scan
from tests.support import commit, git, write


def against_head(root):
    return scan(root, base=commit_tree(root, "HEAD"))


@pytest.fixture
def monorepo(tmp_path):
    commit(tmp_path, {"apps/a/t.json": manifest(HONEST), "apps/b/t.json": manifest(POISONED), "t.json": [HONEST]})
    return tmp_path


@pytest.mark.parametrize(
    ("patterns", "target", "lacks"),
    [
        (["apps/a", ".github"], "", "the whole repository"),
        (["apps/a", ".github"], "apps", "all of apps"),
        (["apps/a", ".github"], "apps/b", "all of apps/b"),
        (["apps/a"], "apps/a", "all of .github, where the policy may be"),
        (["--no-cone", "/*", "!/apps/b/"], "", "the whole repository"),
        (["--no-cone", "/*", "!/*/", "/apps/", "!t.json"], "apps", "all of apps"),
    ],
)
def test_a_sparse_checkout_stops_scanning_and_pinning(monorepo, patterns, target, lacks):
    git(monorepo, "sparse-checkout", "set", *patterns)
    for job in (scan, pin):
        with pytest.raises(McptrustError, match=f"does not hold {lacks}"):
            job(monorepo, paths=(target,))


def test_what_a_sparse_checkout_holds_whole_can_be_scanned(monorepo):
    git(monorepo, "sparse-checkout", "set", "apps/a")
    assert scan(monorepo, paths=("apps/a", "t.json"), policy="default").passed
    assert scan(write(monorepo, {"mcptrust.yml": "minGrade: A"}), paths=("apps/a",)).passed
    git(monorepo, "sparse-checkout", "disable")
    assert failing(scan(monorepo)) == {"minGrade"}


def test_sparseness_belongs_to_one_worktree(monorepo, tmp_path_factory):
    linked = tmp_path_factory.mktemp("linked")
    git(monorepo, "worktree", "add", "-q", linked)
    git(linked, "sparse-checkout", "set", "apps/a")
    assert not scan(monorepo).passed
    with pytest.raises(McptrustError, match="sparse"):
        scan(linked)


def with_submodule(tmp_path, path, files):
    root = tmp_path / "app"
    commit(tmp_path / "lib", files)
    commit(root, {"README.md": "Hello"})
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "lib", path)
    return root


def test_a_submodules_faults_are_new_only_when_they_arrive(tmp_path):
    root = with_submodule(tmp_path, "lib", {"t.json": manifest(POISONED)})
    assert not against_head(root).passed
    commit(root)
    commit(root / "lib", {"README.md": "Hello"})
    report = against_head(root)
    assert (report.passed, report.comparison.changes, report.notices) == (True, (), ())
    git(root, "mv", "lib", "vendor")
    assert against_head(root).passed
    commit(root / "vendor", {"u.json": manifest(POISONED, name="other")})
    assert {one.subject for one in against_head(root).violations if one.fails} == {"vendor/u.json#other"}


def test_a_submodule_that_is_not_checked_out_is_named_and_stays_in_the_lock(tmp_path):
    root = with_submodule(tmp_path, "lib", {".mcp.json": config(notes=npx())})
    pin(root)
    commit(root)
    git(root, "submodule", "deinit", "-q", "-f", "lib")
    report = against_head(root)
    assert (report.passed, report.findings, report.comparison.changes) == (True, (), ())
    assert "were not scanned: lib." in report.notices[0]
    pin(root)
    assert list(locked(root)) == ["lib/.mcp.json#notes"]
    assert scan(write(root, {"mcptrust.yml": "exclude: [lib]"})).notices == ()


def test_a_clients_folder_cannot_hide_in_a_submodule(tmp_path):
    root = with_submodule(tmp_path, ".cursor", {"mcp.json": config(notes=npx())})
    assert scan(root).passed
    git(root, "submodule", "deinit", "-q", "-f", ".cursor")
    assert "incomplete" in failing(against_head(root))


@pytest.mark.parametrize("path", ["../lib", "/", ".", "a\0b", "x" * 5000, "link"], ids=range(6))
def test_odd_submodule_paths_are_ignored(tmp_path, path):
    root = with_submodule(tmp_path, "lib", {"README.md": "Hello"})
    (root / "link").symlink_to("../lib")
    commit(root, {".gitmodules": f'[submodule "odd"]\n\tpath = {path}\n'.encode() + b"\xff\n"})
    report = against_head(root)
    assert (report.passed, report.notices) == (True, ())
