"""The proxy's life: from a plan to the end of the client's input."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mcptrust.client.messages import Closed, Event, Junk, LiveError, Received, read_lines, spawn, to_events
from mcptrust.proxy import wire
from mcptrust.proxy.audit.writer import AuditLog
from mcptrust.proxy.explain import make_explainer
from mcptrust.proxy.fleet import Fleet
from mcptrust.proxy.front import Front
from mcptrust.proxy.plan import Plan
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.server import Server

_DRAIN_SECONDS = 10.0
"""How long answers are still owed to a client that has closed its output. A signal ends the wait."""


@dataclass(frozen=True, slots=True)
class Options:
    audit_log: Path
    timeout: float
    explain: bool
    say: Callable[[str], None]
    """Writes one line to stderr."""


def serve(plan: Plan, options: Options) -> None:
    """Speak MCP on stdin and stdout. Raises `McptrustError` if the audit log cannot be opened."""
    log = AuditLog(options.audit_log, str(plan.root), plan.enforcing, options.say)
    with closing(log), suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(_serve(plan, options, log))


async def _serve(plan: Plan, options: Options, log: AuditLog) -> None:
    explainer = make_explainer(plan.runtime.explain_model, log, options.say) if options.explain else None
    recorder = Recorder(log, plan.enforcing, options.say, explainer)
    front = Front(sys.stdout.fileno(), recorder)
    fleet = Fleet(plan, options.timeout, front, recorder)
    server = Server(front, fleet, recorder)
    ended = asyncio.Event()

    def take(event: Event) -> None:
        if isinstance(event, Received):
            server.receive(event)
        elif isinstance(event, Junk):
            front.peer.refuse(None, wire.CallError(wire.PARSE_ERROR, "mcptrust refused a message: it is not JSON-RPC"))
            server.record_malformed("it is not JSON-RPC, or is over a limit")
        else:
            ended.set()

    async def until_end() -> None:
        await ended.wait()
        for stream_id in list(front.streams):
            front.peer.cancel(stream_id)
        await front.peer.drain(_DRAIN_SECONDS)

    loop, life = asyncio.get_running_loop(), asyncio.create_task(until_end())
    loop.set_exception_handler(lambda _, context: recorder.report(context.get("exception") or RuntimeError()))
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, life.cancel)
    spawn(_read_client, wire.from_threads(take))
    try:
        await life
    finally:
        await front.peer.stop()
        await asyncio.gather(fleet.close(), *([explainer.close()] if explainer else []))


def _read_client(deliver: Callable[[Event], None]) -> None:
    try:
        for line in read_lines(partial(os.read, sys.stdin.fileno())):
            try:
                events = to_events(line)
            except LiveError:
                events = [Junk("")]
            for event in events:
                deliver(event)
    except (LiveError, OSError):
        deliver(Junk(""))
    deliver(Closed(LiveError("closed its output")))
