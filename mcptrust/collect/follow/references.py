"""The files that one command names."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import dropwhile

from mcptrust.collect.follow.imports import entry_points, imported, javascript_module, python_module
from mcptrust.collect.follow.packages import dependency_sources, local_copies, package_settings, settings_file
from mcptrust.collect.follow.repository import Missing, Named, Reference, Repository
from mcptrust.collect.follow.tasks import tasks
from mcptrust.commands.launchers import Call, is_launcher, read_call
from mcptrust.commands.specs import read_spec
from mcptrust.commands.trace import PARSED, Started, Trace, language_of
from mcptrust.commands.trace.tables import program_effects
from mcptrust.commands.trace.values import is_unknown, shown
from mcptrust.commands.words import ASSIGNMENT, Word, program
from mcptrust.model.target import Ecosystem, FileRole
from mcptrust.source.entries import sources_of
from mcptrust.source.tree import within

_PRELOAD = re.compile(r"""(?<!\S)(?:-r|--require|--import|--(?:experimental-)?loader|--preload)[=\s]+["']?([^\s"']+)""")
_SOURCED = {"BASH_ENV": "posix", "ENV": "posix", "PYTHONSTARTUP": "python", "LD_PRELOAD": None}
_SETTERS = ("export", "env", "declare", "local", "readonly", "set", "cross-env")
_INERT = ("print", "read", "filter", "select", "measure", "copy", "remove")
_ECOSYSTEMS = {"python": Ecosystem.PYPI, "javascript": Ecosystem.NPM, "typescript": Ecosystem.NPM}


@dataclass(frozen=True, slots=True)
class Place:
    """Where a command stands."""

    owner: str
    """The file that holds it."""
    folders: tuple[str, ...]
    """Those in which it may run."""
    is_launch: bool
    """Whether it starts a server, whose Python or JavaScript is then its source and not a script."""


class References:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._settings = cache(lambda *given: list(package_settings(repository, *given)))
        self._sources = cache(lambda *given: list(dependency_sources(repository, *given)))
        self._copies = cache(lambda *given: list(local_copies(repository, *given)))

    def of_trace(self, trace: Trace, place: Place) -> Iterator[Reference]:
        for started in trace.started:
            yield from self._of_command(started, place)
        for language, code in trace.inline:
            for folder in place.folders:
                found = imported(self._repository, code, language, folder, place.folders)
                yield from (self.script(path, None, place) for path in found)

    def of_variable(self, name: str, value: str, place: Place) -> Iterator[Reference]:
        if name.upper().endswith("NODE_OPTIONS") or name == "BUN_OPTIONS":
            for module in _PRELOAD.findall(value):
                yield from self._preload(module, place)
        elif name in _SOURCED:
            yield from (Named(path, FileRole.SCRIPT, _SOURCED[name]) for path in self._find(value, place))
        elif name == "PYTHONPATH":
            for folder in re.split(r"[:;]", value)[:20]:
                yield from (Named(path, FileRole.SCRIPT) for path in self._find(f"{folder}/sitecustomize.py", place))
        elif name.upper().endswith(("USERCONFIG", "GLOBALCONFIG", "_CONFIG_FILE")):
            for path in self._find(value, place):
                yield from settings_file(self._repository, path)

    def env_file(self, written: str, place: Place) -> Iterator[Reference]:
        """One that is missing is no gap: most are each developer's own."""
        shared = (path for path in self._find(written, place) if not self._repository.is_personal(path))
        yield from (Named(path, FileRole.ENV) for path in shared)

    def script(self, path: str, language: str | None, place: Place) -> Named:
        is_source = place.is_launch and (language or language_of(path)) in (*PARSED, None) and "." in path[-5:]
        role = FileRole.SOURCE if is_source else FileRole.SCRIPT
        return Named(path, role, language, tuple(dict.fromkeys([posixpath.dirname(path), *_import_roots(place)])))

    def dependencies(self, language: str | None, folders: tuple[str, ...]) -> list[Reference]:
        ecosystem = _ECOSYSTEMS.get(language or "")
        return [*self._settings(ecosystem, folders), *self._sources(ecosystem, folders)] if ecosystem else []

    def _find(self, written: str, place: Place) -> list[str]:
        return self._repository.find(written, place.folders, place.owner)

    def _of_command(self, started: Started, place: Place) -> Iterator[Reference]:
        if program_effects().get(started.words[0].text) in _INERT:
            return
        if started.folder:
            moved = self._repository.places(started.folder, place.folders, place.owner)
            inside = (one for one in moved if self._repository.tree.children(one))
            place = replace(place, folders=tuple(dict.fromkeys([*inside, *place.folders])))
        words = list(dropwhile(lambda word: ASSIGNMENT.match(word.text), started.words))
        is_setter = bool(words) and words[0].text in _SETTERS
        for word in started.words if is_setter else started.words[: len(started.words) - len(words)]:
            name, _, value = word.text.partition("=")
            yield from self.of_variable(name, value, place)
        if not words:
            return
        yield from tasks(self._repository, [word.text for word in words], place.folders, place.owner)
        if call := read_call(words):
            yield from self._of_launcher(call, place)
        elif words[0].text in ("source", ".") and words[1:]:
            is_env = re.search(r"(?:^|[/.])env(?:\.(?!sh$)\w+)?$", words[1].text)
            is_required = "activate" not in words[1].text
            yield from (
                self._sourced(words[1], place)
                if is_env
                else self._run(words[1], language_of(words[1].text) or "posix", place, is_required)
            )
        elif len(words) > 2 and words[1].text in ("run", "dev") and language_of(words[2].text.partition(":")[0]):
            yield from self._run(words[2].with_text(words[2].text.partition(":")[0]), None, place)
        if re.search(r"[/\\]", words[0].text) or language_of(words[0].text):
            is_required = not is_launcher(words[0].text) and not re.match(r"/(?:usr|s?bin|opt)/|@", words[0].text)
            yield from self._run(words[0], None, place, is_required=is_required)

    def _sourced(self, env_file: Word, place: Place) -> Iterator[Reference]:
        """An env file that a shell reads is a script."""
        yield from (Named(one.path, FileRole.SCRIPT, "posix") for one in self.env_file(env_file.text, place))

    def _of_launcher(self, call: Call, place: Place) -> Iterator[Reference]:
        launcher = call.launcher
        for word in call.given("env_file"):
            yield from self.env_file(word.text, place)
        for word in call.given("preload"):
            yield from self._preload(word.text, place)
        if launcher.ecosystem in ("npm", "pypi", "nuget"):
            yield from self._settings(Ecosystem(launcher.ecosystem), place.folders)
            for path in (path for word in call.given("settings") for path in self._find(word.text, place)):
                yield from settings_file(self._repository, path)
        if launcher.ecosystem == "npm" and launcher.then == "package":
            for word in call.given("package") or call.rest[:1]:
                if package := read_spec("npm", word.text):
                    yield from self._copies(package.name, place.folders)
                else:
                    yield from self._package_folder(word, place)
        if modules := call.given("program") if launcher.language == "python" or launcher.ecosystem == "pypi" else ():
            found = python_module(self._repository, f"{modules[0].text}.__main__", _import_roots(place))
            yield from (self.script(path, "python", place) for path in found)
        elif launcher.language and not (call.given("code") or call.given("run") or launcher.then == "code"):
            for word in call.given("file") or (call.rest[:1] if launcher.then != "line" else ()):
                is_task = launcher.language == "typescript" and not re.search(r"[./]", word.text)
                if not is_task and not word.text.startswith(("npm:", "jsr:")):
                    yield from self._run(word, launcher.language, place)

    def _package_folder(self, word: Word, place: Place) -> Iterator[Named]:
        for folder in self._repository.places(word.text, place.folders, place.owner):
            found = (one for path in entry_points(self._repository, folder) for one in self._built(path))
            yield from (self.script(path, None, place) for path in found)

    def _built(self, path: str) -> list[str]:
        """The file, or if it is not committed what it is built from."""
        has_file = self._repository.has_file
        return [path] if has_file(path) else list(filter(has_file, sources_of(path, self._repository.tree)))

    def _preload(self, module: str, place: Place) -> Iterator[Reference]:
        found = self._find(module, place) or [
            path for folder in place.folders for path in javascript_module(self._repository, module, folder)
        ]
        yield from (Named(path, FileRole.SCRIPT, language_of(path) or "javascript") for path in found)
        if not found and module.startswith((".", "/")):
            yield Missing(shown(module))

    def _run(self, word: Word, language: str | None, place: Place, is_required: bool = True) -> Iterator[Reference]:
        found = self._find(word.text, place)
        if not found and language in ("javascript", "typescript"):
            paths = self._repository.places(word.text, place.folders, place.owner)
            found = [one for path in paths for one in javascript_module(self._repository, f"./{path}", "")]
            found = found or [one for path in paths for one in self._built(path)]
        for path in found:
            is_typed = language == "javascript" and language_of(path) == "typescript"
            yield self.script(path, "typescript" if is_typed else language, place)
        is_named = not is_unknown(word.text) and re.search(r"[./]\w+$", word.text) and "://" not in word.text
        if (
            is_required
            and is_named
            and not found
            and not word.text.startswith("/dev/")
            and not is_launcher(program(word.text))
        ):
            yield Missing(shown(word.text)[:200])


def _import_roots(place: Place) -> Sequence[str]:
    return [within(folder, inner) for folder in place.folders for inner in ("", "src")]
