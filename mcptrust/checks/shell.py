"""What a command line does, judged from its text. The word classes are in `data/launch.toml`.

Quotes are dropped before anything is read. That flattens nested shells, and undoes `c""url` and `c^url`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from mcptrust import data

_QUOTING = re.compile(r"""["'^]|\\(?=["'\n])\n?""")
_SPACE_VARIABLE = re.compile(r"\$\{IFS\}|\$IFS\b")
_OPERATOR = re.compile(r"(\|\||&&|\|&?|[$<]?\(|[;&\n`)])")
_PROGRAM_SUFFIX = re.compile(r"(?<=[a-z])[\d.]{0,8}(?:\.(?:exe|cmd|bat|com))?$")
_INLINE_OPTION = re.compile(r"-[A-Za-z]{0,3}[ceEpr]|--eval(?:=.*)?|--print(?:=.*)?|eval")
_SCRIPT_OPTION = re.compile(r"(?i)-[a-z]{0,4}c|/[ck]|-command")
_CODE_OPTION = re.compile(r"(?i)-[a-z]{0,3}[ceprxo]|/[ck]|eval|--?(?:command|cmd|exec|run|script|shell|eval|print)")
_SUBSTITUTIONS = ("$(", "<(", "`", "(")
_OUTPUT_OPTIONS = ("-o", "--output", "--output-document", "-outfile", ">", ">>")


@cache
def word_class(group: str, name: str) -> frozenset[str]:
    return frozenset(data.load("launch.toml")[group][name])


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(data.load("launch.toml")["patterns"][name]["pattern"])


def program_name(word: str) -> str:
    """`C:\\Python\\Python3.12.exe` is `python`."""
    return _PROGRAM_SUFFIX.sub("", _base_name(word[-200:]).lower())


def _base_name(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2]


def _is(word: str, *classes: str) -> bool:
    name = program_name(word)
    return any(name in word_class("programs", one) for one in classes)


@dataclass(frozen=True, slots=True)
class Stage:
    """One simple command, with the operator before it."""

    after: str
    words: tuple[str, ...]

    @property
    def running(self) -> tuple[str, ...]:
        """The words from the program on, past assignments, `sudo`, `sh -c` and the like."""
        for index, word in enumerate(self.words):
            following = self.words[index + 1 : index + 5]
            hands_over = _is(word, "shells") and any(map(_SCRIPT_OPTION.fullmatch, following))
            is_option = word.startswith("-") or (index > 0 and len(word) == 2 and word.startswith("/"))
            if not (hands_over or is_option or "=" in word or _is(word, "prefixes")):
                return self.words[index:]
        return ()

    @property
    def produces(self) -> str | None:
        """The verb for what it brings in that no reviewer has seen."""
        text = " ".join(self.words)
        if pattern("decoder").search(text):
            return "decodes"
        fetches = any(_is(word, "fetchers") for word in self.words if "://" not in word)
        return "downloads" if fetches or re.search(r"(?i)\.Download(?:String|File|Data)$", text) else None

    @property
    def runs_input(self) -> bool:
        """Whether it executes what is piped or substituted into it, and not a script of its own."""
        running = self.running
        if not running:
            return any(_is(word, "shells") for word in self.words) and "=" not in self.words[-1]
        if not _is(running[0], "shells", "evaluators", "interpreters"):
            return False
        operands = [word for word in running[1:] if not word.startswith("-") and word not in ("run", "<", "<<<")]
        return not operands or operands[0] == "/dev/stdin" or bool({"-", "-s"} & {*running[1:3]})


def stages(text: str) -> list[Stage]:
    parts = _OPERATOR.split(_SPACE_VARIABLE.sub(" ", _QUOTING.sub("", text)))
    return [Stage(after, tuple(part.split())) for after, part in zip(["", *parts[1::2]], parts[::2], strict=True)]


def arbitrary_code(text: str) -> str | None:
    """How a command line runs code that nobody can review, as the rest of a sentence; None if it does not."""
    commands = stages(text)
    plain = " ".join(_QUOTING.sub("", text).split())
    if any(_is(word, "shells") for stage in commands for word in stage.words) and (
        pattern("encoded_powershell").search(plain)
    ):
        return "runs an encoded PowerShell command"
    if ("/dev/" in plain or any(stage.produces for stage in commands)) and pattern("reverse_shell").search(plain):
        return "connects a shell to the network"
    verb = next(_fed_to_interpreter(commands), None) or next(_saved_and_run(commands), None)
    return f"{verb} code and runs it" if verb else _inline(text, commands)


def as_line(argv: Sequence[str]) -> str:
    """A program's words as a command line, in which an argument that no shell reads is one inert word."""
    words = list(argv[:1])
    for previous, word in pairwise(argv):
        option = (word if word.startswith("-") else previous).partition("=")[0]
        is_code = _CODE_OPTION.fullmatch(option) or _is(argv[0], "line_runners") or _is(previous, "line_runners")
        # Some clients join the words for a shell, or fill in substitutions themselves.
        is_read = is_code or _OPERATOR.fullmatch(word) or "$(" in word
        words.append(word if is_read else re.sub(r"[\s|&;`()]", "_", word))
    return " ".join(words)


def downloads_or_decodes(text: str) -> str | None:
    """The weaker sign, for a command line or the source of a script that runs unasked."""
    if pattern("code_fetches").search(text) or re.search(r"\b(?:curl|wget)\s+(?:-|['\"]?https?:)", text):
        return "downloads something"
    return "decodes something" if pattern("code_decodes").search(text) or pattern("decoder").search(text) else None


def _fed_to_interpreter(commands: list[Stage]) -> Iterator[str]:
    """`curl URL | sh`, `sh -c "$(curl URL)"`, `iex (irm URL)`."""
    piped = None
    awaited = False
    for index, stage in enumerate(commands):
        if stage.after in (";", "&&", "||", "&", "\n"):
            piped, awaited = None, False
        if stage.after in _SUBSTITUTIONS and index:
            before = commands[index - 1]
            is_command_itself = stage.after in ("$(", "`") and not before.words and before.after not in (")", "`")
            awaited = awaited or before.runs_input or is_command_itself
        if piped and stage.after.startswith("|") and stage.runs_input:
            yield piped
        piped = stage.produces or piped
        if piped and awaited:
            yield piped


def _saved_and_run(commands: list[Stage]) -> Iterator[str]:
    """`curl -o x URL && sh x`."""
    saved: dict[str, str] = {}
    verb = None
    for stage in commands:
        running = stage.running
        started = running[:1]
        if running and (_is(running[0], "shells", "evaluators", "interpreters") or running[0] == "chmod"):
            started = running[1:]
        yield from (saved[name] for name in map(_base_name, started) if name in saved)
        verb = stage.produces or (verb if stage.after == "|" else None)
        if verb:
            saved |= dict.fromkeys(filter(None, map(_base_name, _outputs(stage.words))), verb)


def _outputs(words: tuple[str, ...]) -> Iterator[str]:
    keeps_name = any(program_name(word) == "wget" or re.fullmatch(r"-\w*O\w*|--remote-name", word) for word in words)
    for previous, word in zip(("", *words), words, strict=False):
        if "://" in word:
            if keeps_name:
                yield word.partition("?")[0]
        elif previous.lower() in _OUTPUT_OPTIONS or re.fullmatch(r"-[A-Za-z]+[oO]|tee", previous) or "://" in previous:
            yield word.lstrip(">")


def _inline(text: str, commands: list[Stage]) -> str | None:
    """`node -e CODE` and its kin, where the code reaches for more than a local module."""
    if not any(_has_inline_code(stage.words) for stage in commands):
        return None
    for name, verb in (("fetches", "uses the network"), ("spawns", "starts other programs")):
        if pattern(f"code_{name}").search(text):
            return f"runs inline code that {verb}"
    if pattern("code_evaluates").search(text) and pattern("code_decodes").search(text):
        return "runs inline code that decodes more code"
    return None


def _has_inline_code(words: tuple[str, ...]) -> bool:
    interpreting = False
    for word in words:
        if interpreting and _INLINE_OPTION.fullmatch(word):
            return True
        interpreting = _is(word, "interpreters") or (interpreting and word.startswith("-"))
    return False
