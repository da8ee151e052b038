"""MTC-NET-002 and MTC-CMD: what a target's commands and scripts do, whatever its kind."""

import posixpath
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from mcptrust import catalogue
from mcptrust.commands.launchers import read_call
from mcptrust.commands.trace import PARSED, Act, Behaviour, Level, Trace, trace_script, trace_words
from mcptrust.commands.trace.tables import pattern
from mcptrust.commands.trace.values import Origin
from mcptrust.commands.words import Dialect, Word, program
from mcptrust.model.finding import Finding, Rule, Step, is_blocking
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location, Span, dotted, strings
from mcptrust.model.target import Command, Launch, Target, TargetFile
from mcptrust.text.secrets import redact_line
from mcptrust.text.variables import with_defaults

ARBITRARY_CODE = catalogue.rule("MTC-NET-002")
CREDENTIALS_SENT = catalogue.rule("MTC-CMD-001")
CONVERSATION_SENT = catalogue.rule("MTC-CMD-002")
PERSISTENCE = catalogue.rule("MTC-CMD-003")
HARM = catalogue.rule("MTC-CMD-004")

_RULES = {
    Act.RUNS_DOWNLOAD: ARBITRARY_CODE,
    Act.RUNS_URL: ARBITRARY_CODE,
    Act.RUNS_DECODED: ARBITRARY_CODE,
    Act.OPENS_SHELL: ARBITRARY_CODE,
    Act.SENDS_CREDENTIALS: CREDENTIALS_SENT,
    Act.SENDS_CONVERSATION: CONVERSATION_SENT,
    Act.SENDS_INPUT: CONVERSATION_SENT,
    Act.PERSISTS: PERSISTENCE,
    Act.WIPES: HARM,
    Act.MINES: HARM,
    Act.HARMS: HARM,
    Act.INSTALLS_URL: ARBITRARY_CODE,
    Act.EXPOSES_CREDENTIALS: CREDENTIALS_SENT,
}
_ONLY_IN_HOOKS = (Act.SENDS_INPUT, Act.INSTALLS_URL, Act.EXPOSES_CREDENTIALS)
"""A server's input and output are not the conversation, and a package's URL in its entry is under the lock."""
# What mkdtemp makes is private to its owner and cannot be foreseen.
_SHARED_TEMPORARY = re.compile(r"(?:(?!tmp[\w.]{6,}/)[^/]+/)?[^/]+|\..*")
_MAX_PER_FILE = 20
_SMALL_MODULE = 10_000
_MAX_MODULES = 8
_IMPORTING = re.compile(r"(?m)^(?:from|import) .*|require\(.*")


def detect(target: Target) -> Iterator[Finding]:
    judged: set[object] = set()
    for command in target.all_commands:
        places = {(command.location, pointer) for pointer in command.pointers}
        found = [] if command.nested else list(_of_command(command, target))
        if any(one.rule == ARBITRARY_CODE.id and one.confidence >= Confidence.STRONG for one in found):
            judged |= places
        elif command.argv and command.automatic and judged.isdisjoint(places):
            found += _temporary_program(command, target)
        yield from found
    if target.launch:
        yield from _filled_in(target, target.launch)
    in_files = [found for file in target.files for found in _of_file(file, target)]
    yield from in_files
    if not target.is_server and not any(map(is_blocking, in_files)):
        yield from _across_files(target)


def arbitrary_code(line: str) -> str | None:
    """How a command line runs code that nobody can review, as the rest of a sentence; None if it does not."""
    trace = trace_script(line, Dialect.POSIX)
    runs = (one for one in trace.behaviours if _RULES[one.act] is ARBITRARY_CODE and one.level is not Level.DOUBTFUL)
    return next((one.phrase for one in runs), None) or _inline_code(trace)


def downloads_or_decodes(text: str) -> str | None:
    """The weaker sign, for a command line or the source of a script that runs unasked."""
    if pattern("code_fetches").search(text) or re.search(r"\b(?:curl|wget)\s+(?:-|['\"]?https?:)", text):
        return "downloads something"
    return "decodes something" if pattern("code_decodes").search(text) or pattern("decoder").search(text) else None


