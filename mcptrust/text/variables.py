"""References to variables in a config's strings. None is ever filled in from the environment."""

import re

VARIABLE = re.compile(r"\$\{|\$[A-Za-z_(]|%[A-Za-z_]\w+%|\{[\w{ ]")
"""Where a variable starts, in any client's or shell's syntax."""

_DEFAULT = re.compile(r"\$\{\w+:?[-=]([^{}]*)\}")
_BLANK = re.compile(r"<[\w-]+>")


def with_defaults(text: str) -> str:
    """What the text is when the variables that have a default, as in `${NAME:-default}`, are not set."""
    return _DEFAULT.sub(r"\1", text) if "${" in text else text


def has_variable(text: str) -> bool:
    """Whether something is still to be filled in: a variable, or a blank such as `<host>`."""
    return bool(VARIABLE.search(text) or _BLANK.search(text))
