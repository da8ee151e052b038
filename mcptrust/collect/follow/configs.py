"""The configs that a proxy or gateway is told to serve. Their servers are loaded, wherever the file is."""

from dataclasses import replace
from itertools import pairwise

from mcptrust.collect.follow.repository import Repository, working_folders
from mcptrust.commands.launchers import read_call
from mcptrust.commands.words import Word
from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import FileSource
from mcptrust.inputs.inventory import Inventory
from mcptrust.model.target import Target, Use

_CONFIG_SUFFIXES = (".json", ".jsonc", ".yaml", ".yml", ".toml")


def with_named_configs(files: FileSource, inventory: Inventory) -> Inventory:
    repository = Repository(files, is_home=False)
    targets = {target.id: target for target in inventory.targets}
    records = {record.path: record for record in inventory.files}
    findings, documents = list(inventory.findings), dict(inventory.documents)
    pending = [target for target in inventory.targets if target.use is Use.LOADED]
    done: set[str] = set()
    for proxy in pending:
        ours = _served(repository, proxy)
        for path in sorted((ours | _given_as_config(repository, proxy)) - done):
            found = discover(files, [path], excluded=lambda _: False, must_exist=False)
            # Another program's config is mostly its own settings, and counts only if it starts servers.
            if path not in ours and not any(one.launch for one in found.targets):
                continue
            done.add(path)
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


def _given_as_config(repository: Repository, target: Target) -> set[str]:
    words = target.launch.args if target.launch else ()
    pairs = [*pairwise(words), *(word.split("=", 1) for word in words if "=" in word)]
    named = [value for option, value in pairs if option.startswith("-") and "config" in option.lower()]
    return _find(repository, target, [one for one in named if one.lower().endswith(_CONFIG_SUFFIXES)])


def _served(repository: Repository, target: Target) -> set[str]:
    commands = (command.argv for command in target.all_commands if any("config" in word for word in command.argv))
    # The proxy may itself be started by `python -m` or a package runner.
    calls = (
        read_call([Word(word) for word in argv[start:]]) for argv in commands for start in range(min(len(argv), 6))
    )
    named = [
        word.text for call in calls if call and call.launcher.ecosystem == "prefixed" for word in call.given("settings")
    ]
    return _find(repository, target, named)


def _find(repository: Repository, target: Target, named: list[str]) -> set[str]:
    folders = working_folders(repository, target) if named else ()
    return {path for written in named for path in repository.find(written, folders, target.path)}
