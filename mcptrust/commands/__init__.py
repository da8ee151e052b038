"""Commands and scripts: how they are parsed, what they fetch, and what they do. Nothing here runs or reads a file.

`walk.py` walks shell text with the grammars in `bash.py` and `windows.py`, `unwrap.py` finds the package behind a
command's wrappers, and `trace/` follows values to the hostile acts that the checks report.
"""

from collections.abc import Mapping, Sequence

from mcptrust.model.location import Location
from mcptrust.model.target import Command

_SHELLS = {"posix": ("sh", "-c"), "powershell": ("pwsh", "-Command"), "cmd": ("cmd", "/c")}
_INTERPRETERS = {"python": ("python", "-c"), "javascript": ("node", "-e"), "typescript": ("tsx", "-e")}


def read_command(
    command: str | Sequence[str], location: Location, shell: str = "posix", *, automatic: bool = True
) -> tuple[Command, ...]:
    """Shell text, or a program with its arguments, as commands of a target: itself, then its notable parts.

    `shell` may also be `python`, `javascript` or `typescript`. Where `location` has a span, that is the text's first
    line, and findings get their own.
    """
    from mcptrust.commands.parts import parts_of, redacted
    from mcptrust.commands.trace import trace_words
    from mcptrust.text.secrets import redact_line

    script = redact_line(command) if isinstance(command, str) else None
    argv = redacted(command) if script is None else (*(_SHELLS | _INTERPRETERS)[shell], script)
    if not argv:
        return ()
    whole = Command(argv, ((),) * len(argv), script, location, automatic)
    return (whole, *parts_of(trace_words(argv), location, automatic, is_file=False))


def read_variables(variables: Mapping[str, str], location: Location, *, automatic: bool = True) -> tuple[Command, ...]:
    """A map of environment variables at `location`, as a command that sets them."""
    from mcptrust.text.secrets import redact_entry

    clean = redact_entry({"env": dict(variables)})["env"]
    argv = ("env", *(f"{name}={value}" for name, value in clean.items()))
    return (Command(argv, ((), *((name,) for name in clean)), None, location, automatic, nested=True),) if clean else ()
