"""The difference between two versions of a config, with no secret of either."""

import difflib
import re
from collections.abc import Iterator

from mcptrust.adopt.fix_editor import value_at
from mcptrust.text.document import Document
from mcptrust.text.secrets import entry_secrets, redact_line

_SHORTEST_ECHO = 4


def diff(before: Document, after: Document) -> Iterator[str]:
    """Unified and unescaped. It has no context lines: a comment in one could hold a secret that nothing marks."""
    old, new = before.text.split("\n"), after.text.split("\n")
    shown_old, shown_new = _blanked(before), _blanked(after)
    known = {secret.text: secret.kind for secret in entry_secrets(before.value) if len(secret.text) >= _SHORTEST_ECHO}

    def safe(line: str) -> str:
        for secret in sorted(known, key=len, reverse=True):
            line = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", f"<redacted:{known[secret]}>", line)
        return redact_line(line)

    yield from (f"--- a/{before.path}", f"+++ b/{after.path}")
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield f"@@ -{_lines(start, end)} +{_lines(new_start, new_end)} @@"
            yield from (f"-{safe(line)}" for line in shown_old[start:end])
            yield from (f"+{safe(line)}" for line in shown_new[new_start:new_end])


def _lines(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _blanked(document: Document) -> list[str]:
    """Its lines, with each secret's place blanked; the whole value's, where escapes or folding change its spelling."""
    tokens: dict[tuple[int, int], str] = {}
    for secret in sorted(entry_secrets(document.value), key=lambda one: -len(one.text)):
        if (extent := document.extent(secret.pointer)) is None:
            continue
        written = document.text[extent[0] : extent[1]]
        mark = f"<redacted:{secret.kind}>"
        is_plain = written.count(secret.text) >= str(value_at(document.value, secret.pointer)).count(secret.text)
        token = tokens.get(extent, written)
        part = secret.text if is_plain else token
        tokens[extent] = token.replace(part, mark + "\n" * part.count("\n"))
    text = document.text
    for (start, end), token in sorted(tokens.items(), reverse=True):
        text = text[:start] + token + text[end:]
    return text.split("\n")
