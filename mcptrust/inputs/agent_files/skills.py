"""A skill: its SKILL.md, and every file in its folder."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Iterator

from mcptrust.inputs.agent_files.parts import AgentFile, Parts
from mcptrust.inputs.agent_files.prompts import add_prose, is_binary, read_markdown
from mcptrust.inputs.files import NOT_A_FILE, FileSource, Kind, joined
from mcptrust.model.location import Location
from mcptrust.model.target import FileRole, Target, TargetFile, TargetKind
from mcptrust.text.document import UnreadableError
from mcptrust.text.escape import plural

_SCRIPT = re.compile(r"(?i)\.(?:(?:ba|z|k|fi)?sh|py|[cm]?[jt]s|ps1|psm1|bat|cmd|rb|pl|php|command|vbs)\Z")
_CUSTOMARY = ("scripts", "references", "assets")
_BUILT = frozenset({"node_modules", "__pycache__", ".venv", "venv"})
"""Folders that count only where they are committed."""
_MAX_TEXT_BYTES = 2 * 1024 * 1024
_NAMED = 5


def read_skill(file: AgentFile) -> Iterator[Target]:
    parts, folder = Parts(), posixpath.dirname(file.path)
    text = read_markdown(parts, file)
    add_files(parts, file, files_below(file.files, folder) if folder else _of_root_skill(file.files, text))
    yield parts.target(TargetKind.SKILL, posixpath.basename(folder) or "SKILL.md", file)


def add_files(parts: Parts, file: AgentFile, paths: Iterable[str]) -> None:
    """Scripts are only listed, since the step that follows commands reads them. What cannot be read is one gap."""
    seen = {one.path for one in parts.files}
    unread: dict[str, str] = {}
    digest = hashlib.sha256()
    for path in paths:
        try:
            real, kind = file.files.resolve(path)
            if real in seen or kind is None:
                continue
            seen.add(real)
            if kind is not Kind.FILE:
                raise UnreadableError("it is a link to a folder" if kind is Kind.FOLDER else NOT_A_FILE)
            content = b"" if _SCRIPT.search(real) else file.files.content(real)
            if _SCRIPT.search(real) or content.startswith(b"#!"):
                parts.files.append(TargetFile(real, FileRole.SCRIPT))
            elif is_binary(content) or (len(content) > _MAX_TEXT_BYTES and not real.lower().endswith(".md")):
                digest.update(content)
                parts.files.append(TargetFile(real, FileRole.TEXT))
                raise UnreadableError("it is binary" if is_binary(content) else "it is too large")
            else:
                add_prose(parts, real, content)
        except UnreadableError as error:
            unread[path] = error.cause.removeprefix("it is ")
    if unread:
        # Programs and archives come first, so that pictures and fonts do not crowd them out.
        ordered = sorted(
            unread, key=lambda path: bool(re.search(r"(?i)\.(?:png|jpe?g|gif|webp|ico|[ot]tf|woff2?)$", path))
        )
        folder = posixpath.dirname(file.path)
        names = [f"{path.removeprefix(f'{folder}/')} ({unread[path]})" for path in ordered[:_NAMED]]
        more = f", and {len(unread) - _NAMED} more" if len(unread) > _NAMED else ""
        message = f"{plural(len(unread), 'file')} of it could not be checked: {', '.join(names)}{more}."
        basis = "\n".join([*(path.removeprefix(folder) for path in unread), digest.hexdigest()])
        parts.gap(message, Location(file.path), "", basis)


def files_below(files: FileSource, top: str) -> Iterator[str]:
    """In a fixed order, and without the folders of other skills."""
    pending = [(top, False)] if files.kind(top) is Kind.FOLDER else []
    while pending:
        folder, is_built = pending.pop()
        children = files.children(folder)
        if folder != top and not is_built and any(name.lower() == "skill.md" for name in children):
            continue
        for name, kind in sorted(children.items()):
            path = joined(folder, name)
            if kind is Kind.FOLDER:
                pending.append((path, is_built or name in _BUILT))
            elif not (is_built or name == ".DS_Store") or files.is_committed(path):
                yield path


def _of_root_skill(files: FileSource, text: str) -> Iterator[str]:
    """A SKILL.md at the root shares its folder with the whole repository, so only what it names is its own."""
    for folder in _CUSTOMARY:
        yield from files_below(files, folder)
    for name in dict.fromkeys(re.findall(r"(?<![\w./:~-])(?:\./)?(\w[\w./-]{0,200}+)", text)):
        name = name.rstrip(".")
        if "." in name and ".." not in name and ".git/" not in name and files.resolve(name)[1] is Kind.FILE:
            yield name
