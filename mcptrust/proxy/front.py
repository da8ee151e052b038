"""The client's side: which era it speaks, and what it may be sent."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress

from mcptrust.client.messages import encode
from mcptrust.model.location import Json
from mcptrust.proxy import wire
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.wire import Object, Peer, meta_of, with_meta

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


class Front:
    def __init__(self, output: int, recorder: Recorder) -> None:
        self.peer = Peer(self._write, recorder.report)
        self.modern = False
        self.ready = asyncio.Event()
        """Set once the client may be sent requests and notifications."""
        self.log_level: Json = None
        """A legacy client's `logging/setLevel`."""
        self.log_levels: dict[object, Json] = {}
        """The levels that a modern client's running requests ask for."""
        self.streams: dict[Json, Object] = {}
        """A modern client's subscriptions, by request id."""
        self._output = output

    def list_changed(self, family: str) -> None:
        self._publish(f"notifications/{family}/list_changed", {}, f"{family}ListChanged")

    def resource_updated(self, params: Object) -> None:
        self._publish(wire.UPDATED, params, "resourceSubscriptions")

    def log(self, params: Object) -> None:
        wanted = (level for level in self.log_levels.values() if level in LOG_LEVELS)
        if not self.modern or any(params.get("level") in LOG_LEVELS[LOG_LEVELS.index(level) :] for level in wanted):
            self.notify(wire.LOG, params)

    def notify(self, method: str, params: Object) -> None:
        if self.ready.is_set():
            self.peer.notify(method, params)

    def _publish(self, method: str, params: Object, topic: str) -> None:
        if not self.modern:
            self.notify(method, params)
        for stream_id, wanted in self.streams.items():
            # An update can be for a part of the resource that was subscribed to.
            if wanted.get(topic) is True or any(params["uri"].startswith(uri) for uri in wanted.get(topic, ())):
                self.notify(method, with_meta(params, {**meta_of(params), wire.SUBSCRIPTION_ID: stream_id}))

    def _write(self, message: Object, _: Mapping[str, str] | None) -> None:
        rest = memoryview(encode(message) + b"\n")
        # A client that has gone is noticed by the end of its input.
        with suppress(BrokenPipeError):
            while rest:
                try:
                    rest = rest[os.write(self._output, rest) :]
                except BlockingIOError:
                    os.set_blocking(self._output, True)
