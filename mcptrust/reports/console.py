"""Lines for a terminal or a CI log. All text passes through here, so none can move the cursor or command a runner."""

import textwrap

from mcptrust.text.escape import log_line

WIDTH = 110
_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33", "blue": "1;34", "cyan": "36"}


class Console:
    def __init__(self, colour: bool = False) -> None:
        self._colour = colour
        self._lines: list[str] = []

    def line(self, *pieces: str | tuple[str, str]) -> None:
        """Each piece is text, or (text, style)."""
        styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
        if not self._colour:
            self._lines.append(log_line("".join(text for text, _ in styled)).rstrip())
            return
        painted = (
            f"\x1b[{_STYLES[style]}m{log_line(text)}\x1b[0m" if style else log_line(text) for text, style in styled
        )
        self._lines.append("".join(painted).rstrip())

    def wrapped(self, label: str, text: str, style: str = "", label_style: str = "dim") -> None:
        """Text folded to the width, with a hanging indent."""
        rows = textwrap.wrap(log_line(text), max(40, WIDTH - len(label)), break_on_hyphens=False) or [""]
        for number, row in enumerate(rows):
            self.line((" " * len(label) if number else label, label_style), (row, style))

    def heading(self, text: str) -> None:
        self.gap()
        self.line((text, "bold"))

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def table(self, rows: list[list[tuple[str, str]]]) -> None:
        widths = [max(len(log_line(text)) for text, _ in column) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(row, widths, strict=True)
            self.line("  ", *((log_line(text).ljust(min(width, 100)) + "  ", style) for (text, style), width in cells))

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)
