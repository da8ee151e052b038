"""Following what a target's commands name, to the repository's files that decide what runs.

A named file is part of its target even where the policy excludes it, and one that cannot be read is a gap.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from mcptrust import catalogue
from mcptrust.collect.follow.imports import imported
from mcptrust.collect.follow.references import Place, References
from mcptrust.collect.follow.repository import Excerpt, Missing, Named, Reference, Repository, working_folders
from mcptrust.commands import read_command, read_variables
from mcptrust.commands.parts import is_notable_variable, parts_of
from mcptrust.commands.trace import PARSED, language_of, trace_script, trace_words
from mcptrust.commands.trace.machine import SHELLS
from mcptrust.inputs.files import FileSource
from mcptrust.model.finding import Finding, Rule
from mcptrust.model.location import Location, Span, strings
from mcptrust.model.target import Command, FileRole, Launch, Target, TargetFile, Use
from mcptrust.source.entries import launched
from mcptrust.text.escape import as_text

STOPPED_SHORT = catalogue.rule("MTC-META-006")
NOT_FOLLOWED = catalogue.rule("MTC-META-007")

_SHOWN = 3
_VARIABLE_LINE = re.compile(r"""[ \t]*(?:export[ \t]+)?([\w.:@/-]+)[ \t]*=[ \t]*["']?(.*?)["']?[ \t]*""")


@dataclass(frozen=True, slots=True)
class _Read:
    """What one file gives, whichever target names it."""

    file: TargetFile
    commands: Sequence[Command] = ()
    references: Sequence[Reference] = ()
    shortfall: str | None = None


def follow(targets: Iterable[Target], files: FileSource, *, is_home: bool = False) -> tuple[Target, ...]:
    """The targets with the files that they name, those files' commands, and the gaps."""
    follower = _Follower(Repository(files, is_home))
    return tuple(map(follower.target, targets))


class _Follower:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._references = References(repository)
        self._read = cache(self._read_file)

    def target(self, target: Target) -> Target:
        place = Place(target.path, working_folders(self._repository, target), target.is_server)
        files = {file.path: file for file in target.files}
        commands = dict.fromkeys(target.commands)
        missing: dict[str, str] = {}
        partial: dict[str, str] = {}
        seen: set[Reference] = set()
        # What runs by itself comes first, so that a file which is named both ways counts as that.
        for automatic in (True, False):
            pending = list(self._starts(target, place, automatic))
            for reference in pending:
                if reference in seen:
                    continue
                seen.add(reference)
                if isinstance(reference, Missing):
                    is_own = reference.path in files or self._repository.has_file(reference.path)
                    missing |= {reference.path: reference.reason} if automatic or is_own else {}
                    continue
                read = self._read(reference, place.folders, place.is_launch, automatic)
                if automatic or read.file.role is not FileRole.PACKAGE_SETTINGS:
                    files[reference.path] = _merged(files.get(reference.path), read.file)
                    commands |= dict.fromkeys(read.commands)
                    partial |= {reference.path: read.shortfall} if read.shortfall else {}
                    pending += read.references
        gaps = (*_gap(NOT_FOLLOWED, missing, target), *_gap(STOPPED_SHORT, partial, target))
        return replace(
            target, files=tuple(files.values()), commands=tuple(commands), findings=(*target.findings, *gaps)
        )

    def _starts(self, target: Target, place: Place, automatic: bool) -> Iterator[Reference]:
        for command in target.all_commands:
            if command.automatic == automatic:
                yield from self._of_command(command, place)
        for file in target.files:
            if file.role is FileRole.SCRIPT and file.automatic == automatic:
                yield self._references.script(file.path, file.language, replace(place, is_launch=False))
        if automatic and target.launch:
            yield from self._of_launch(target, target.launch, place)

    def _of_command(self, command: Command, place: Place) -> Iterator[Reference]:
        if not command.nested or command.argv[0] == "env":
            yield from self._references.of_trace(trace_words(command.argv), place)

    def _of_launch(self, target: Target, launch: Launch, place: Place) -> Iterator[Reference]:
        for name, value in launch.env.items():
            yield from self._references.of_variable(name, value, place)
        for pointer, text, is_key in strings(dict(launch.settings)):
            if not is_key and str(pointer[0]).lower() in ("envfile", "env_file"):
                yield from self._references.env_file(text, place)
        if (path := launched(target, self._repository.tree)) and self._repository.has_file(path):
            yield self._references.script(path, None, place)
        yield from self._inputs(target, launch)

    def _inputs(self, target: Target, launch: Launch) -> Iterator[Excerpt]:
        """VS Code fills in `${input:ID}` from a list in the same file."""
        wanted = set(re.findall(r"\$\{input:([^{}]+)\}", as_text(launch.entry)))
        document = self._repository.document(target.path) if wanted else None
        holder = document.value if document else None
        for step in target.location.pointer[:-2]:
            holder = holder.get(step) if isinstance(holder, dict) else None
        inputs = holder.get("inputs") if isinstance(holder, dict) else None
        for index, one in enumerate(inputs) if isinstance(inputs, list) else ():
            if not isinstance(one, dict) or as_text(one.get("id")) not in wanted:
                continue
            lines = [f"{one['id']}.{key} = {as_text(one[key])}" for key in ("options", "command", "args") if key in one]
            commands: tuple[Command, ...] = ()
            if isinstance(default := one.get("default"), str) and default and not one.get("password"):
                lines.append(f"{one['id']} = {default}")
                reference = f"${{input:{one['id']}}}"
                at = Location(target.path, (*target.location.pointer[:-2], "inputs", index, "default"))
                argv = (launch.command or "", *launch.args)
                if any(reference in word for word in argv):
                    commands = read_command([word.replace(reference, default) for word in argv], at)
                for name in (name for name, value in launch.env.items() if reference in value):
                    commands += read_command(["env", f"{name}={launch.env[name].replace(reference, default)}"], at)
            if lines:
                yield Excerpt(target.path, FileRole.ENV, "\n".join(lines), commands)

    def _read_file(self, named: Named | Excerpt, folders: tuple[str, ...], is_launch: bool, automatic: bool) -> _Read:
        folder = posixpath.dirname(named.path)
        if isinstance(named, Excerpt):
            place = Place(named.path, tuple(dict.fromkeys([folder, *folders])), is_launch)
            commands = [replace(command, automatic=automatic) for command in named.commands]
            references = [one for command in commands for one in self._of_command(command, place)]
            return _Read(TargetFile(named.path, named.role, named.text, automatic), commands, references)
        text = self._repository.text(named.path)
        if isinstance(text, Missing):
            return _Read(TargetFile(named.path, named.role, None, automatic), references=[text])
        if named.role is FileRole.ENV:
            return self._read_file(_variables(named.path, text), folders, is_launch, automatic)
        # Without an extension or a first line that says otherwise, a file that is run is read by the shell.
        language = named.language or language_of(named.path, text) or (None if "." in named.path[-5:] else "posix")
        file = TargetFile(named.path, named.role, text, automatic, language)
        if language is None:
            return _Read(file)
        place = Place(named.path, tuple(dict.fromkeys([*folders, folder])), is_launch)
        trace = trace_script(text, language)
        references = list(self._references.of_trace(trace, place))
        found = imported(self._repository, text, language, folder, named.roots)
        references += [Named(path, named.role, None, named.roots) for path in dict.fromkeys(found)]
        if named.role is FileRole.SOURCE:
            # A server's code starts many programs for its tools, and few of them are the repository's.
            references = [one for one in references if not isinstance(one, Missing)]
            references += self._references.dependencies(language, (folder,)) if folder in named.roots[:1] else []
        commands = list(parts_of(trace, Location(named.path, span=Span()), automatic, is_file=True))
        is_parsed = language in (*PARSED, *SHELLS)
        shortfall = "was understood only in part" if trace.is_partial else None
        return _Read(file, commands, references, shortfall if is_parsed else "was only searched line by line")


def _variables(path: str, text: str) -> Excerpt:
    commands: list[Command] = []
    for number, line in enumerate(text.split("\n"), 1):
        if (setting := _VARIABLE_LINE.fullmatch(line[:4000])) and is_notable_variable(setting[1]):
            commands += read_variables({setting[1]: setting[2]}, Location(path, span=Span(number)))
    return Excerpt(path, FileRole.ENV, text, tuple(commands))


def _merged(earlier: TargetFile | None, later: TargetFile) -> TargetFile:
    """One file can be named several times, and for several of its parts."""
    if earlier is None or earlier.text is None:
        return later
    role = later.role if earlier.role is FileRole.SOURCE else earlier.role
    if later.text is None or later.text == earlier.text or earlier.role is FileRole.TEXT or earlier.language:
        language = earlier.language or (later.language if later.text == earlier.text else None)
        return replace(earlier, role=role, language=language, automatic=earlier.automatic or later.automatic)
    return later if later.language else replace(earlier, text=f"{earlier.text}\n{later.text}")


def _gap(rule: Rule, reasons: dict[str, str], target: Target) -> Iterator[Finding]:
    """Said once for each target. An example's paths are made up."""
    if reasons and target.use is not Use.EXAMPLE:
        paths = sorted(reasons)
        more = f"; and {len(paths) - _SHOWN} more" if len(paths) > _SHOWN else ""
        message = f"Not checked in full: {'; '.join(f'{path} {reasons[path]}' for path in paths[:_SHOWN])}{more}."
        yield catalogue.finding(rule, message, target.location, basis="\n".join(paths))
