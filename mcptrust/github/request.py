"""From the action's inputs and event to a request for a scan."""

import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from mcptrust.collect.organisation import Organisation, load_organisation
from mcptrust.collect.request import Request
from mcptrust.github import runner
from mcptrust.github.approval import find_approval
from mcptrust.github.children import confined
from mcptrust.github.client import Client
from mcptrust.github.event import PRIVILEGED, Event, Subject
from mcptrust.github.inputs import Inputs, RemoteFile
from mcptrust.github.trees import base_tree, commit_tree, require_whole
from mcptrust.github.workspace import Workspace
from mcptrust.inputs.files import WorkTree
from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Location, Span
from mcptrust.model.options import Access
from mcptrust.model.target import Observation, Target
from mcptrust.policy.load import PRESETS


def without_unsafe_run(inputs: Inputs, event: Event, subject: Subject) -> Inputs:
    """Starting the servers that a stranger's config names would run the stranger's code."""
    if not inputs.run:
        return inputs
    if event.name in PRIVILEGED:
        where = f"on the {event.name} event"
    elif subject.pull and subject.pull.from_fork:
        where = "for a pull request from a fork"
    else:
        return inputs
    runner.notice(f"`run: true` is skipped {where}: no server was started or contacted.")
    return inputs.model_copy(update={"run": False})


def build_request(
    inputs: Inputs, event: Event, subject: Subject, workspace: Workspace, client: Client, scanning: ExitStack
) -> Request:
    """`scanning` must stay open until the scan has ended."""
    checkout = WorkTree(workspace.root)
    access = Access(run=inputs.run, online=inputs.online, env=inputs.env, in_action=True, progress=runner.log)
    request = Request(
        root=workspace.root,
        paths=workspace.paths,
        policy=inputs.policy if (inputs.policy or "").lower() in PRESETS else _file(workspace, inputs.policy),
        ignore_file=_file(workspace, inputs.ignore_file),
        lockfile=_file(workspace, inputs.lockfile),
        min_grade=inputs.min_grade,
        fail_under=inputs.fail_under,
        include_builtins=inputs.include_builtins,
        organisation=_organisation(client, inputs.org_policy, checkout) if inputs.org_policy else None,
        scope_all=inputs.scope == "all",
        rules_from_head=inputs.rules_from == "head",
        probed=tuple(_probe(url, access, checkout, event.workflow) for url in dict.fromkeys(inputs.probe)),
    )
    if subject.base:
        if workspace.checked_out() is None:
            require_whole(client, event.repository, subject.commit, checkout, workspace.paths)
        base = base_tree(client, event.repository, subject.base, checkout)
        request = replace(request, base=base, approval=partial(find_approval, client, event, subject))
    if inputs.run:
        access = replace(access, child_user=scanning.enter_context(confined(workspace.folder, os.environ)))
    return replace(request, access=access)


def _file(workspace: Workspace, value: str | None) -> str | None:
    return value and str(workspace.folder / value)


def _organisation(client: Client, file: RemoteFile, checkout: WorkTree) -> Organisation:
    files = commit_tree(client, file.repository, file.ref, checkout, "the organisation's policy")
    try:
        return load_organisation(files, file.path)
    except McptrustError as error:
        if not error.path:
            raise
        # As a path it would be annotated on this repository's file of that name.
        raise McptrustError(f"the organisation's policy in {file.repository}@{file.ref}: {error}") from None


def _probe(url: str, access: Access, checkout: WorkTree, workflow: str) -> tuple[Target, Observation]:
    """The target is used only where no config has the URL. It stands at the workflow's line that names it."""
    from mcptrust.probe.run import probe_url

    target, observation = probe_url(url, access)
    lines = (checkout.read(workflow) or b"").decode(errors="replace").splitlines() if workflow else []
    number = next((number for word in (url, "probe:") for number, line in enumerate(lines, 1) if word in line), 1)
    return replace(target, location=Location(workflow, span=Span(number))), observation
