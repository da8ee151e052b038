"""Running the proxy on stdin and stdout, from a plan to the end of the client's input."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from mcptrust.client.messages import (
    INTERNAL_ERROR,
    MAX_MESSAGE_BYTES,
    PARSE_ERROR,
    Closed,
    Event,
    Failed,
    Junk,
    LongLine,
    Received,
    is_request,
    read_lines,
    to_events,
)
from mcptrust.model.location import Json
from mcptrust.net.errors import ServerError
from mcptrust.net.threads import in_background, spawn
from mcptrust.proxy.audit.writer import AuditLog
from mcptrust.proxy.downstream import Downstream, write_message
from mcptrust.proxy.explain import make_explainer
from mcptrust.proxy.group import ServerGroup
from mcptrust.proxy.plan import Plan
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.rpc import CallError
from mcptrust.proxy.server import Server
from mcptrust.proxy.tasks import from_threads, refuse

_DRAIN_SECONDS = 10.0
"""How long answers are still owed to a client that has closed its output. A signal ends the wait."""
_HANDSHAKE_SECONDS = 5.0
_UPKEEP_SECONDS = 0.5
# Some SDKs write the id before the params, and some after.
_ID, _PLAIN = rb'"id"\s*:\s*(?:(\d{1,18})|"([^"\\]*)")\s*', rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*'
_OUTER_ID = (re.compile(rb"^\s*\{(?:%s,)*\s*%s," % (_PLAIN, _ID)), re.compile(rb",\s*%s(?:,%s)*\}\s*$" % (_ID, _PLAIN)))


@dataclass(frozen=True, slots=True)
class Options:
    timeout: float
    explain: bool
    warn: Callable[[str], None]
    """Writes one line to stderr."""


def serve(plan: Plan, log: AuditLog, options: Options) -> None:
    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(_serve(plan, log, options))


def refuse_handshake(reason: str) -> None:
    """Tell the client why the proxy cannot start. Most clients hide stderr, and would show only "Connection closed"."""
    error = CallError(INTERNAL_ERROR, f"mcptrust proxy cannot start: {reason}").error

    def answer() -> None:
        for event in _client_events():
            if isinstance(event, Received) and is_request(event.message):
                write_message({"jsonrpc": "2.0", "id": event.message["id"], "error": error})
                # A client whose `server/discover` is refused goes on to `initialize`.
                if event.message["method"] != "server/discover":
                    return

    with suppress(OSError, ValueError, AttributeError):
        if not sys.stdin.isatty():
            in_background(answer).result(_HANDSHAKE_SECONDS)


async def _serve(plan: Plan, log: AuditLog, options: Options) -> None:
    explainer = make_explainer(plan.runtime.explain_model, log, options.warn) if options.explain else None
    recorder = Recorder(log, plan.enforcing, options.warn, explainer)
    downstream = Downstream(recorder)
    group = ServerGroup(plan, options.timeout, downstream, recorder)
    server = Server(downstream, group, recorder)
    ended = asyncio.Event()

    def take(event: Event) -> None:
        if isinstance(event, Received):
            server.receive(event)
        elif isinstance(event, Closed):
            ended.set()
        else:
            request_id, fault = (
                (event.request_id, event.error.cause) if isinstance(event, Failed) else (None, "it is not JSON-RPC")
            )
            refuse(downstream.peer, request_id, CallError(PARSE_ERROR, f"mcptrust refused a message: {fault}"))
            downstream.record_malformed(fault)

    def read_client(deliver: Callable[[Event], None]) -> None:
        with suppress(OSError):
            for event in _client_events():
                deliver(event)
        deliver(Closed(ServerError("closed its output")))

    async def until_end() -> None:
        await ended.wait()
        for stream_id in list(downstream.streams):
            downstream.tasks.cancel(stream_id)
        await downstream.tasks.drain(_DRAIN_SECONDS)

    loop, running = asyncio.get_running_loop(), asyncio.create_task(until_end())
    loop.set_exception_handler(lambda _, context: recorder.report(context.get("exception") or RuntimeError()))
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, running.cancel)
    spawn(read_client, from_threads(take))
    downstream.tasks.start(_maintain(log))
    try:
        await running
    finally:
        await downstream.tasks.stop()
        await asyncio.gather(group.close(), *([explainer.close()] if explainer else []))


async def _maintain(log: AuditLog) -> None:
    while True:
        log.maintain()
        await asyncio.sleep(_UPKEEP_SECONDS)


def _client_events() -> Iterator[Received | Junk | Failed | Closed]:
    """A message over a limit fails alone: the next line is read as usual."""
    for line in read_lines(partial(os.read, sys.stdin.fileno()), skip_long=True):
        if isinstance(line, LongLine):
            yield Failed(_outer_id(line), ServerError(f"it is larger than {MAX_MESSAGE_BYTES >> 20} MiB"))
            continue
        try:
            yield from to_events(line)
        except ServerError:
            yield Failed(_outer_id(line), ServerError("it is nested too deeply"))


def _outer_id(line: bytes) -> Json:
    """The id of a message that cannot be parsed, so that its sender is not left waiting. None if it is not plain."""
    for found in filter(None, (_OUTER_ID[0].match(line[:512]), _OUTER_ID[1].search(line[-512:]))):
        return int(found[1]) if found[1] else found[2].decode(errors="replace")
    return None
