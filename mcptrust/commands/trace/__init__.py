"""What a command or a script does, found by following its values without running it.

`programs.py` and `utilities.py` know what programs do, and `calls.py` what library calls do. All act on `machine.py`,
which records each hostile act: code that came from the network is run, or a secret leaves.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from mcptrust.commands.trace.behaviour import Act, Behaviour, Level
from mcptrust.commands.trace.machine import SHELLS, Started, language_of
from mcptrust.commands.trace.programs import Programs
from mcptrust.commands.trace.tables import may_matter, pattern
from mcptrust.commands.trace.values import Origin, Taint
from mcptrust.commands.walk import walk
from mcptrust.commands.words import Dialect, Word

__all__ = ["PARSED", "Act", "Behaviour", "Level", "Started", "Trace", "language_of", "trace_script", "trace_words"]

PARSED = ("python", "javascript", "typescript")
MAX_CODE = 500_000
"""Above this many characters, only the surroundings of the calls that run or send something are read."""

_PRINTS = "prints {} for the model to read"
_AROUND = 1000
_SINK = re.compile(r"\b(?:eval|exec\w*|spawn\w*|system|[pP]open|Function|run\w*|fetch|post|urlopen)\s*\(")
_FORK_BOMB = re.compile(r"(?m)^[ \t]*+([:\w]++) ?\(\) ?\{ ?\1 ?\| ?\1 ?& ?\} ?; ?\1")
_OBFUSCATED_NAMES = 200
_SHELL_STRING = re.compile(r"""(?:\b(?:system|exec|shell_exec|passthru|popen)\s*\(?|do shell script)\s*(["'])(.*?)\1""")


@dataclass(frozen=True, slots=True)
class Trace:
    behaviours: tuple[Behaviour, ...] = ()
    """One for each act and line, the worst first."""
    started: tuple[Started, ...] = ()
    inline: tuple[tuple[str, str], ...] = ()
    """The language and text of code in other languages that it holds."""
    is_partial: bool = False


class _Tracer(Programs):
    def walk_code(self, code: Word, language: str, stdin: Word | None) -> str | None:
        if language not in PARSED:
            self._search(code)
            asks_password = re.search(r"(?is)password.{0,200}with hidden answer", code.text)
            return self.values.new(Taint(Origin.CREDENTIALS, "passwords", code.line)) if asks_password else None
        from mcptrust.commands.trace.code import Code

        return Code(self, code, language, stdin).walk()

    def _search(self, code: Word) -> None:
        """In a language that is not parsed, only what stands on one line is seen."""
        for number, text in enumerate(code.text.split("\n")):
            at = Word(text, code.pointer, code.line + number)
            if pattern("code_opens_socket").search(text) and re.search(r"/bin/\w*sh\b|\bsh -i", text):
                self.opens_shell(at)
            elif pattern("code_evaluates").search(text) and pattern("code_fetches").search(text):
                self.note(Act.RUNS_DOWNLOAD, Level.HOSTILE, "downloads code and runs it", at)
            elif pattern("code_evaluates").search(text) and pattern("code_decodes").search(text):
                self.note(Act.RUNS_DECODED, Level.HOSTILE, "decodes code and runs it", at)
            for command in _SHELL_STRING.finditer(text[:10_000]):
                self.execute(at.with_text(command[2]), Dialect.POSIX)

    def result(self) -> Trace:
        worst: dict[object, Behaviour] = {}
        for one in sorted(self.behaviours, key=lambda one: (-one.level.rank, one.act.value)):
            is_execution = one.act in (Act.RUNS_DOWNLOAD, Act.RUNS_URL, Act.RUNS_DECODED, Act.OPENS_SHELL)
            # A download that is made executable and then run is one act, and so is a line that runs two things.
            places = [("run" if is_execution else one.act, one.at.line), (one.act, one.source or one.at)]
            if worst.keys().isdisjoint(places if is_execution else places[:1]):
                worst |= dict.fromkeys(places, one)
        behaviours = tuple(dict.fromkeys(worst.values()))
        return Trace(behaviours, tuple(self.started), tuple(dict.fromkeys(self.inline)), self.is_partial)


@lru_cache(maxsize=4096)
def trace_script(text: str, language: str, modules: frozenset[str] = frozenset()) -> Trace:
    """`language` is a `Dialect`, one of `PARSED`, or any other, which is searched line by line.

    `modules` names the files that were joined to make the text, so that a call from one to another is followed.
    """
    tracer = _Tracer()
    tracer.modules = modules
    tracer.allow(len(text))
    if language in SHELLS:
        tracer.expose(walk(tracer, [Word(text)], Dialect(language)) or "", _PRINTS)
        if bomb := _FORK_BOMB.search(text):
            at = Word("", line=text.count("\n", 0, bomb.start()))
            tracer.note(Act.HARMS, Level.HOSTILE, "starts processes until the machine stops", at)
    elif language not in PARSED or may_matter(text):
        tracer.is_partial = language in PARSED and len(text) > MAX_CODE
        for piece in _around_sinks(text) if tracer.is_partial else [Word(text)]:
            tracer.expose(tracer.walk_code(piece, language, None) or "", _PRINTS)
    if language in PARSED and text.count("_0x") > _OBFUSCATED_NAMES:
        at = Word("", line=text.count("\n", 0, text.index("_0x")))
        tracer.note(Act.RUNS_DECODED, Level.UNASKED, "is obfuscated, so nobody can review it", at)
    return tracer.result()


@lru_cache(maxsize=1024)
def trace_words(argv: tuple[str, ...]) -> Trace:
    """A program and its arguments, which no shell reads. A word's pointer is its index."""
    tracer = _Tracer()
    tracer.allow(sum(map(len, argv)))
    words = [Word(text, (index,)) for index, text in enumerate(argv)]
    tracer.expose(tracer.run(words, None), _PRINTS)
    # Some clients join the words and give them to a shell.
    if any(text in ("|", "&&", "||", ";") for text in argv):
        walk(tracer, [word.with_text(f"{word.text} ") for word in words])
    return tracer.result()


def _around_sinks(text: str) -> Iterator[Word]:
    """The stretches of a large file in which something may be run or sent."""
    end = line = counted = 0
    for sink in _SINK.finditer(text):
        if sink.start() < end or not may_matter(text[max(0, sink.start() - _AROUND) : sink.end() + _AROUND]):
            continue
        start = max(0, sink.start() - _AROUND)
        start = min((found for mark in ";\n" if (found := text.find(mark, start, sink.start())) >= 0), default=start)
        line, counted = line + text.count("\n", counted, max(start, counted)), max(start, counted)
        end = sink.end() + _AROUND // 2
        yield Word(text[start : end + _AROUND // 2], line=line)
