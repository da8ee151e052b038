"""The configs that a proxy is told to serve. Their servers are loaded, wherever the file is."""

from dataclasses import replace

from mcptrust.collect.follow.repository import Repository, working_folders
from mcptrust.commands.launchers import read_call
from mcptrust.commands.words import Word
from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import FileSource
from mcptrust.inputs.inventory import Inventory
from mcptrust.model.target import Target, Use


def with_named_configs(files: FileSource, inventory: Inventory) -> Inventory:
    repository = Repository(files, is_home=False)
    targets = {target.id: target for target in inventory.targets}
    records = {record.path: record for record in inventory.files}
    findings, documents = list(inventory.findings), dict(inventory.documents)
    pending = [target for target in inventory.targets if target.use is Use.LOADED]
    done: set[str] = set()
    for proxy in pending:
        for path in sorted(_served(repository, proxy) - done):
            done.add(path)
            found = discover(files, [path], excluded=lambda _: False, must_exist=False)
            served = [replace(targets.get(one.id, one), use=Use.LOADED) for one in found.targets]
            pending += served
            targets |= {one.id: one for one in served}
            records |= {record.path: record for record in found.files}
            documents |= found.documents
            findings += found.findings
    if not done:
        return inventory
    return replace(
        inventory,
        targets=tuple(targets[key] for key in sorted(targets)),
        findings=tuple(dict.fromkeys(findings)),
        files=tuple(records[path] for path in sorted(records)),
        documents=documents,
    )


def _served(repository: Repository, target: Target) -> set[str]:
    commands = (command.argv for command in target.all_commands if any("config" in word for word in command.argv))
    # The proxy may itself be started by `python -m` or a package runner.
    calls = (
        read_call([Word(word) for word in argv[start:]]) for argv in commands for start in range(min(len(argv), 6))
    )
    named = [
        word.text for call in calls if call and call.launcher.ecosystem == "prefixed" for word in call.given("settings")
    ]
    folders = working_folders(repository, target) if named else ()
    return {path for written in named for path in repository.find(written, folders, target.path)}
