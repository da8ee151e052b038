"""Secrets behind an encoding: JSON as Base64, and percent-encoded text."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

from mcptrust.text.secrets.values import SECRET_KEYS, SURE, UNSURE, Hit, key_kind

# These are the ways in which `{"`, `{ `, `{` and a line end, `[{` and `["` start in Base64.
_BASE64_JSON = re.compile(
    r"(?<![A-Za-z0-9])(?:ey[JIA]|ew[o0]|W3s|WyJ)(?:[\w+/-]|%2[BbFf]){13,}+(?:=|%3[Dd])*+", re.ASCII
)
_ESCAPE_OR_CHARACTER = re.compile(r"%(?:25)?([2-7][0-9A-Fa-f])|.", re.DOTALL)
_ENCODED_PUNCTUATION = re.compile(r"%(?:25)?(?:2[02]|3[AaDd])")
_MOST_PATH_STEPS = 8


def find_in_base64(text: str, find: Callable[[str], list[Hit]]) -> Iterator[Hit]:
    """Each run of Base64 that is JSON with a secret in it. All of the run is hidden, since any part can be decoded."""
    for match in _BASE64_JSON.finditer(text):
        run = match[0]
        # In a URL's path, more steps can follow.
        for _ in range(_MOST_PATH_STEPS):
            if (value := _decoded(run)) is not None or "/" not in run:
                break
            run = run.rpartition("/")[0]
        if value is not None and (hits := find(value)):
            kind = UNSURE if all(hit.kind == UNSURE for hit in hits) else SURE
            yield Hit(match.start(), match.start() + len(run), kind, "config", is_recent=True)


def _decoded(run: str) -> str | None:
    try:
        return json.dumps(json.loads(base64.urlsafe_b64decode(unquote(run) + "==")))
    except (ValueError, RecursionError):
        return None


def find_percent_encoded(text: str, find: Callable[[str], list[Hit]]) -> Iterator[Hit]:
    """What `find` sees once the text is decoded, at its place in the encoded text."""
    if not _ENCODED_PUNCTUATION.search(text):
        return
    units = list(_ESCAPE_OR_CHARACTER.finditer(text))
    starts = [*(unit.start() for unit in units), len(text)]
    for hit in find("".join(chr(int(unit[1], 16)) if unit[1] else unit[0] for unit in units)):
        if hit.kind != UNSURE or key_kind(hit.name) in SECRET_KEYS:
            yield hit._replace(start=starts[hit.start], end=starts[hit.end], is_recent=True)
