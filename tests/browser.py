"""Headless Chromium for tests of HTML, driven through chromedriver's WebDriver endpoint on loopback."""

import base64
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from tests.support import require

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Browser:
    def __init__(self, session_url):
        self._url = session_url

    def open(self, target):
        """Load a URL or a file. Earlier console messages are dropped."""
        self.problems()
        self._post("url", url=target.as_uri() if isinstance(target, Path) else target)

    def run(self, script, *args):
        """Run a function body in the page, whatever its content security policy, and give what it returns."""
        return self._post("execute/sync", script=script, args=list(args))

    def texts(self, selector):
        """The text of each matching element that is displayed."""
        script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.run(script + ".map(e => e.innerText ?? e.textContent)", selector)

    def click(self, selector):
        self._post(f"element/{self._find(selector)}/click")

    def type(self, selector, text):
        element = self._find(selector)
        self._post(f"element/{element}/clear")
        self._post(f"element/{element}/value", text=text)

    def back(self):
        self._post("back")

    def emulate(self, scheme="light", width=1280, height=900):
        self._devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", **metrics)

    def screenshot(self, path):
        """Save the whole page as a PNG."""
        size = self._devtools("Page.getLayoutMetrics")["cssContentSize"]
        shot = self._devtools("Page.captureScreenshot", captureBeyondViewport=True, clip={**size, "scale": 1})
        Path(path).write_bytes(base64.b64decode(shot["data"]))

    def problems(self):
        """Script errors, failed loads and policy violations since the last call."""
        return [entry["message"] for entry in self._post("se/log", type="browser") if entry["level"] == "SEVERE"]

    def _find(self, selector):
        (element,) = self._post("element", using="css selector", value=selector).values()
        return element

    def _devtools(self, command, **params):
        return self._post("goog/cdp/execute", cmd=command, params=params)

    def _post(self, path, **body):
        return _call("POST", f"{self._url}/{path}", body)


def _call(method, url, body=None):
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), method=method)
    try:
        with _DIRECT.open(request, timeout=120) as response:
            return json.load(response)["value"]
    except urllib.error.HTTPError as error:
        raise AssertionError(json.load(error)["value"]["message"]) from None


@contextlib.contextmanager
def chromium():
    """A `Browser`. Starting one takes seconds, so share it through a module-scoped fixture."""
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    require(program and driver and os.name == "posix", "chromium and chromedriver")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen([driver, "--port=0"], stdout=subprocess.PIPE, text=True, start_new_session=True) as process,
    ):
        try:
            port = next(
                found[1] for line in process.stdout if (found := re.search(r"successfully on port (\d+)", line))
            )
            flags = [*_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
            wanted = {"goog:chromeOptions": {"binary": program, "args": flags}, "goog:loggingPrefs": {"browser": "ALL"}}
            sessions = f"http://127.0.0.1:{port}/session"
            url = f"{sessions}/{_call('POST', sessions, {'capabilities': {'alwaysMatch': wanted}})['sessionId']}"
            yield Browser(url)
            _call("DELETE", url)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
