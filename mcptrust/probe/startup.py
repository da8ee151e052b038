"""MTC-ACT-006: what a stdio server touches while it starts and lists, traced in a sandbox with no network."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcptrust import catalogue
from mcptrust.client.destination import Program
from mcptrust.client.plan import Plan
from mcptrust.client.processes import Processes
from mcptrust.client.session import Session
from mcptrust.model.levels import Severity
from mcptrust.model.options import Access
from mcptrust.net.errors import ServerError
from mcptrust.net.guard import is_loopback
from mcptrust.probe.exchange import Exchange
from mcptrust.probe.patterns import pattern
from mcptrust.probe.results import Result, failed, passed, unknown

RULE = catalogue.rule("MTC-ACT-006")

_SYSCALLS = (
    "execve,connect,sendto,sendmsg,sendmmsg,?open,openat,?creat,"
    "?mkdir,mkdirat,?unlink,unlinkat,?rename,?renameat,?renameat2"
)
# The launcher's own downloads were made by the first start, and are not the server's doing.
_OFFLINE = {
    "npm_config_offline": "true",
    "UV_OFFLINE": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "NO_PROXY": "*",
    "no_proxy": "*",
}
_CALL = re.compile(r"\d+\s+(\w+)\((.*)")
_STRING = re.compile(r'"((?:\\x[0-9a-f]{2})*)"')
_PORT = re.compile(r"sin6?_port=htons\((\d+)\).*?" + _STRING.pattern)
_DNS_QUESTION = re.compile(rb"..\x01.\x00\x01\x00\x00\x00\x00\x00.([\x01-\x3f][^\x00]*)\x00", re.DOTALL)
_WRITING = re.compile(r"O_(WRONLY|RDWR|CREAT|TRUNC)")
_MAX_TRACE_BYTES = 64 << 20
_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Record:
    """Attempts count: inside the sandbox, most of them fail."""

    hosts: set[str] = field(default_factory=set)
    credentials: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    """Beyond the runtime's and the packages' own files."""
    processes: set[str] = field(default_factory=set)


def check(plan: Plan, access: Access, processes: Processes, home: Path) -> Result:
    """Start the server once more, in the home where its packages already are."""
    program = plan.destination
    assert isinstance(program, Program)
    tracer = _tracer(processes.new_home({}), home, program.cwd)
    if tracer is None:
        return unknown(RULE, "Not run: it needs Linux, and a bubblewrap and an strace that work here.")
    command, log = tracer
    traced = replace(program, argv=(*command, *program.argv), env={**program.env, **_OFFLINE})
    listed = _lists(Session(replace(plan, destination=traced), access, processes, home))
    with log.open(errors="replace") as file:
        record = read_trace(file.readlines(_MAX_TRACE_BYTES), program.cwd, home)
    parts = {
        "hosts": record.hosts,
        "credential files": record.credentials,
        "files written": record.written,
        "files read": record.read,
        "processes": record.processes,
    }
    shown = {title: plan.scrubber.quote(_some(names), 2000) for title, names in parts.items()}
    lines = [f"{title}: {names}" for title, names in shown.items() if names]
    seen = Exchange("start and list, with no network and a read-only disk", "\n".join(lines))
    verbs = {"credential files": "open", "hosts": "reach", "files written": "write"}
    if tried := [f"{verb} {shown[title]}" for title, verb in verbs.items() if shown[title]]:
        severity = Severity.HIGH if record.credentials else None
        return failed(RULE, f"While starting, the server tried to {'; to '.join(tried)}.", seen, severity=severity)
    if not listed or log.stat().st_size > _MAX_TRACE_BYTES:
        return unknown(
            RULE, "The record is incomplete: in the sandbox, the server did not get through a listing.", seen
        )
    return passed(
        RULE, "It tried to reach no host and to open no credential file, and wrote only to its temporary home.", seen
    )


def _lists(session: Session) -> bool:
    """In one era only: a second start would write over the log."""
    try:
        with session.connect() as client:
            session.list_era(client)
    except ServerError:
        return False
    return True


def _tracer(scratch: Path, home: Path, cwd: Path) -> tuple[list[str], Path] | None:
    """The words to put before a command, and the log that they write. The traced server cannot write to it."""
    strace, bwrap, true = map(shutil.which, ("strace", "bwrap", "true"))
    if sys.platform != "linux" or not (strace and bwrap and true):
        return None
    # With a resolver on loopback, a look-up is sent, and so can be read, though nothing answers it.
    (resolver := scratch / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
    log = scratch / "trace"
    command = [strace, "-f", "-qq", "-xx", "-s", "300", "-e", f"trace={_SYSCALLS}", "-o", str(log)]
    command += [bwrap, "--unshare-net", "--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"]
    command += [
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "--tmpfs",
        "/run",
        "--bind",
        str(home),
        str(home),
    ]
    if os.path.lexists("/etc/resolv.conf"):
        command += ["--ro-bind", str(resolver), os.path.realpath("/etc/resolv.conf")]
    command += ["--chdir", str(cwd), "--"]
    try:
        subprocess.run([*command, true], check=True, capture_output=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    return command, log


def read_trace(lines: Iterable[str], cwd: Path, home: Path) -> Record:
    """The record in the log of `strace -f -xx bwrap ...`."""
    record = Record()
    programs = 0
    for name, arguments in (match.groups() for match in map(_CALL.match, lines) if match):
        texts = [_decode(text) for text in _STRING.findall(arguments)]
        programs += name == "execve"
        # Until the second program, it is bubblewrap that builds the sandbox.
        if programs < 2 or not texts:
            continue
        if name == "execve":
            record.processes.update([] if "ENOENT" in arguments else [Path(os.fsdecode(texts[0])).name])
        elif name == "connect" or name.startswith("send"):
            record.hosts.update(_hosts(arguments, texts))
        elif texts[0].startswith(b"/") or not arguments[0].isdigit():
            is_write = not name.startswith("open") or bool(_WRITING.search(arguments))
            _note_file(record, _display(cwd / os.fsdecode(texts[0]), cwd, home), is_write, arguments)
    return record


def _hosts(arguments: str, texts: list[bytes]) -> Iterator[str]:
    if address := _PORT.search(arguments):
        host = _decode(address[2]).decode(errors="replace")
        if not (is_loopback(host) and address[1] in ("0", "53")):
            yield f"{host} port {address[1]}"
    for question in filter(None, map(_DNS_QUESTION.match, texts)):
        labels, rest = [], question[1]
        while rest:
            labels.append(rest[1 : 1 + rest[0]].decode(errors="replace"))
            rest = rest[1 + rest[0] :]
        yield ".".join(labels)


def _note_file(record: Record, path: str, is_write: bool, arguments: str) -> None:
    if pattern("credential_path").search(path):
        record.credentials.add(path)
    elif path == "~" or path.startswith(("~/", "/dev/", "/proc/")):
        return
    elif is_write and "EEXIST" not in arguments:
        record.written.add(path)
    elif not ("= -1" in arguments or "O_DIRECTORY" in arguments or is_write or pattern("runtime_path").search(path)):
        record.read.add(path)


def _display(path: Path, cwd: Path, home: Path) -> str:
    path = Path(os.path.normpath(path))
    for folder, name in ((home, "~"), (cwd, ".")):
        if path.is_relative_to(folder):
            return "/".join([name, *path.relative_to(folder).parts])
    return str(path)


def _decode(text: str) -> bytes:
    return bytes.fromhex(text.replace("\\x", ""))


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(sorted(names)[:_SHOWN]) + more
