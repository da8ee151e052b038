"""Filling the references in a config, in every client's syntax, from values that the caller allows."""

import re
from collections.abc import Mapping

_REFERENCE = re.compile(
    r"""
      \$\{\{ \s* (?:secrets|vars|inputs|env) \. (?P<workflow>[\w.-]+) \s* \}\}
    | \$\{ (?:env:|localEnv:|input:|user_config\.)? (?P<braced>[\w.-]+|/) (?: :- (?P<default>[^{}]*) )? \}
    | \{env: (?P<opencode>\w+) \}
    | \$ (?P<bare>[A-Za-z_]\w*)
    | % (?P<windows>[A-Za-z_]\w*) %
    """,
    re.VERBOSE | re.ASCII,
)


def expand(text: str, values: Mapping[str, str], missing: set[str] | None = None) -> str:
    """Fill the references that `values` or a default can. The rest stay as written, and their names join `missing`.

    An input such as `${input:api-key}` is known as `API_KEY` too. A value is never expanded again.
    """

    def fill(match: re.Match[str]) -> str:
        name = _name(match)
        value = values.get(name, values.get(_as_variable(name)))
        if not value and match["default"] is not None:
            return match["default"]
        # `$1x` and `%2F%` are more often plain text than references.
        if value is None and missing is not None and (name.isupper() if match["bare"] else not match["windows"]):
            missing.add(_as_variable(name) if ":" in match[0] or not name.isidentifier() else name)
        return match[0] if value is None else value

    return _REFERENCE.sub(fill, text)


def referenced(text: str) -> set[str]:
    """The names of the variables that a text can be filled from."""
    return {spelling for match in _REFERENCE.finditer(text) for spelling in (_name(match), _as_variable(_name(match)))}


def _name(match: re.Match[str]) -> str:
    return match["workflow"] or match["braced"] or match["opencode"] or match["bare"] or match["windows"]


def _as_variable(name: str) -> str:
    return re.sub(r"\W", "_", name).upper()
