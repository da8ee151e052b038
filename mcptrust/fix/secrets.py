"""Replacing a literal secret with a reference to a variable, in the client's own syntax."""

import json
import re
from collections.abc import Iterator
from itertools import chain, count

from mcptrust.fix.editor import Edit, Editing, Editor, Splice, with_value
from mcptrust.inputs.clients import client
from mcptrust.model.location import Json, Pointer, value_at
from mcptrust.model.target import Target
from mcptrust.text.identifiers import words_of
from mcptrust.text.secrets import PLACEHOLDER, Secret

_DEFAULT = re.compile(r"\$\{(?:env:)?(?P<name>\w+)(?P<default>:?[-=][^{}]*)\}")
_REFERENCE = re.compile(r"([A-Z_]*)VAR")
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]*")
_EXPANDED = ("command", "args", "env", "url", "headers")
"""The fields in which every client that has variables fills them in."""


class UnfixableError(Exception):
    """The text is a clause that says why, and what to do by hand."""


class Names:
    """Chooses variables: one for each secret, wherever it is written, and never one for two."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()

    def of(self, secret: Secret, server: str, prefix: str = "") -> str:
        """`prefix` is what the client needs a name to start with."""
        if (secret.text, prefix) not in self._given:
            own = _words(PLACEHOLDER.sub("", server)) or ["MCP"]
            key = [word for word in _words(secret.name) if word not in ("x", "authorization", "bearer")]
            long = "_".join(dict.fromkeys(word.upper() for word in [*own, *(key or ["token"])]))
            long = f"MCP_{long}" if long[0].isdigit() else long
            as_written = [secret.name] if _VARIABLE_NAME.fullmatch(secret.name) and "_" in secret.name else []
            wishes = chain(as_written, [long], (f"{long}_{number}" for number in count(2)))
            names = (prefix + wish.removeprefix(prefix) for wish in wishes)
            self._given[secret.text, prefix] = name = next(name for name in names if name not in self._taken)
            self._taken.add(name)
        return self._given[secret.text, prefix]


def _words(name: str) -> list[str]:
    """Those that a variable's name can hold."""
    return [word for word in words_of(name) if word.isascii()]


def refer(editor: Editor, target: Target, secret: Secret, names: Names) -> Editing[str]:
    """Rewrite a secret, whose pointer starts at the entry, and return the variable that now stands for it."""
    pointer = (*target.location.pointer, *secret.pointer)
    value = str(value_at(editor.document.value, pointer))
    owner = client(target.client)
    fields = target.launch.pointers if target.launch else {}
    start, end = secret.start, secret.end
    if default := next((one for one in _DEFAULT.finditer(value) if one.start() < start < one.end()), None):
        name, (start, end), reference = default["name"], default.span("default"), ""
    elif target.client == "codex":
        return (yield from _pass_by_name(editor, target.location.pointer, secret, names.of(secret, target.name)))
    elif owner.reference is None:
        raise UnfixableError(f"no variable syntax is known for {owner.name}; move the secret out of the repository")
    elif not any(secret.pointer[: len(fields[field])] == fields[field] for field in _EXPANDED if field in fields):
        raise UnfixableError(f"{owner.name} may not fill in a variable in this field; move the secret by hand")
    else:
        before, prefix, after = _REFERENCE.split(owner.reference)
        name = names.of(secret, target.name, prefix)
        reference = before + name + after
        if secret.kind == "private-key" and value.startswith("-----"):
            start, end = 0, len(value)
    if not (yield editor.replacement(pointer, start, end, reference)):
        raise UnfixableError("the way it is written cannot be edited safely; replace it by hand")
    return name


def _pass_by_name(editor: Editor, entry_pointer: Pointer, secret: Secret, name: str) -> Editing[str]:
    """Codex expands nothing. It has keys that name variables, so the literal's own key goes and one of those comes."""
    entry = value_at(editor.document.value, entry_pointer)
    *holder, key = secret.pointer
    value = value_at(entry, secret.pointer)
    lead = value[: secret.start] if secret.end == len(value) else None
    new: Json
    if holder == ["env"] and lead == "":
        name, setting, new = str(key), "env_vars", [str(key), *entry.get("env_vars", [])]
    elif (secret.pointer, lead) == (("bearer_token",), "") or (holder == ["http_headers"] and lead == "Bearer "):
        setting, new = "bearer_token_env_var", name
    elif holder == ["http_headers"] and lead == "":
        setting, new = "env_http_headers", {key: name, **entry.get("env_http_headers", {})}
    else:
        raise UnfixableError("Codex takes variables only for `env` and headers; pass the secret that way")
    remaining = {other: child for other, child in value_at(entry, tuple(holder)).items() if other != key}
    changed = with_value(entry, tuple(holder), remaining) | {setting: new}
    addition = _addition(editor, entry_pointer, setting, new)
    removals = _removals(editor, (*entry_pointer, *secret.pointer))
    if not (addition and (yield Edit(entry_pointer, changed, [[addition, removal] for removal in removals]))):
        raise UnfixableError(f"the way it is written cannot be edited safely; name a variable in `{setting}`")
    return name


def _addition(editor: Editor, entry_pointer: Pointer, setting: str, new: Json) -> Splice | None:
    """The first member of an inline list or table that is there, or else a new line after the command or URL."""
    document = editor.document
    if isinstance(new, dict):
        member = " = ".join(map(json.dumps, next(iter(new.items()))))
        written = f"{{ {member} }}"
    else:
        member = json.dumps(new[0])
        written = f"[{member}]" if isinstance(new, list) else json.dumps(new)
    if present := document.extent((*entry_pointer, setting)):
        return Splice(present[0] + 1, present[0] + 1, member + (", " if len(new) > 1 else ""))
    anchor = document.extent((*entry_pointer, "command")) or document.extent((*entry_pointer, "url"))
    if anchor is None:
        return None
    line = document.text[document.text.rfind("\n", 0, anchor[0]) + 1 : anchor[0]]
    line_end = _line_end(document.text, anchor[1])
    return Splice(line_end, line_end, f"\n{line[: len(line) - len(line.lstrip())]}{setting} = {written}")


def _removals(editor: Editor, pointer: Pointer) -> Iterator[Splice]:
    """A TOML pair with its whole line, with the comma after it, with the one before it, or alone."""
    text, extent = editor.document.text, editor.document.extent(pointer)
    if extent is None:
        return
    line_start = text.rfind("\n", 0, extent[0]) + 1
    key = re.compile(rf"""(?:\w+\.)?["']?{re.escape(str(pointer[-1]))}["']?\s*=\s*$""").search(
        text, line_start, extent[0]
    )
    if key is None:
        return
    start, end = key.start(), extent[1]
    before, after = text[line_start:start], text[end : _line_end(text, end)]
    if not before.strip() and not after.strip():
        yield Splice(line_start, end + len(after) + 1, "")
    if after.lstrip().startswith(","):
        yield Splice(start, end + len(after) - len(after.lstrip(", \t")), "")
    if before.rstrip().endswith(","):
        yield Splice(line_start + len(before.rstrip()) - 1, end, "")
    yield Splice(start, end, "")


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return end if end >= 0 else len(text)
