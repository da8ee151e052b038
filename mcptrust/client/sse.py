"""Reading server-sent events, and remembering where a stream can be resumed."""

from collections.abc import Iterator

from mcptrust.client.messages import MAX_MESSAGE_BYTES, TOO_LARGE, read_lines
from mcptrust.net.errors import ServerError

_SHORTEST_RETRY, _LONGEST_RETRY = 0.05, 3600.0


class EventStream:
    """One stream, which can arrive over several connections."""

    def __init__(self) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0
        """How long the server wants a client to wait before it reconnects."""

    @property
    def resume_headers(self) -> dict[str, str]:
        return {"Last-Event-ID": self.last_id} if self.last_id else {}

    def read(self, chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
        """The (name, data) of each event that has data."""
        normalised = _with_line_feeds(chunks)
        name, data, event_id = "message", bytearray(), self.last_id
        for line in read_lines(lambda _: next(normalised, b"")):
            field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                # Only now: an event that was cut off has to be sent again.
                self.last_id = event_id
                if data.strip():
                    yield name, bytes(data[:-1])
                name, data = "message", bytearray()
            elif field == b"event":
                name = value.decode(errors="replace").strip() or "message"
            elif field == b"id":
                event_id = value.decode(errors="replace")
            elif field == b"retry" and value.isdigit():
                self.retry_seconds = min(max(float(value) / 1000, _SHORTEST_RETRY), _LONGEST_RETRY)
            elif field == b"data":
                data += value + b"\n"
                if len(data) > MAX_MESSAGE_BYTES:
                    raise ServerError(TOO_LARGE)


def _with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for chunk in chunks:
        rest = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        if rest:
            yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
