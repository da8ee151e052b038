import os
import subprocess

import pytest

from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import Blob, CommitTree, Kind, WorkTree
from mcptrust.text.document import UnreadableError
from mcptrust.text.limits import MAX_FILE_BYTES
from tests.inputs.helpers import CONFIG, ids
from tests.support import commit, git, write

LINKS = {
    "near": "a/b.txt",
    "a/up": "../near",
    "folder": "a",
    "dangling": "nothing",
    "loop": "loop",
    "out": "../outside.txt",
    "round": "../repo/a/b.txt",
    "secrets": ".git/config",
    ".cursor": "a",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("files"), {"outside.txt": "out"}) / "repo"
    write(root, {"a/b.txt": "b\n", "a/mcp.json": CONFIG, "big.json": b" " * (MAX_FILE_BYTES + 1)})
    for name, target in (LINKS | {"absolute": root / "a/b.txt"}).items():
        (root / name).symlink_to(target)
    commit(root)
    return root


def commit_tree(root, checkout, fetched=None):
    def fetch(blob):
        if fetched is not None:
            fetched.append(blob)
        return subprocess.run(["git", "cat-file", "blob", blob], cwd=root, capture_output=True, check=True).stdout

    rows = (line.split() for line in git(root, "ls-tree", "-r", "-l", "HEAD").splitlines())
    blobs = {path: Blob(blob, int(size), mode == "120000") for mode, _, blob, size, path in rows}
    return CommitTree(blobs, fetch, checkout)


@pytest.fixture(params=["work tree", "commit", "commit with checkout"])
def files(request, root):
    if request.param == "work tree":
        return WorkTree(root)
    return commit_tree(root, WorkTree(root) if "checkout" in request.param else None)


def test_links_inside_the_root_are_followed(files):
    assert {files.read(path) for path in ("a/b.txt", "near", "a/up", "folder/b.txt", "./folder/up")} == {b"b\n"}
    assert {files.read(path) for path in ("nothing", "dangling", "a", "folder", "a/b.txt/c", "")} == {None}


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        *((path, "outside") for path in ("out", "round", "absolute", "secrets", "../outside.txt", ".git/config")),
        ("loop", "loops"),
        ("big.json", "larger than"),
    ],
)
def test_what_is_not_read(files, path, cause):
    with pytest.raises(UnreadableError, match=cause):
        files.read(path)


def test_entries_leave_out_git_and_do_not_follow_links(files):
    expected = dict.fromkeys([*LINKS, "absolute"], Kind.LINK)
    assert dict(files.entries()) == expected | dict.fromkeys(["a/b.txt", "a/mcp.json", "big.json"], Kind.FILE)
    assert {path for path, _ in files.entries("a")} == {"a/b.txt", "a/mcp.json", "a/up"}


def test_discovery_finds_the_same_in_each(files):
    inventory = discover(files, [""], excluded=lambda path: False)
    assert (ids(inventory), inventory.findings) == ([".cursor/mcp.json#notes"], ())


def test_nothing_is_fetched_that_the_checkout_holds(root):
    fetched = []
    discover(commit_tree(root, WorkTree(root), fetched), [""], excluded=lambda path: False)
    assert fetched == []


def test_a_changed_file_is_fetched_but_converted_line_ends_are_not(tmp_path):
    commit(tmp_path, {"changed": "old\n", "converted": "a\nb\n", "piped": "text"})
    write(tmp_path, {"changed": "new\n", "converted": "a\r\nb\r\n", "piped": None})
    os.mkfifo(tmp_path / "piped")
    fetched = []
    tree = commit_tree(tmp_path, WorkTree(tmp_path), fetched)
    assert (tree.read("converted"), fetched) == (b"a\nb\n", [])
    assert (tree.read("changed"), tree.read("piped"), len(fetched)) == (b"old\n", b"text", 2)
    with pytest.raises(UnreadableError, match="FIFO"):
        WorkTree(tmp_path).read("piped")
