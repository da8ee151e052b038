"""Walking the targets for the files that may be about MCP, under every name by which a client could load them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from mcptrust.inputs.agent_files.finder import AgentFileFinder
from mcptrust.inputs.clients import ClientUse, Purpose, client_use_of, project_of_folder
from mcptrust.inputs.files import FileSource, Kind, joined
from mcptrust.inputs.prefilter import has_suggestive_name, has_telling_name, may_declare_servers, syntax_of
from mcptrust.model.report import FileRecord, FileStatus
from mcptrust.text.document import Syntax, UnreadableError

_INSTALLED_PACKAGES = frozenset({"node_modules", "site-packages", "dist-packages"})


@dataclass(frozen=True, slots=True)
class Candidate:
    path: str
    real: str
    """The same file's path without links."""
    kind: Kind | None = Kind.FILE
    uses: tuple[ClientUse, ...] = ()
    """Empty for a file that only its shape can give away."""
    is_argument: bool = False
    """Whether the user named this very file."""

    @property
    def is_config(self) -> bool:
        """Whether some client loads it for its servers alone."""
        return any(use.purpose is Purpose.CONFIG for use in self.uses)


class Walk:
    def __init__(self, files: FileSource, excluded: Callable[[str], bool], own_files: Collection[str]) -> None:
        self.candidates: list[Candidate] = []
        self.others: list[str] = []
        self.skipped: list[FileRecord] = []
        self.refused: list[UnreadableError] = []
        self.agent_files = AgentFileFinder(files)
        self._files = files
        self._excluded = excluded
        self._own_files = own_files
        self._visited: set[tuple[object, ...]] = set()

    def folder(self, top: str) -> None:
        pending = [(top, False)]
        while pending:
            folder, is_installed = pending.pop()
            for name, kind in self._children(folder, folder).items():
                path = f"{folder}/{name}" if folder else name
                if kind is Kind.FOLDER:
                    starts_packages = name in _INSTALLED_PACKAGES and project_of_folder(path) is None
                    pending.append((path, is_installed or starts_packages))
                    continue
                self.agent_files.visit(path, kind, is_installed)
                if is_installed:
                    self._installed(path, kind)
                elif kind is Kind.LINK:
                    self.link(path)
                else:
                    self._file(path, path, kind)

    def target(self, path: str, real: str, kind: Kind | None) -> None:
        """A file that the user named is read whatever its name, and whatever the policy excludes."""
        use = client_use_of(path)
        self.candidates.append(Candidate(path, real, kind, (use,) if use else (), is_argument=True))

    def _children(self, real: str, path: str) -> Mapping[str, Kind]:
        try:
            return self._files.children(real)
        except UnreadableError as error:
            if path and (project_of_folder(path) is None or self._excluded(f"{path}/*")):
                # No client of this user can open it either.
                self.skipped.append(FileRecord(path, FileStatus.EXCLUDED, error.cause))
            else:
                self.refused.append(UnreadableError(error.cause, path or "."))
            return {}

    def _file(self, path: str, real: str, kind: Kind | None) -> None:
        if path in self._own_files:
            return
        syntax = syntax_of(path)
        use = client_use_of(path) if syntax else None
        if self._excluded(path):
            self._exclude(path, use)
        elif use or (syntax and (syntax is not Syntax.FRONT_MATTER or may_declare_servers(path))):
            self.candidates.append(Candidate(path, real, kind, (use,) if use else ()))
        elif kind is Kind.FILE and path == real:
            self.others.append(path)

    def _exclude(self, path: str, use: ClientUse | None) -> None:
        if (use and syntax_of(path) is not Syntax.FRONT_MATTER) or has_suggestive_name(path):
            self.skipped.append(FileRecord(path, FileStatus.EXCLUDED, "the policy excludes it"))

    def _installed(self, path: str, kind: Kind) -> None:
        """An installed package's examples are not the repository's. A client's file that is committed there is."""
        is_named = syntax_of(path) and client_use_of(path)
        if (is_named or (kind is Kind.LINK and project_of_folder(path) is not None)) and self._files.is_committed(path):
            self.link(path)

    def link(self, path: str, project: str | None = None) -> None:
        """`project` is set below a linked folder, where only what a client of that project loads is of interest."""
        use = client_use_of(path) if syntax_of(path) else None
        folder_project = project_of_folder(path)
        if project is not None and project not in (folder_project, use and use.project):
            return
        try:
            real, kind = self._files.resolve(path)
        except UnreadableError as error:
            is_folder = folder_project is not None and "." not in path.rpartition("/")[2][1:]
            if self._excluded(path):
                self._exclude(path, use)
            elif (use or is_folder or has_telling_name(path)) and path not in self._own_files:
                self.refused.append(error)
            return
        if kind is not Kind.FOLDER:
            if project is None or use:
                self._file(path, real, kind)
        elif folder_project is not None:
            # A folder is entered once for each client and depth, however many links lead to it.
            steps = path.removeprefix(folder_project).strip("/").lower().split("/")
            visit = (folder_project, real, *steps[:2], min(len(steps), 4))
            if visit not in self._visited:
                self._visited.add(visit)
                for name in sorted(self._children(real, path)):
                    self.link(joined(path, name), folder_project)