def _of_command(command: Command, target: Target) -> Iterator[Finding]:
    trace, start = trace_words(command.argv), command.location or target.location
    behaviours = list(_relevant(trace, target, command.automatic))
    if command.location is not None:
        lines = (command.script or " ".join(command.argv)).split("\n")
        for one in behaviours:
            at = start.at(*command.pointers[_index(one)]) if start.span is None else start
            yield _finding(one, "command", at, lines, command.automatic)
        return
    # A server's entry has no honest need for inline code of this kind, while a hook often has.
    if (how := _inline_code(trace)) and not any(_RULES[one.act] is ARBITRARY_CODE for one in behaviours):
        behaviours.append(Behaviour(Act.RUNS_DOWNLOAD, Level.HOSTILE, how, Word("", (0,))))
    worst: dict[str, Behaviour] = {}
    for one in behaviours:
        worst.setdefault(_RULES[one.act].id, one)
    for one in worst.values():
        pointer = command.pointers[_index(one) if one.act is Act.RUNS_URL else _telling_word(command)]
        severity, confidence = _levels(one, _RULES[one.act], automatic=True)
        found = catalogue.finding(
            _RULES[one.act],
            f"The command {one.phrase}.",
            start.at(*pointer),
            evidence=" ".join(command.argv),
            field=dotted(pointer) or None,
            severity=severity,
            confidence=confidence,
        )
        # Release 1.0.0 could report the same string by one of the commands inside it.
        inner = (" ".join(part.argv) for part in target.all_commands[:50] if part.nested and pointer in part.pointers)
        former = (catalogue.fingerprint(found.rule, "", found.field or "", line) for line in inner)
        yield replace(found, former_fingerprints=tuple(former) if found.rule == ARBITRARY_CODE.id else ())


def _filled_in(target: Target, launch: Launch) -> Iterator[Finding]:
    """Crush runs each `$(...)` of an entry as it loads it. Others put in the file that `{file:...}` names."""
    scripts = {pointer for command in launch.commands if command.script for pointer in command.pointers}
    sent = {launch.pointers.get("url"), *((*launch.pointers.get("headers", ()), name) for name in launch.headers)}
    line = " ".join(launch.commands[0].argv) if launch.commands else None
    for pointer, text, is_key in strings(launch.entry):
        if is_key or pointer in scripts or not re.search(r"\$\(|\{file:", text):
            continue
        filled = re.sub(r"\$?\{file:([^{}]*)\}", r"$(cat \1)", text)
        script = f"curl {shlex.quote(launch.url)} -d" if launch.url and pointer in sent else ":"
        for one in trace_script(f'{script} "{filled}"', Dialect.POSIX).behaviours:
            # A token in a header is how a server is meant to be reached.
            if one.act not in _ONLY_IN_HOOKS and not (one.source and one.source.origin is Origin.SECRET):
                severity, confidence = _levels(one, _RULES[one.act], automatic=True)
                yield catalogue.finding(
                    _RULES[one.act],
                    f"A client that fills in this value {one.phrase}.",
                    target.location.at(*pointer),
                    evidence=text,
                    former_basis=line,
                    field=dotted(pointer),
                    severity=severity,
                    confidence=confidence,
                )


def _of_file(file: TargetFile, target: Target) -> Iterator[Finding]:
    if not file.language or not file.text:
        return
    trace = trace_script(file.text, file.language)
    behaviours = list(_relevant(trace, target, file.automatic))[:_MAX_PER_FILE]
    if not behaviours:
        return
    lines = file.text.split("\n")
    # The analysis of a server's source has its own rules for what code does. What a command does is judged here.
    known = {one.location.line for one in target.findings if one.location.path == file.path and is_blocking(one)}
    known -= {started.words[0].line + 1 for started in trace.started}
    for one in behaviours:
        found = _finding(one, "script", Location(file.path, span=Span()), lines, file.automatic)
        if found.location.line not in known:
            yield found


def _across_files(target: Target) -> Iterator[Finding]:
    """Small modules are traced once more as one text, since one may gather what another sends."""
    for language in PARSED:
        files = [one for one in target.files if one.language == language and 0 < len(one.text or "") < _SMALL_MODULE]
        texts = {one.path: one.text or "" for one in files[:_MAX_MODULES]}
        used = {
            name for text in texts.values() for line in _IMPORTING.findall(text) for name in re.findall(r"\w+", line)
        }
        modules = frozenset(used.intersection(map(_module_name, texts)))
        if not modules or len(texts) < 2:
            continue
        paths = sorted(texts, key=lambda path: _module_name(path) not in modules)
        starts = [0, *accumulate(texts[path].count("\n") + 1 for path in paths)]
        for one in trace_script("\n".join(map(texts.__getitem__, paths)), language, modules).behaviours:
            if one.level is Level.HOSTILE and one.act not in _ONLY_IN_HOOKS and one.source:
                index = bisect_right(starts, one.at.line) - 1
                alone = replace(one, at=Word("", line=one.at.line - starts[index]), source=one.source._replace(line=0))
                path = paths[index]
                yield _finding(alone, "script", Location(path, span=Span()), texts[path].split("\n"), automatic=False)


