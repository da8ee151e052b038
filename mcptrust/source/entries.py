"""The file that a launch, or a project's manifest, starts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mcptrust.model.target import Target
from mcptrust.source.layout import ancestors, in_folder, language_of, settings
from mcptrust.source.tree import Tree, within

_VARIABLE = re.compile(r"^(?:\$\{[^}]{1,80}\}|\$[A-Z_]{1,40})(?:/|$)")
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn", "bun")
_PRELOADS = ("-r", "--require", "--import", "--loader")
_PROJECT_RUNNERS = ("uv", "poetry", "pdm", "hatch", "pipenv")


def launched(target: Target, tree: Tree) -> str | None:
    """The code file in the repository that an entry runs. Absolute paths mean nothing on another machine."""
    launch = target.launch
    if launch is None or not target.in_repository:
        return None
    argvs = [command.argv for command in launch.commands]
    words = [word for argv in argvs for word in argv]
    # Clients run a command in the project that holds the config, which may be one folder above it.
    homes = list(dict.fromkeys([*ancestors(target.path)[:2], ""]))
    moves = [launch.cwd or "", *_option_values(words), *(argv[1] for argv in argvs if argv[:1] == ("cd",) and argv[1:])]
    folders = [within(home, *map(_relative, moves)) for home in homes]
    found = (path for argv in argvs for folder in [*folders, *homes] for path in _run_by(argv, folder, tree))
    return next((path for path in found if language_of(path) and not in_folder("installed", path)), None)


def _relative(word: str) -> str:
    return _VARIABLE.sub("./", word.replace("\\", "/"))


def _option_values(words: Sequence[str]) -> list[str]:
    options = settings()["folder_options"]
    spaced = [value for option, value in pairwise(words) if option in options]
    return list(
        dict.fromkeys(
            spaced + [word.partition("=")[2] for word in words if word.partition("=")[0] in options and "=" in word]
        )
    )


def _program(word: str) -> str:
    return re.sub(r"(?:\.exe|\.cmd|(?:\.\d+)+|@.*)$", "", posixpath.basename(_relative(word)).lower())


def _run_by(argv: Sequence[str], folder: str, tree: Tree, may_nest: bool = True) -> Iterator[str]:
    runner = None
    for index, word in enumerate(argv):
        before = argv[index - 1] if index else ""
        if before == "--from" and _relative(word).startswith("."):
            runner = "uv"
        elif word.startswith("-") or before in (*settings()["folder_options"], *_PRELOADS):
            continue
        elif _program(word) in (*settings()["runners"], *_SCRIPT_RUNNERS):
            runner = _program(word)
        elif runner or not index:
            yield from _named(_relative(word), runner, before, folder, tree)
            script = runner in _SCRIPT_RUNNERS and tree.setting(within(folder, "package.json"), "scripts", word)
            if may_nest and isinstance(script, str):
                yield from _run_by(script.split(), folder, tree, may_nest=False)
            if before == "-m" or language_of(word):
                return  # What follows is given to that program, not run.


def _named(word: str, runner: str | None, before: str, folder: str, tree: Tree) -> Iterator[str]:
    path = within(folder, re.sub(r"(?<=\.py):\w+$", "", word))
    if before == "-m":
        yield from python_module(word, folder, tree)
    elif language_of(path):
        yield from [path] if tree.is_file(path) else sources_of(path, tree)
    elif runner == "go" and word.startswith("."):
        yield from (
            within(path, name) for name in sorted(tree.children(path), key=lambda name: (name != "main.go", name))
        )
    elif runner in _PROJECT_RUNNERS:
        yield from (file for name, file in _python_scripts(folder, tree) if name == word)
    elif runner in ("node", "bun", "tsx") and tree.has(within(path, "package.json")) and word.startswith("."):
        yield from declared(path, tree)


def sources_of(path: str, tree: Tree) -> Iterator[str]:
    """What a compiled file that is not committed would be built from."""
    if language_of(path) != "javascript":
        return
    stem = posixpath.splitext(path)[0]
    built = "|".join(map(re.escape, [*settings()["compiled"], "lib"]))
    for start in (stem, *(re.sub(rf"(^|/)(?:{built})/(?:src/)?", rf"\g<1>{inner}", stem) for inner in ("src/", ""))):
        yield from (start + ending for ending in (".ts", ".mts", ".tsx", ".js") if tree.is_file(start + ending))


def python_module(name: str, folder: str, tree: Tree) -> Iterator[str]:
    for path in (within(folder, inner, *name.split(".")) for inner in ("", "src")):
        yield from filter(tree.is_file, (f"{path}.py", within(path, "__main__.py"), within(path, "__init__.py")))


def _python_scripts(project: str, tree: Tree) -> Iterator[tuple[str, str]]:
    for keys in (("project", "scripts"), ("tool", "poetry", "scripts")):
        scripts = tree.setting(within(project, "pyproject.toml"), *keys)
        for name, target in scripts.items() if isinstance(scripts, dict) else ():
            yield from ((name, file) for file in python_module(str(target).partition(":")[0], project, tree))


def declared(project: str, tree: Tree) -> list[str]:
    """The files that a project's manifest says to run."""
    manifest = within(project, "package.json")
    programs = tree.setting(manifest, "bin")
    named = [*(programs.values() if isinstance(programs, dict) else [programs]), tree.setting(manifest, "main")]
    paths = [within(project, name) for name in named if isinstance(name, str)]
    found = [file for path in paths for file in ([path] if tree.is_file(path) else []) + list(sources_of(path, tree))]
    return [path for path in dict.fromkeys(found + [f for _, f in _python_scripts(project, tree)]) if language_of(path)]
