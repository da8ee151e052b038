from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import WorkTree
from tests.support import write

SERVER = {"command": "npx", "args": ["-y", "notes-mcp@1.2.3"]}
CONFIG = {"mcpServers": {"notes": SERVER}}


def found(root, files=None, targets=("",), excluded=lambda path: False, **options):
    return discover(WorkTree(write(root, files or {})), targets, excluded=excluded, **options)


def ids(inventory):
    return [target.id for target in inventory.targets]


def findings(inventory):
    return [*inventory.findings, *(finding for target in inventory.targets for finding in target.findings)]


def rules(inventory):
    return [finding.rule for finding in findings(inventory)]


def statuses(inventory):
    return {record.path: record.status.value for record in inventory.files}


def text_at(inventory, location):
    """The text that a report would underline."""
    document = inventory.documents[location.path]
    span = document.span(location.pointer, location.on_key)
    return document.text.split("\n")[span.line - 1][span.column - 1 : span.end_column - 1]
