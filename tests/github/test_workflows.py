"""action.yml, our workflows, and every workflow that we offer to users, under other people's linters."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ruamel.yaml import YAML

from mcptrust.github.inputs import ALIASES, Inputs, read_inputs
from tests import validators
from tests.github.harness import manifest
from tests.support import PROJECT, commit, git

OURS = re.compile(r"uses: OWNER/mcptrust@\S+")


def offered():
    files = [*PROJECT.glob("examples/workflows/*.y*ml"), PROJECT / "mcptrust/data/templates/workflow.yml"]
    found = {f"example-{file.stem}": file.read_text(encoding="utf-8") for file in files}
    for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")):
        blocks = re.findall(r"^```yaml\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
        found |= {f"{page.stem}-{n}": block for n, block in enumerate(blocks) if re.search(r"^jobs:", block, re.M)}
    return found


@pytest.fixture(scope="module")
def workflows(tmp_path_factory):
    """One repository with them all. The action is named as a local one, so that its inputs and outputs are checked."""
    local = "uses: ./ # zizmor: ignore[self-repository]"
    files = {f".github/workflows/{name}.yml": OURS.sub(local, text) for name, text in offered().items()}
    assert len(files) >= 5
    own = [PROJECT / "action.yml", PROJECT / "Dockerfile", *PROJECT.glob(".github/workflows/*")]
    root = tmp_path_factory.mktemp("workflows")
    commit(root, files | {file.relative_to(PROJECT).as_posix(): file.read_bytes() for file in own})
    return root


def accept(root, program, *args):
    found = shutil.which(program, path=Path(sys.executable).parent) or program
    done = subprocess.run([found, *args], cwd=root, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


def test_actionlint_accepts_them(workflows):
    accept(workflows, validators.actionlint())


def test_zizmor_accepts_them(workflows):
    accept(workflows, "zizmor", "--offline", "--strict-collection", ".")


def test_their_schemas_accept_them(workflows):
    accept(workflows, "check-jsonschema", "--builtin-schema=vendor.github-actions", "action.yml")
    files = workflows.glob(".github/workflows/*")
    accept(workflows, "check-jsonschema", "--builtin-schema=vendor.github-workflows", *files)


def test_a_review_cannot_cancel_the_check_of_a_push():
    workflows = [YAML(typ="safe").load(text) for text in offered().values()]
    groups = [one.get("concurrency", {}).get("group") for one in workflows if "pull_request_review" in one["on"]]
    assert len(groups) >= 2
    assert [group for group in groups if group and "github.event_name" not in group] == []


def test_no_offered_workflow_checks_a_fork_out_with_a_write_token():
    """actions/checkout refuses that without its unsafe input, which the manual must then name."""
    triggers = {trigger for text in offered().values() for trigger in YAML(typ="safe").load(text)["on"]}
    assert triggers.isdisjoint({"pull_request_target", "workflow_run"})
    assert "allow-unsafe-pr-checkout: true" in (PROJECT / "docs/github-action.md").read_text(encoding="utf-8")


def test_the_manifest_the_code_and_the_manual_agree():
    inputs = manifest()["inputs"]
    assert inputs.keys() == {field.alias for field in Inputs.model_fields.values()} | {"sarif-file", *ALIASES}
    defaults = {name: one["default"] for name, one in inputs.items() if "default" in one and name != "github-token"}
    assert read_inputs(defaults) == read_inputs({})
    manual = (PROJECT / "docs/github-action.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", manual, re.MULTILINE))
    assert {*inputs, *manifest()["outputs"]} <= set(re.findall(r"`([\w-]+)`", first_cells))
    assert len(manifest()["description"]) < 125


def test_the_images_pins_satisfy_the_project():
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", (PROJECT / "requirements/image.txt").read_text(), re.MULTILINE))
    needed = map(Requirement, tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"])
    ranges = {canonicalize_name(one.name): one.specifier for one in needed}
    assert {name for name in pins.keys() & ranges.keys() if pins[name] not in ranges[name]} == set()
    assert "pygithub" in pins.keys() & ranges.keys()


@pytest.mark.skipif(sys.platform != "linux", reason="the step is written for a Linux runner")
def test_a_release_moves_the_tags_and_leaves_main_building(tmp_path):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    commit(origin, {"action.yml": (PROJECT / "action.yml").read_bytes()})
    for tag in ("v1", "v1.2.3"):
        git(origin, "tag", tag)
    git(tmp_path, "clone", "-q", "--branch=v1.2.3", origin, clone)
    step = YAML(typ="safe").load(PROJECT / ".github/workflows/release.yml")["jobs"]["release"]["steps"][-1]["run"]

    def release(image):
        variables = os.environ | {"GITHUB_REF_NAME": "v1.2.3", "IMAGE": image}
        return subprocess.run(["bash", "-e", "-c", step], cwd=clone, env=variables, capture_output=True).returncode

    def image_at(ref):
        return YAML(typ="safe").load(git(origin, "show", f"{ref}:action.yml"))["runs"]["image"]

    pinned = f"registry.example/acme/mcptrust@sha256:{'0' * 64}"
    assert (release("registry.example/acme/mcptrust@null"), release(pinned)) == (1, 0)
    assert [image_at(ref) for ref in ("v1", "v1.2.3", "main")] == [f"docker://{pinned}"] * 2 + ["Dockerfile"]


@pytest.mark.skipif(sys.platform != "linux", reason="the step is written for a Linux runner")
@pytest.mark.parametrize(("registry", "status"), [("", 1), ("registry.example", 0)])
def test_a_release_stops_first_thing_without_its_registry(registry, status):
    workflow = YAML(typ="safe").load(PROJECT / ".github/workflows/release.yml")
    assert workflow["env"] == {"REGISTRY": "${{ vars.IMAGE_REGISTRY }}"}
    command = ["bash", "-e", "-c", workflow["jobs"]["build"]["steps"][0]["run"]]
    done = subprocess.run(command, env=os.environ | {"REGISTRY": registry}, capture_output=True, text=True)
    assert (done.returncode, "IMAGE_REGISTRY" in done.stdout) == (status, bool(status))
