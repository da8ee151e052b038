"""MTC-NET-002 to -006: what a launch executes, and how its server is reached."""

import ipaddress
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from mcptrust.checks.options import Form, Option, entry_finding, options_of
from mcptrust.checks.settings import Settings
from mcptrust.checks.shell import arbitrary_code, as_line, pattern, program_name, word_class
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Pointer
from mcptrust.model.target import Command, Ecosystem, Launch, Outcome, Target
from mcptrust.text.variables import has_variable, with_defaults

_ANSWERED = (Outcome.PASS, Outcome.FAIL)
_ALL_INTERFACES = re.compile(r"(?:\w+://)?(?:0\.0\.0\.0|\[::\]|\*)(?::\d+)?/?|::")
_PRIVATE_SUFFIXES = (".internal", ".local", ".lan", ".svc", ".home.arpa", ".test", ".ts.net")
_FIXED_URL = re.compile(r"@v?\d+\.\d+\.\d+|\b[0-9a-f]{40}\b")
_SCRIPT_URL = re.compile(r"https?://[^\s?#]+\.(?:py|m?[jt]sx?|hta|msi|sct)(?:[?#].*)?", re.IGNORECASE)
# What mkdtemp makes is private to its owner and cannot be foreseen.
_SHARED_TEMPORARY = re.compile(r"(?:(?!tmp[\w.]{6,}/)[^/]+/)?[^/]+|\..*")


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    if launch := target.launch:
        yield from _execution(target, launch)
        yield from _endpoint(target, launch)
        yield from _binding(target, launch)


def _execution(target: Target, launch: Launch) -> Iterator[Finding]:
    """One finding a string: a script is met again as the commands that it holds."""
    reported: set[Pointer] = set()
    for command in launch.commands:
        if not command.argv or not reported.isdisjoint(command.pointers):
            continue
        line = " ".join(command.argv)
        words = [with_defaults(word) for word in command.argv]
        if how := arbitrary_code(with_defaults(command.script or "")) or arbitrary_code(as_line(words)):
            index, certain = _telling_word(command), True
        elif source := _unreviewed_program(command, launch.cwd):
            how, index, certain = source
        else:
            continue
        reported.update(command.pointers if certain else ())
        levels = (None, None) if certain else (Severity.MEDIUM, Confidence.HEURISTIC)
        yield entry_finding("MTC-NET-002", f"The command {how}.", target, command.pointers[index], line, *levels)


def _telling_word(command: Command) -> int:
    lengths = [len(word) if " " in word or "(" in word else 0 for word in command.argv]
    return lengths.index(max(lengths))


def _unreviewed_program(command: Command, cwd: str | None) -> tuple[str, int, bool] | None:
    """How, at which word, and whether beyond doubt, the program or its script is not the repository's or a package."""
    words = [with_defaults(word).replace("\\", "/") for word in command.argv]
    program = program_name(words[0])
    runs_script = any(program in word_class("programs", name) for name in ("shells", "interpreters", "url_runners"))
    operands = (index for index, word in enumerate(words) if index and not word.startswith("-") and word != "run")
    script = next(operands, None) if (runs_script or program in ("source", ".")) and not command.script else None
    if script and program in word_class("programs", "url_runners") and _SCRIPT_URL.fullmatch(words[script]):
        return "runs a script straight from a URL", script, not _FIXED_URL.search(words[script])
    for index in filter(None, [script]) if "/" not in words[0] else (0, *filter(None, [script])):
        path = words[index]
        if cwd and re.match(r"\./|[\w-]+\.\w+$", path):
            path = f"{with_defaults(cwd)}/{path}".replace("\\", "/")
        path = posixpath.normpath(path)
        if folder := pattern("temporary_folder").match(path):
            certain = bool(_SHARED_TEMPORARY.fullmatch(path[folder.end() :]))
            return "runs a program from a temporary folder, where anyone can put one", index, certain
    return None


def _endpoint(target: Target, launch: Launch) -> Iterator[Finding]:
    url = with_defaults(launch.url or "").strip()
    try:
        # Browsers and Node end the host at a backslash.
        parts = urlsplit(url.replace("\\", "/"))
        host = (parts.hostname or "").rstrip(".")
    except ValueError:
        return
    if parts.scheme not in ("http", "https", "ws", "wss") or not host:
        return
    pointer, origin = launch.pointers.get("url", ()), f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    address = _address(host)
    if address and address.is_unspecified:
        message = f"The URL names {host}, so the server probably listens on every interface."
        yield entry_finding("MTC-NET-004", message, target, pointer, origin, confidence=Confidence.HEURISTIC)
    elif (address and address.is_loopback) or host == "localhost" or host.endswith(".localhost"):
        if not any(one.rule == "MTC-HTTP-001" and one.outcome in _ANSWERED for one in target.checks):
            message = f"A web page can reach {origin} unless the server checks Origin and Host."
            yield entry_finding("MTC-NET-006", message, target, pointer, origin)
    else:
        yield entry_finding("MTC-NET-005", f"The server is remote, at {origin}.", target, pointer, origin)
        if parts.scheme in ("http", "ws"):
            private = not address.is_global if address else "." not in host or host.endswith(_PRIVATE_SUFFIXES)
            confidence = Confidence.HEURISTIC if private or has_variable(host) else None
            message = f"Traffic to {origin} is not encrypted."
            yield entry_finding("MTC-NET-003", message, target, pointer, origin, confidence=confidence)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _binding(target: Target, launch: Launch) -> Iterator[Finding]:
    options = options_of(launch)
    engine = [option for option in options if option.for_engine]
    # Inside a container every interface is the container's own.
    boxed = any(package.ecosystem is Ecosystem.OCI for package in launch.packages) and not any(
        option.name in ("--network", "--net") and option.value == "host" for option in engine
    )
    for option in options:
        if option.for_engine and _publishes_to_all(option):
            message = "The container's port is published on every interface of the host."
        elif not boxed and _binds_to_all(option):
            message = "The server listens on every interface."
        else:
            continue
        yield entry_finding("MTC-NET-004", message, target, option.pointer, str(option))


def _publishes_to_all(option: Option) -> bool:
    if option.name not in ("-p", "--publish"):
        return option.name in ("-P", "--publish-all")
    address = option.value.rsplit(":", 2)[:-2]
    return not address or address[0] in ("", "0.0.0.0", "[::]")


def _binds_to_all(option: Option) -> bool:
    names_address = option.name in ("-H", "-h", "-b") or not option.words.isdisjoint(word_class("settings", "binding"))
    if option.form is Form.KEY or not names_address or not _ALL_INTERFACES.fullmatch(option.value):
        return False
    # `ALLOWED_HOST=*` is about the Host header.
    return option.value != "*" and "allowed" not in option.words
