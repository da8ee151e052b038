"""Shell text as words."""

import pytest

from mcptrust.commands.shell import Shell
from mcptrust.commands.walk import walk
from mcptrust.commands.words import Dialect, Word, split_line


class Recorder(Shell):
    def __init__(self):
        super().__init__()
        self.commands = []

    def run(self, words, stdin):
        self.commands.append([word.text for word in words])


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        (Dialect.POSIX, "a 'b; c' \"d\\\"\"e\\ f ''|g&h", [["a", "b; c", 'd"e f', ""], ["g"], ["h"]]),
        (Dialect.POSIX, "a ${{ secrets.X }} <KEY> >log 2>&1 b#c", [["a", "${{ secrets.X }}", "<KEY>", "b#c"]]),
        (Dialect.POSIX, "a \\\n b ${user_config.c}", [["a", "b", "${user_config.c}"]]),
        (Dialect.POSIX, "A='b c'; d $A \"$A\" $B", [["A=b c"], ["d", "b", "c", "b c", "$B"]]),
        (Dialect.POSIX, 'a "$(b c)"', [["b", "c"], ["a", "$(b c)"]]),
        (Dialect.CMD, 'C:\\a it\'s ^& "b&c" & d', [["C:\\a", "it's", "&", "b&c"], ["d"]]),
        (Dialect.POWERSHELL, ".\\a `; b; c", [[".\\a", ";", "b"], ["c"]]),
    ],
)
def test_shell_text(dialect, text, expected):
    shell = Recorder()
    walk(shell, [Word(text)], dialect)
    assert shell.commands == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 'b c' \"d $E\" f\\ g <KEY> 'open", ["a", "b c", "d $E", "f g", "<KEY>", "open"]),
        ('C:\\a\\b.exe "c d" it\'s', ["C:\\a\\b.exe", "c d", "it's"]),
        *((text, None) for text in ("a | b", "a > b", 'a "$(b)"', "a `b`", "a # b", "C:\\a & b")),
    ],
)
def test_a_line_that_needs_no_shell(text, expected):
    assert split_line(text) == expected
