"""Finding and reading a policy, with everything that it extends."""

import posixpath
from dataclasses import dataclass
from functools import cache

from mcptrust import data
from mcptrust.inputs.files import FileSource, Kind, joined
from mcptrust.inputs.loose import LooseFiles, holder, read_if_there
from mcptrust.model.location import Json
from mcptrust.policy.schema import Policy
from mcptrust.text.document import Document, Syntax, UnreadableError, parse
from mcptrust.text.records import from_json, read_record
from mcptrust.text.validation import invalid, nearest, refuse_duplicates

PRESETS = ("default", "strict", "advisory")
_USUAL_NAMES = ("mcptrust.yml", "mcptrust.yaml")
_MAX_CHAIN = 20


class MissingFileError(UnreadableError):
    """A file that was asked for by name is not there."""


@dataclass(frozen=True)
class PolicyChain:
    policy: Policy
    documents: tuple[Document, ...]
    """The user's files that make it up, the extending one first."""
    files: FileSource | None = None
    """Where they were read."""


def load_chain(files: FileSource, name: str | None) -> PolicyChain:
    """A preset, the policy at a path, or with None the one in a usual place, else the default.

    Raises `UnreadableError` with the file, the line and the cause.
    """
    name = name or _usual(files)
    if name.lower() in PRESETS:
        return PolicyChain(preset(name.lower()), ())
    files, path = holder(files, name)
    document = _read(files, posixpath.normpath(path))
    if document is None:
        raise MissingFileError(f"there is no such policy file, and the presets are {', '.join(PRESETS)}", path)
    chain = [document]
    while (parent := _extends(chain[-1])).lower() not in PRESETS:
        chain.append(_read_parent(files, chain, parent))
    merged = _preset_value(parent.lower())
    for link in reversed(chain):
        merged = _merge(merged, link.value or {})
    return PolicyChain(read_record(Policy, document, merged), tuple(chain), files)


@cache
def preset(name: str) -> Policy:
    return from_json(Policy, _preset_value(name))


def _preset_value(name: str) -> Json:
    # An installed package carries the presets; a checkout has them beside it.
    installed = data.FOLDER / "policies"
    file = (installed if installed.is_dir() else data.FOLDER.parent.parent / "policies") / f"{name}.yml"
    value = parse(file.name, file.read_bytes(), Syntax.YAML).value
    return _merge(_preset_value(value["extends"]), value) if "extends" in value else value


def policies_in_usual_places(files: FileSource) -> list[str]:
    """In any letter case, so that Linux finds what macOS and Windows do."""
    found = []
    for folder in ("", ".github"):
        real, kind = files.resolve(folder)
        names = sorted(files.children(real)) if kind is Kind.FOLDER else ()
        found += [joined(folder, name) for name in names if name.lower() in _USUAL_NAMES]
    return found


def _usual(files: FileSource) -> str:
    found = policies_in_usual_places(files)
    if len(found) > 1:
        raise UnreadableError(f"{found[1]} is a policy too; keep one of the two", found[0])
    return found[0] if found else "default"


def _read(files: FileSource, path: str) -> Document | None:
    content = read_if_there(files, path)
    if content is None:
        return None
    document = parse(path, content, Syntax.JSON if path.lower().endswith((".json", ".jsonc")) else Syntax.YAML)
    refuse_duplicates(document)
    if document.value is not None:
        read_record(Policy, document, document.value)
    return document


def _extends(document: Document) -> str:
    # A forgotten value must not leave a policy with no gate in it.
    return str((document.value or {}).get("extends") or "default").strip()


def _read_parent(files: FileSource, chain: list[Document], name: str) -> Document:
    child = chain[-1]
    path = posixpath.normpath(posixpath.join(posixpath.dirname(child.path), name.replace("\\", "/")))
    if path.startswith(("../", "/")) and not isinstance(files, LooseFiles):
        cause = "leads out of the repository; name such a policy with --policy or --org-policy"
    elif any(link.path == path for link in chain) or len(chain) > _MAX_CHAIN:
        cause = "leads back to a policy that extends it"
    elif document := _read(files, path):
        return document
    else:
        cause = f"is neither a file nor a preset; the nearest preset is '{nearest(name, PRESETS)}'"
    raise invalid(child, ("extends",), f"extends: '{name}' {cause}")


def _merge(under: Json, over: Json) -> Json:
    """Maps merge; anything else replaces. A null stays, and unsets its key when the result is validated."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merge(under.get(key), value) for key, value in over.items()}
