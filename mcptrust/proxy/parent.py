"""Which client started this proxy. The proxies of one client serve the same model, so they share what it has read."""

import os
import re
import socket
from contextlib import suppress

import psutil

_STARTS_PROXY = re.compile(r"""mcptrust\S*\s+["']?proxy\b""")


def client_identity() -> str:
    """The nearest ancestor that is not a launcher, such as `uvx`, a shell or Windows' `mcptrust.exe`.

    A launcher is known by having the proxy's command in its own.
    """
    pid = os.getppid()
    with suppress(psutil.Error):
        for ancestor in psutil.Process().parents():
            pid = ancestor.pid
            if not _STARTS_PROXY.search(" ".join(ancestor.cmdline())):
                break
    return f"{socket.gethostname()}:{pid}"
