"""Hooks, in every client's shape: handlers at any depth below an event's name."""

from collections.abc import Iterator, Mapping

from mcptrust.inputs.agent_files.parts import Parts
from mcptrust.inputs.clients import members, values_at
from mcptrust.inputs.fields import folded
from mcptrust.model.location import Json, Location, dotted
from mcptrust.model.target import GrantKind
from mcptrust.text.document import written_key
from mcptrust.text.escape import as_text

_SHELLS = {
    "command": "posix",
    "bash": "posix",
    "linux": "posix",
    "osx": "posix",
    "powershell": "powershell",
    "windows": "powershell",
    "commandwindows": "powershell",
    "command_windows": "powershell",
}
"""The keys of a handler that hold a command."""


def read_hooks(parts: Parts, value: Json, top: Location) -> None:
    for pointer, hooks in values_at(value, "hooks"):
        read_events(parts, hooks, top.at(*pointer))
    # Kiro's older form has one hook in a file.
    for pointer, action in values_at(value, "then"):
        events = [as_text(event) for _, event in values_at(value, "when/type")]
        _read_handlers(parts, action, top.at(*pointer), ", ".join(events) or "A hook")


def read_events(parts: Parts, hooks: Json, location: Location) -> None:
    for event, handlers in members(hooks):
        _read_handlers(parts, handlers, location.at(event), written_key(event) if isinstance(event, str) else "A hook")


def read_tasks(parts: Parts, value: Json, top: Location) -> None:
    """The VS Code tasks that start when the folder is opened, and those that they depend on."""
    tasks = [found for route in ("tasks/*", "tasks/tasks/*") for found in values_at(value, route)]
    by_label: dict[str, list[int]] = {}
    for index, (_, task) in enumerate(tasks):
        for _, label in values_at(task, "label"):
            by_label.setdefault(as_text(label), []).append(index)
    pending = [index for index, (_, task) in enumerate(tasks) if _runs_on_opening(task)]
    started = set(pending)
    while pending:
        for _, names in values_at(tasks[pending.pop()][1], "dependsOn"):
            for name in names if isinstance(names, list) else [names]:
                needed = set(by_label.pop(as_text(name), ())) - started
                started |= needed
                pending += needed
    for pointer, task in (tasks[index] for index in sorted(started)):
        _read_task(parts, task, top.at(*pointer))


def read_command(parts: Parts, when: str, command: Json, location: Location, shell: str = "posix") -> None:
    """A command line, a list of words, or a map with a `command`."""
    if isinstance(command, dict):
        _read_handlers(parts, command, location, when)
    elif isinstance(command, list) and command:
        parts.run(when, [as_text(word) for word in command], location, shell)
    elif isinstance(command, str) and command.strip():
        parts.run(when, command, location, shell)


def _runs_on_opening(task: Json) -> bool:
    return any(as_text(event).lower() == "folderopen" for _, event in values_at(task, "runOptions/runOn"))


def _read_task(parts: Parts, task: Json, location: Location) -> None:
    when = "When the folder opens"
    for pointer, script in values_at(task, "script"):
        parts.run(when, ["npm", "run", as_text(script)], location.at(*pointer))
    systems = [((), task), *(found for system in ("linux", "osx", "windows") for found in values_at(task, system))]
    for system, variant in systems:
        shell = "powershell" if system == ("windows",) else "posix"
        arguments = values_at(variant, "args/*") or values_at(task, "args/*")
        for pointer, command in values_at(variant, "command"):
            # A shell task joins its words, so that an argument can hold a pipe.
            words = [_task_word(word) for word in (command, *(word for _, word in arguments))]
            line = " ".join(
                [words[0], *(f"'{word}'" if " " in word and "'" not in word else word for word in words[1:])]
            )
            parts.run(when, words if task.get("type") == "process" else line, location.at(*system, *pointer), shell)
        for pointer, variables in values_at(variant, "options/env"):
            read_variables(parts, variables, location.at(*system, *pointer))


def _task_word(word: Json) -> str:
    return as_text(word.get("value", "") if isinstance(word, dict) else word)


def read_variables(parts: Parts, variables: Json, location: Location) -> None:
    if isinstance(variables, dict):
        parts.set_variables({name: as_text(value) for name, value in variables.items()}, location)


def _read_handlers(parts: Parts, node: Json, location: Location, event: str) -> None:
    if isinstance(node, str):
        read_command(parts, event, node, location)
    for when, handler, at in _handlers(node, location, event):
        _read_handler(parts, handler, at, when)


def _handlers(node: Json, location: Location, when: str) -> Iterator[tuple[str, Mapping[str, Json], Location]]:
    if isinstance(node, dict):
        when = as_text(node.get("trigger") or node.get("event") or when)
        if (matcher := node.get("matcher")) and matcher != "*":
            when = f"{when} on {as_text(matcher)}"
        yield when, node, location
    for step, child in members(node):
        if isinstance(node, list) and isinstance(child, str):
            yield when, {"command": child}, location.at(step)
        elif isinstance(step, int) or folded(step) in ("hooks", "action"):
            yield from _handlers(child, location.at(step), when)


def _read_handler(parts: Parts, handler: Mapping[str, Json], location: Location, when: str) -> None:
    arguments = [as_text(word) for _, word in values_at(handler, "args/*")]
    for key, value in handler.items():
        name, at = folded(key), location.at(key)
        if name in _SHELLS and isinstance(value, str | list):
            shell = "powershell" if handler.get("shell") == "powershell" else _SHELLS[name]
            read_command(parts, when, [value, *arguments] if arguments and isinstance(value, str) else value, at, shell)
        elif name == "url" and isinstance(value, str):
            parts.grant(GrantKind.SENDS, when, value, at)
        elif name == "prompt" and isinstance(value, str):
            parts.grant(GrantKind.RUNS, f"{when}, as a prompt", value, at)
            parts.say(value, at, dotted(at.pointer))
        elif name == "tool":
            call = f"{as_text(handler.get('server', ''))}: {as_text(value)} {as_text(handler.get('input', ''))}"
            parts.grant(GrantKind.RUNS, f"{when}, as an MCP tool", call.strip(), at)
        elif name == "env":
            read_variables(parts, value, at)
        elif name in ("headers", "allowedenvvars", "cwd", "working_directory"):
            parts.grant(GrantKind.SETTING, f"{written_key(key)} of the {when} hook", as_text(value), at)
