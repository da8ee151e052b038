"""What a walk over shell text keeps as it goes through the commands in order. Nothing is run."""

from collections.abc import Callable, Sequence

from mcptrust.commands.words import Word

SPLIT = "\x1f"
"""Stands in a value where it falls apart into words, as between the items of an array."""

_ALLOWANCE = 20_000
_GROWTH = 4


class Shell:
    """The state of one walk. A subclass says what commands and files do.

    Every value is text. Variables that the script sets are filled in; any other reference stays as it is written.
    A method that returns None does not know its output, so a substitution of it stays as it is written too.
    """

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        self.functions: dict[str, Callable[[Word | None], str | None]] = {}
        self.uncalled: dict[str, Callable[[Word | None], str | None]] = {}
        self.nesting = 0
        """How deep the walk is in the syntax, over all the scripts that it is inside."""
        self.substitutions = 0
        """How many substitutions the present command is inside."""
        self.is_partial = False
        """Whether a syntax error or a limit may have hidden how some commands connect."""
        self._budget = _ALLOWANCE

    def run(self, words: Sequence[Word], stdin: Word | None) -> str | None:
        """One simple command, with any assignments in front of it. Returns its output."""
        raise NotImplementedError

    def knows(self, name: str) -> bool:
        """Whether a program of this name matters, so that a function must not hide it."""
        return False

    def read_file(self, path: Word) -> str | None:
        return None

    def write_file(self, path: Word, content: Word) -> None:
        return

    def after_key(self, line: str) -> str:
        """The value of a `NAME=value` line."""
        return line.partition("=")[2] or line

    def allow(self, size: int) -> None:
        """Add to the budget for a script of this size, so that the work stays in proportion to the input."""
        self._budget += _GROWTH * size

    def afford(self, size: int) -> bool:
        """Whether there is still budget for filling in a value, or walking code again, of this size."""
        if size > self._budget:
            self.is_partial = True
            return False
        self._budget -= size
        return True

    def value_of(self, name: str) -> str | None:
        value = self.variables.get(name)
        return value if value is None or len(value) <= 200 or self.afford(len(value)) else value[:100] + value[-100:]

    def assign(self, name: str, value: str) -> None:
        # Branches are walked one after the other, and the one that clears a variable tells nothing.
        if value:
            self.variables[name] = value


def joined(outputs: Sequence[str | None]) -> str | None:
    """What several commands write, one after the other."""
    known = [output for output in outputs if output is not None]
    return "\n".join(filter(None, known)) if known else None
