"""Runs an example workflow on the fake GitHub: its conditions, the real action, and its scripts under bash.

Checkout and the artifact actions are imitated. `gh` is a script that logs its arguments, and applies `--jq` to the
answers that a test gives it.
"""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML

from tests.github.harness import REPOSITORY
from tests.support import PROJECT, git, write

GH = """#!/bin/bash
[ "$GH_TOKEN" = write-token ] || exit 4
echo "$*" >> "$(dirname "$0")/calls"
if [ "${*: -2:1}" = --jq ]; then jq -r "${*: -1}" "$(dirname "$0")/$2.json"; fi
"""
_TOKEN = re.compile(r"'[^']*'|[A-Za-z][\w.-]*(?:\(\))?|&&|\|\||!=|!")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "!=": "!=", "cancelled()": "False"}


def evaluate(expression, context):
    def python(token):
        if token[0][0] == "'" or token[0] in _OPERATORS:
            return _OPERATORS.get(token[0], token[0])
        value = context
        for key in token[0].split("."):
            value = (value or {}).get(key)
        return repr("" if value is None else value)

    return eval(f"({_TOKEN.sub(python, expression.removeprefix('${{').removesuffix('}}'))})")


def fill(values, context):
    def text(value):
        return str(value).lower() if isinstance(value, bool) else value

    return {
        key: re.sub(r"\$\{\{.*?\}\}", lambda found: str(text(evaluate(found[0], context))), str(text(value)))
        for key, value in values.items()
    }


def should_run(part, all_well, context):
    condition = part.get("if", "'always'")
    return (all_well or "cancelled()" in condition) and evaluate(condition, context)


@dataclass
class Run:
    """`forge` gets the artifact's file after the upload, as a server that broke out of its job would."""

    repo: object
    trigger: object
    variables: dict = field(default_factory=dict)
    forge: object = None
    open_pulls: tuple = ()
    auto_merge: bool = False
    log: str = ""

    def workflow(self, name):
        """Each job's result. `gh` then holds the commands that changed something."""
        self._folder = Path(tempfile.mkdtemp(dir=self.repo.folder))
        answers = {"list.json": list(self.open_pulls), "view.json": {"autoMergeRequest": self.auto_merge or None}}
        write(self._folder, {"gh": GH, "calls": "", **answers})
        (self._folder / "gh").chmod(0o755)
        event = {"repository": REPOSITORY, **self.trigger.payload}
        context = {"github": {"event": event}, "secrets": {"MCP_PIN_TOKEN": "write-token"}, "needs": {}}
        for key, job in YAML(typ="safe").load(PROJECT / "examples/workflows" / name)["jobs"].items():
            all_well = all(one["result"] == "success" for one in context["needs"].values())
            result = self._job(job, context) if should_run(job, all_well, context) else "skipped"
            context["needs"][key] = {"result": result}
        calls = (self._folder / "calls").read_text().splitlines()
        self.gh = [" ".join(call.split()[1:4]) for call in calls if "--jq" not in call]
        return [one["result"] for one in context["needs"].values()]

    def _job(self, job, context):
        context = context | {"steps": {}, "runner": {"temp": "../runner_temp"}}
        all_well, commit, workspace, downloads = True, None, None, None
        for step in job["steps"]:
            if not should_run(step, all_well, context):
                continue
            uses, given = step.get("uses", ""), fill(step.get("with", {}), context)
            if "checkout" in uses:
                commit = given.get("ref")
            elif "upload-artifact" in uses:
                shutil.copy(workspace / given["path"], self._folder / "mcptrust.lock")
                if self.forge:
                    self.forge(self._folder / "mcptrust.lock")
            elif "download-artifact" in uses:
                downloads = {f"workspace/{given['path']}/mcptrust.lock": (self._folder / "mcptrust.lock").read_bytes()}
            elif uses:
                result = self._action(commit, downloads, given)
                workspace, context["steps"][step.get("id")] = result.workspace, {"outputs": result.outputs}
                all_well &= result.status == 0 or step.get("continue-on-error", False)
            else:
                all_well &= self._script(step["run"], workspace, fill(job.get("env", {}) | step["env"], context))
        return "success" if all_well else "failure"

    def _action(self, commit, downloads, inputs):
        def prepare(job):
            git(job / "workspace", "remote", "add", "origin", self.repo.origin)
            write(job, downloads or {})

        result = self.repo.run(self.trigger, commit, prepare=prepare, variables=self.variables, **inputs)
        self.log += result.log
        return result

    def _script(self, script, workspace, variables):
        # After a container's run, the workspace belongs to the runner's user, who is not the test's.
        trust = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": str(workspace)}
        variables |= trust | {"PATH": f"{self._folder}:{os.environ['PATH']}", "GITHUB_REF_NAME": "main"}
        command = ["bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=workspace, env=variables, capture_output=True, text=True)
        self.log += done.stdout + done.stderr
        return done.returncode == 0
