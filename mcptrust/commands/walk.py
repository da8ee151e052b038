"""Walking shell text with its dialect's grammar, which is loaded only when such text is met."""

from collections.abc import Sequence

from mcptrust.commands.shell import Shell
from mcptrust.commands.words import Dialect, Word


def walk(
    shell: Shell, pieces: Sequence[Word], dialect: Dialect = Dialect.POSIX, stdin: Word | None = None
) -> str | None:
    """The text is given as the pieces that make it up. Each word takes its place from the piece that it is in."""
    if dialect is Dialect.POSIX:
        from mcptrust.commands.bash import BashScript

        return BashScript(shell, pieces).walk(stdin)
    from mcptrust.commands.windows import WindowsScript

    return WindowsScript(shell, pieces, dialect).walk(stdin)
