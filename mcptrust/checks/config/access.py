"""How much of the host a server is given: container escapes (MTC-CFG-002) and whole folders (MTC-CFG-005)."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from mcptrust import catalogue
from mcptrust.checks.options import Form, Option, word_class
from mcptrust.commands.trace.tables import pattern
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Ecosystem, Launch, Target

CONTAINER_ESCAPE = catalogue.rule("MTC-CFG-002")
WIDE_FILE_ACCESS = catalogue.rule("MTC-CFG-005")

_VOLUME_SOURCE = re.compile(r"(?:[A-Za-z]:(?=[/\\]))?(?:\$\{[^{}]*\}|[^:])*+(?=:)")
_MOUNT_SOURCE = re.compile(r"(?i)(?:^|,)\"?(?:source|src)=([^,\"]*)")
_RAW_DEVICE = re.compile(r"/dev/(?:k?mem|[shv]d[a-z]|xvd[a-z]|nvme\d|dm-\d|mapper/)")
_LIST_SEPARATOR = re.compile(r"[,;]|:(?=[~$])|(?<=\w\w):(?=/)")


def detect(target: Target, options: Sequence[Option]) -> Iterator[Finding]:
    launch = target.launch or Launch()
    in_container = any(package.ecosystem is Ecosystem.OCI for package in launch.packages)
    serves_files = any("filesystem" in word.lower() for word in (launch.command or "", *launch.args))
    for option in options:
        mounted = _mounted(option)
        if how := _escape(option, mounted):
            yield option.finding(CONTAINER_ESCAPE, f"The container {how}.", target)
        elif option.for_engine and option.name == "--security-opt" and re.search("[=:]unconfined", option.value):
            message = "The container runs without one of the kernel's restrictions."
            yield option.finding(CONTAINER_ESCAPE, message, target, Severity.MEDIUM, Confidence.STRONG)
        elif target.is_server:
            # Without a mount, a container's folders are its own.
            granted = _granted(option, serves_files) if option.is_launch and not in_container else []
            if extent := next(filter(None, map(_extent, [mounted] if mounted else granted)), None):
                yield option.finding(WIDE_FILE_ACCESS, f"The server is given {extent}.", target)


def _normal(path: str) -> str:
    return posixpath.normpath(re.sub(r"[/\\]+", "/", path.strip("\"' ")))


def _mounted(option: Option) -> str | None:
    """The host's side of a mount."""
    if option.for_engine and option.name == "--mount":
        source = _MOUNT_SOURCE.search(option.value)
        return _normal(source[1]) if source else None
    in_manifest = option.form is Form.KEY and option.name == "volumes"
    if in_manifest or (option.for_engine and option.name in ("-v", "--volume")):
        source = _VOLUME_SOURCE.match(option.value)
        return _normal(source[0]) if source else None
    return None


def _escape(option: Option, mounted: str | None) -> str | None:
    if mounted:
        if pattern("engine_socket").search(mounted):
            return "has the container engine's socket, with which it can start a privileged one"
        if pattern("whole_disk").fullmatch(mounted):
            return "has the host's root folder"
        return f"has the host's {mounted}" if mounted in word_class("container", "host_folders") else None
    if not option.for_engine:
        return None
    value = option.value.lower()
    match option.name:
        case "--privileged" if value not in ("false", "0", "f"):
            return "is privileged"
        case "--use-api-socket" if value not in ("false", "0", "f"):
            return "has the container engine's socket, with which it can start a privileged one"
        case "--pid" if value == "host":
            return "shares the host's processes"
        case "--cap-add" if {*value.replace("cap_", "").split(",")} & word_class("container", "capabilities"):
            return f"has the capability {option.value}"
        case "--device" if _RAW_DEVICE.match(value):
            return "has the host's raw disk or memory"
    return None


def _granted(option: Option, serves_files: bool) -> list[str]:
    """The folders that a setting may hand to the server."""
    if option.program in ("cd", "pushd") or option.name.lstrip("-").lower() in word_class("settings", "starting"):
        return []
    grants = not option.words.isdisjoint(word_class("settings", "granting"))
    if option.form is Form.ARGUMENT or (option.form is Form.OPTION and serves_files):
        return [option.value]
    is_url_path = {"root", "path"} <= option.words and not serves_files
    return _LIST_SEPARATOR.split(option.value) if grants and not is_url_path and option.form is not Form.KEY else []


def _extent(folder: str) -> str | None:
    path = _normal(folder)
    if pattern("whole_disk").fullmatch(path):
        return "a whole disk"
    return "a whole home folder" if pattern("home").fullmatch(path) else None
