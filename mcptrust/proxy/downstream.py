"""The client's side: which era it speaks, and what it may be sent."""

import asyncio
import os
import sys
from contextlib import suppress

from mcptrust.client.messages import Headers, encode
from mcptrust.client.peer import Peer
from mcptrust.model.location import Json
from mcptrust.proxy import rpc
from mcptrust.proxy.audit.records import Event, Kind
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.rpc import Object, meta_of, with_meta
from mcptrust.proxy.tasks import Tasks, answer_to
from mcptrust.proxy.verdict import Reason, Verdict

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


class Downstream:
    def __init__(self, recorder: Recorder) -> None:
        self.peer = Peer(write_message)
        self.tasks = Tasks(recorder.report)
        self.modern = False
        self.ready = asyncio.Event()
        """Set once the client may be sent requests and notifications."""
        self.log_level: Json = None
        """A legacy client's `logging/setLevel`."""
        self.log_levels: dict[object, Json] = {}
        """The levels that a modern client's running requests ask for."""
        self.streams: dict[Json, Object] = {}
        """A modern client's subscriptions, by request id."""
        self._recorder = recorder

    async def request(self, method: str, params: Object) -> Object:
        """Raises CallError."""
        return await answer_to(self.peer.begin(method, params), self.record_malformed)

    def record_malformed(self, fault: str) -> None:
        reason = Reason(Verdict.BLOCK, "protocol", f"a message from the client was refused: {fault}")
        self._recorder.record(Event(Kind.MESSAGE, "", "message", "", (reason,), outcome="refused"))

    def list_changed(self, family: str) -> None:
        self._publish(f"notifications/{family}/list_changed", {}, f"{family}ListChanged")

    def resource_updated(self, params: Object) -> None:
        self._publish(rpc.UPDATED, params, "resourceSubscriptions")

    def log(self, params: Object) -> None:
        wanted = (level for level in self.log_levels.values() if level in LOG_LEVELS)
        if not self.modern or any(params.get("level") in LOG_LEVELS[LOG_LEVELS.index(level) :] for level in wanted):
            self.notify(rpc.LOG, params)

    def notify(self, method: str, params: Object) -> None:
        if self.ready.is_set():
            self.peer.notify(method, params)

    def _publish(self, method: str, params: Object, topic: str) -> None:
        if not self.modern:
            self.notify(method, params)
        for stream_id, wanted in self.streams.items():
            # An update can be for a part of the resource that was subscribed to.
            if wanted.get(topic) is True or any(params["uri"].startswith(uri) for uri in wanted.get(topic, ())):
                self.notify(method, with_meta(params, {**meta_of(params), rpc.SUBSCRIPTION_ID: stream_id}))


def write_message(message: Object, _: Headers | None = None) -> None:
    output, rest = sys.stdout.fileno(), memoryview(encode(message) + b"\n")
    # A client that has gone is noticed by the end of its input.
    with suppress(BrokenPipeError):
        while rest:
            try:
                rest = rest[os.write(output, rest) :]
            except BlockingIOError:
                os.set_blocking(output, True)