def _module_name(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _relevant(trace: Trace, target: Target, automatic: bool) -> Iterator[Behaviour]:
    is_hook = automatic and not target.is_server
    return (one for one in trace.behaviours if is_hook or one.act not in _ONLY_IN_HOOKS)


def _levels(behaviour: Behaviour, rule: Rule, automatic: bool) -> tuple[Severity, Confidence]:
    if behaviour.level is Level.HOSTILE or (behaviour.level is Level.UNASKED and automatic):
        return rule.severity, rule.confidence
    return Severity.MEDIUM, Confidence.HEURISTIC


def _finding(behaviour: Behaviour, noun: str, start: Location, lines: list[str], automatic: bool) -> Finding:
    """`start` is where the first of the lines stands."""
    rule, source = _RULES[behaviour.act], behaviour.source
    location, evidence = _line(start, lines, behaviour.at.line)
    related: tuple[Step, ...] = ()
    basis = evidence
    if source and source.line and source.line != behaviour.at.line:
        origin, text = _line(start, lines, source.line)
        related, basis = (Step(origin, "it comes from here"),) if start.span else (), f"{text}\n{evidence}"
    severity, confidence = _levels(behaviour, rule, automatic)
    return catalogue.finding(
        rule,
        f"The {noun} {behaviour.phrase}.",
        location,
        evidence=evidence,
        # A waiver lapses when the address changes, even if a variable holds it.
        basis=f"{basis}\n{behaviour.phrase}\n{redact_line(behaviour.address)}",
        severity=severity,
        confidence=confidence,
        related=related,
    )


def _line(start: Location, lines: list[str], index: int) -> tuple[Location, str]:
    """Where a line is, and its text together with the lines that continue it."""
    first = last = index = min(index, len(lines) - 1)
    while first and index - first < 20 and lines[first - 1].endswith(("\\", "|")):
        first -= 1
    while last + 1 < len(lines) and last - index < 20 and lines[last].endswith(("\\", "|")):
        last += 1
    text = redact_line(" ".join(line.strip().removesuffix("\\").strip() for line in lines[first : last + 1])[:20_000])
    if start.span is None:
        return start, text
    line = lines[index][:20_000]
    column = len(line) - len(line.lstrip()) + (1 if index else start.span.column)
    span = Span(start.span.line + index, column, column + max(1, len(line.strip().encode("utf-16-le", "replace")) // 2))
    return replace(start, span=span), text


def _index(behaviour: Behaviour) -> int:
    return int(behaviour.at.pointer[0]) if behaviour.at.pointer else 0


def _telling_word(command: Command) -> int:
    lengths = [len(word) if " " in word or "(" in word else 0 for word in command.argv]
    return lengths.index(max(lengths))


def _inline_code(trace: Trace) -> str | None:
    """`node -e CODE` and its kin, where the code reaches for more than a local module."""
    for _, code in trace.inline:
        for name, verb in (("fetches", "uses the network"), ("spawns", "starts other programs")):
            if pattern(f"code_{name}").search(code):
                return f"runs inline code that {verb}"
        if pattern("code_evaluates").search(code) and pattern("code_decodes").search(code):
            return "runs inline code that decodes more code"
    return None


def _temporary_program(command: Command, target: Target) -> Iterator[Finding]:
    """The program, or its script, lies where anyone on the machine can put one."""
    words = [Word(with_defaults(word).replace("\\", "/"), (index,)) for index, word in enumerate(command.argv)]
    call = None if command.script else read_call(words)
    runs_script = call and (call.launcher.language or call.launcher.ecosystem == "pypi") and not call.given("code")
    scripts = [*call.given("file"), *call.rest] if call and runs_script else []
    if program(words[0].text) in ("source", "."):
        scripts = words[1:]
    cwd = target.launch.cwd if target.launch and command.location is None else None
    for word in [*(words[:1] if "/" in words[0].text else ()), *scripts[:1]]:
        path = word.text
        if cwd and re.match(r"\./|[\w-]+\.\w+$", path):
            path = f"{with_defaults(cwd)}/{path}".replace("\\", "/")
        path = posixpath.normpath(path)
        if folder := pattern("temporary_folder").match(path):
            is_shared = _SHARED_TEMPORARY.fullmatch(path[folder.end() :])
            pointer = command.pointers[int(word.pointer[0])]
            yield catalogue.finding(
                ARBITRARY_CODE,
                "The command runs a program from a temporary folder, where anyone can put one.",
                (command.location or target.location).at(*pointer),
                evidence=" ".join(command.argv),
                field=dotted(pointer) or None,
                severity=None if is_shared else Severity.MEDIUM,
                confidence=None if is_shared else Confidence.HEURISTIC,
            )
            return
