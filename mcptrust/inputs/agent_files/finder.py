"""Noting the agent files that a walk passes, under every name by which a client could load them."""

from contextlib import suppress

from mcptrust.inputs.agent_files.table import Match, client_folders, match_path
from mcptrust.inputs.files import FileSource, Kind, joined
from mcptrust.text.document import UnreadableError


class AgentFileFinder:
    def __init__(self, files: FileSource) -> None:
        self.matches: dict[str, Match] = {}
        self._files = files
        self._entered: set[tuple[str, ...]] = set()

    def visit(self, path: str, kind: Kind, is_installed: bool = False) -> None:
        """A file in an installed package counts only if it is committed, and at a path that a client loads."""
        match = match_path(path)
        if not (match or kind is Kind.LINK):
            return
        if is_installed and not ((not match or match.is_loaded) and self._files.is_committed(path)):
            return
        if match:
            self.matches[path] = match
        if kind is Kind.LINK:
            self._enter(path)

    def _enter(self, link: str) -> None:
        """A link in a client's folder makes it load what lies behind, as `.claude/skills -> ../skills` does."""
        steps = link.lower().split("/")
        start = next((index for index, step in enumerate(steps) if step in client_folders()), None)
        if start is None:
            return
        try:
            real, kind = self._files.resolve(link)
        except UnreadableError:
            if (match := match_path(skill := f"{link}/SKILL.md")) and match.is_loaded:
                self.matches[skill] = match
            return
        # A folder is entered once for each of a client's folders, however many links lead to it.
        visit = (real, *steps[start : start + 2])
        if kind is Kind.FOLDER and visit not in self._entered:
            self._entered.add(visit)
            with suppress(UnreadableError):
                for path, found in sorted(self._files.entries(real), key=lambda entry: entry[0]):
                    self.visit(joined(link, path.removeprefix(f"{real}/") if real else path), found)
