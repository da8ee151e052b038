"""The parts of a repository that its checkout does not show. None may pass for a part with nothing in it."""

import posixpath
from collections.abc import Callable, Iterator

from mcptrust import catalogue
from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules
from mcptrust.inputs.checkout import is_checked_out, is_empty_folder, left_out_by_sparseness, submodules
from mcptrust.inputs.clients import project_of_folder
from mcptrust.inputs.files import FileSource, WorkTree
from mcptrust.model.errors import McptrustError
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location


def refuse_sparse(request: Request, rules: Rules) -> None:
    """Files that are left out would look deleted: unscanned to the gate, and gone to the lock."""
    folders = [path for path in request.paths if not (request.root / path).is_file()]
    if request.paths and not (request.policy or rules.policy_paths):
        folders.append(".github")
    if (folder := left_out_by_sparseness(request.root, folders)) is None:
        return
    what = f"all of {folder}" if folder else "the whole repository"
    why = "where the policy may be" if folder not in request.paths else "so a scan would miss files"
    raise McptrustError(
        f"this sparse checkout does not hold {what}, {why}. "
        "Check that out too, or scan only folders that a cone-mode checkout holds whole"
    )


def absent_submodules(files: FileSource, request: Request, excluded: Callable[[str], bool]) -> tuple[str, ...]:
    """Those of a tree's submodules that the scan would enter, were they checked out."""
    checkout = WorkTree(request.root)
    paths = (path for path in sorted(submodules(files) if request.paths else ()) if request.covers(path))
    return tuple(path for path in paths if is_empty_folder(checkout, path) and not excluded(f"{path}/*"))


def hidden_configs(absent: tuple[str, ...]) -> Iterator[Finding]:
    """Most submodules are other people's code, and a notice is enough. One that is a client's own folder is not."""
    for path in absent:
        if project_of_folder(path) == posixpath.dirname(path):
            message = "A client loads its configs from this submodule, which is not checked out."
            yield catalogue.finding(catalogue.UNREADABLE, message, Location(".gitmodules"), evidence=path)


def absence_notices(absent: tuple[str, ...]) -> tuple[str, ...]:
    if not absent:
        return ()
    how = "Run `git submodule update --init`, give actions/checkout `submodules: true`, or exclude them in the policy"
    return (f"Submodules that are not checked out were not scanned: {', '.join(absent)}. {how}.",)


def unread_on_base(base: FileSource, request: Request) -> Iterator[str]:
    """A notice for each submodule that is checked out, but whose commit on the base could not be had."""
    checkout = WorkTree(request.root)
    for path in sorted(submodules(checkout).keys() & submodules(base).keys()):
        if request.covers(path) and base.kind(path) is None and is_checked_out(checkout, path):
            yield (
                f"The base's commit of the submodule {path} could not be read, so all that it holds counts as new. "
                "Fetch its history to compare the two."
            )
