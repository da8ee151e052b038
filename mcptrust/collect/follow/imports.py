"""The repository's files that Python or JavaScript imports. A search of the text is enough, and costs little."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from mcptrust.collect.follow.repository import Repository, ancestors
from mcptrust.source.tree import within

_PYTHON = re.compile(
    r"""(?mx) (?:^|[;:])[ \t]*+ (?: from[ \t]++([\w.]++)[ \t]*+import[ \t]*+(\([^()]*+\)|[^\n;]*+)
        | import[ \t]++([^\n;\#]*+) )
    | (?:import_module|__import__|run_module)\(\s*+["']([\w.]++)"""
)
_JAVASCRIPT = re.compile(r"""\b(?:from|import|require)\s*+\(?\s*+["'`]([^"'`\n]{1,300})["'`]""")
_ENDINGS = ("", ".js", ".ts", ".mjs", ".cjs", ".mts", ".cts", ".tsx", ".jsx", "/index.js", "/index.ts")


def imported(repository: Repository, text: str, language: str, folder: str, roots: Sequence[str]) -> Iterator[str]:
    """`folder` holds the importer, and `roots` are where else Python looks for modules."""
    if language == "python":
        yield from _python(repository, text, folder, roots)
    elif language in ("javascript", "typescript"):
        for name in dict.fromkeys(_JAVASCRIPT.findall(text)):
            yield from javascript_module(repository, name, folder)


def _python(repository: Repository, text: str, folder: str, roots: Sequence[str]) -> Iterator[str]:
    modules: dict[str, None] = {}
    for module, names, plain, dynamic in _PYTHON.findall(text):
        if module:
            prefix = module if module.endswith(".") else f"{module}."
            modules |= dict.fromkeys([module, *(prefix + name for name in re.findall(r"\w+", names))])
        else:
            modules |= dict.fromkeys(re.findall(r"(?:^|,)\s*([\w.]+)", plain or dynamic))
    if "sys.path" in text:
        added = re.findall(
            r"""["']([\w./-]{1,80})["']""", " ".join(re.findall(r"(?m)^.*(?:sys\.path|__file__).*", text))
        )
        near = [folder, *ancestors(folder)[:2], *roots]
        roots = [*near, *(within(one, name) for one in near for name in added[:8])]
    for name in modules:
        level = len(name) - len(name.lstrip("."))
        starts = [folder, *ancestors(folder)][level - 1 : level] if level else dict.fromkeys([*roots, folder])
        yield from python_module(repository, name.lstrip("."), list(starts))


def python_module(repository: Repository, name: str, roots: Sequence[str]) -> Iterator[str]:
    """The module, and the packages that hold it."""
    for root in roots:
        path = root
        for step in name.split(".")[:20]:
            names = repository.tree.children(path)
            if step and step not in names and f"{step}.py" not in names:
                break
            path = posixpath.join(path, step)
            yield from filter(repository.has_file, (f"{path}.py", within(path, "__init__.py")))


def javascript_module(repository: Repository, name: str, folder: str) -> Iterator[str]:
    if name.startswith("."):
        paths = [within(folder, name)]
    elif name.startswith(("@/", "~/")):
        paths = [within(above, "src", name[2:]) for above in (folder, *ancestors(folder))]
    else:
        holders = (one for one in (folder, *ancestors(folder)) if "node_modules" in repository.tree.children(one))
        paths = [within(holder, "node_modules", name) for holder in holders]
    for path in paths:
        stem = re.sub(r"\.[cm]?jsx?$", "", path)
        tried = (path, *(stem + ending for ending in _ENDINGS), *entry_points(repository, path))
        if found := next(filter(repository.has_file, tried), None):
            yield found
            return


def entry_points(repository: Repository, package: str) -> list[str]:
    """What the `package.json` of a folder says to run or to load."""
    document = repository.document(within(package, "package.json"))
    manifest = document.value if document and isinstance(document.value, dict) else {}
    programs = manifest.get("bin")
    named = [manifest.get("main"), *(programs.values() if isinstance(programs, dict) else [programs])]
    return [within(package, name) for name in named if isinstance(name, str)]
