"""Seeing through `mcptrust proxy`, so that wrapping a pinned server leaves it the same server."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mcptrust.commands.launchers import read_call
from mcptrust.commands.words import Word, program

# Ways to start an installed copy, or one from a git URL. A registry's package of this name is a stranger's, and
# a relative path is the repository's own program: both are judged as the servers that they are.
_INSTALLED = r"""(?ix) mcptrust(\.exe)?
      | (/|~/|[a-z]:[\\/]) ([^\0]*[\\/])? mcptrust(\.exe)?
      | ((/|~/|[a-z]:[\\/]) ([^\0]*[\\/])?)? (python[\d.]*|py)(\.exe)? \0 -m \0 mcptrust
      | uv \0 run \0 mcptrust
      | uvx \0 --from \0 git\+[^\0]+ \0 mcptrust"""


class Proxied(NamedTuple):
    wrapper: Sequence[Word]
    """Everything before the server's command."""
    inner: Sequence[Word]
    notable: list[str]
    """The wrapper's words that a reviewer must approve: all but `mcptrust proxy --server NAME --`."""


def behind_proxy(words: Sequence[Word]) -> Proxied | None:
    texts = [word.text for word in words]
    if "proxy" not in texts[:5]:
        return None
    start = texts.index("proxy")
    if not start or program(texts[start - 1]) != "mcptrust" or not re.fullmatch(_INSTALLED, "\0".join(texts[:start])):
        return None
    call = read_call(words[start - 1 :])
    end = len(words) - len(call.rest) if call else len(words)
    if end == len(words) or texts[end - 1] != "--":
        return None
    options = texts[start + 1 : end - 1]
    server = options.index("--server") if "--server" in options else len(options)
    others = [text for text in options[:server] + options[server + 2 :] if not text.startswith("--server=")]
    return Proxied(words[:end], words[end:], others if texts[0] == "mcptrust" else texts[:start] + others)
