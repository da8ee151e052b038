"""A short-lived web server on loopback, for a login's callback and for the probe's canaries."""

import socketserver
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from mcptrust.net.threads import spawn


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_: object) -> None:
        """A visitor that hangs up is not worth a traceback."""


@contextmanager
def listen(answer: Callable[[str], tuple[int, str]]) -> Iterator[str]:
    """Serve the (status, plain text) that `answer` gives for each request's target. Yields the origin."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            status, text = answer(self.path)
            body = text.encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_POST = do_GET  # noqa: N815

        def log_message(self, *_: object) -> None:
            """The request line can hold an authorization code."""

    with _Server(("127.0.0.1", 0), Handler) as server:
        spawn(server.serve_forever, 0.05)
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
