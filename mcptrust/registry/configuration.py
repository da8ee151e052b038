"""Where the user's own npm and pip would look. Nothing here reads the working directory: it may be under scan."""

import base64
import configparser
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mcptrust.model.errors import McptrustError
from mcptrust.registry.web import NotCheckedError

_NPM_SECONDS = 30


class NpmSetup:
    @cached_property
    def _settings(self) -> dict[str, str]:
        prefix = "npm_config_"
        given = {name[len(prefix) :]: value for name, value in os.environ.items() if name.lower().startswith(prefix)}
        given = {name if name.startswith("/") else name.lower(): value for name, value in given.items() if value}
        settings = {}
        for line in _text(given.get("userconfig", "~/.npmrc")).splitlines():
            name, equals, value = re.sub(r"\$\{(\w+)\??\}", lambda m: os.environ.get(m[1], ""), line).partition("=")
            if equals and not line.lstrip().startswith(("#", ";")):
                settings[name.strip()] = value.strip().strip("\"'")
        return settings | given

    @cached_property
    def _npms_own(self) -> str | None:
        """npm's global or built-in setting. It is asked in the root folder, where there is no project."""
        program = shutil.which("npm")
        # On Windows the working directory is searched first.
        if program is None or not Path(program).is_absolute():
            return None
        command = [program, "config", "get", "registry", "--no-update-notifier"]
        with suppress(OSError, subprocess.SubprocessError, UnicodeError):
            done = subprocess.run(
                command, cwd=Path(program).anchor, stdin=subprocess.DEVNULL, capture_output=True, timeout=_NPM_SECONDS
            )
            return done.stdout.decode().strip() if done.returncode == 0 else None
        return None

    def registry(self, name: str) -> str:
        scoped = self._settings.get(f"{name.partition('/')[0]}:registry")
        url = scoped or self._settings.get("registry") or self._npms_own
        if not url:
            raise NotCheckedError("no npm registry is known; install npm, or set NPM_CONFIG_REGISTRY")
        return url.rstrip("/")

    def headers(self, url: str) -> dict[str, str]:
        """The credentials that the user's npmrc binds to this address or to a folder above it."""
        place = "//" + url.partition("://")[2]
        bound = sorted(self._settings, key=len, reverse=True)
        for name in bound:
            folder, _, key = name.rpartition(":")
            scheme = {"_authToken": "Bearer", "_auth": "Basic"}.get(key)
            if (
                scheme
                and self._settings[name]
                and folder.startswith("//")
                and place.startswith(folder.rstrip("/") + "/")
            ):
                return {"Authorization": f"{scheme} {self._settings[name]}"}
        return {}

    @property
    def ca_files(self) -> list[str]:
        return list(filter(None, [self._settings.get("cafile"), os.environ.get("NODE_EXTRA_CA_CERTS")]))


class PipSetup:
    @cached_property
    def _settings(self) -> dict[str, str]:
        settings: dict[str, str] = {}
        for file in _pip_files():
            parser = configparser.RawConfigParser()
            try:
                parser.read_string(_text(file))
            except configparser.Error as error:
                raise McptrustError("pip's configuration is malformed", file, getattr(error, "lineno", None)) from None
            for section in filter(parser.has_section, ("global", "install")):
                settings |= {name.replace("_", "-"): value for name, value in parser.items(section)}
        return settings

    @cached_property
    def _index(self) -> str:
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        given = (os.environ.get(name) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"))
        url = next(filter(None, given), None) or self._settings.get("index-url") or PYPI_SIMPLE_ENDPOINT
        # uv allows `name=URL`.
        return re.sub(r"^[\w-]+=", "", url.strip()).rstrip("/")

    @property
    def index(self) -> str:
        """Without its user and password."""
        return re.sub(r"(?<=://)[^/]*@", "", self._index, count=1)

    def headers(self, url: str) -> dict[str, str]:
        """The index's credentials, for its own origin only."""
        index = urlsplit(self._index)
        if index.username is None or urlsplit(url)[:2] != urlsplit(self.index)[:2]:
            return {}
        login = f"{unquote(index.username)}:{unquote(index.password or '')}"
        return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}

    @property
    def ca_files(self) -> list[str]:
        return list(filter(None, [os.environ.get("PIP_CERT") or self._settings.get("cert")]))


def _pip_files() -> Iterator[str]:
    """Later ones override earlier ones. A virtual environment's own file is left out: it may be the repository's."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    if sys.platform == "win32":
        yield f"{os.environ.get('PROGRAMDATA', 'C:/ProgramData')}/pip/pip.ini"
        own = ["~/pip/pip.ini", f"{os.environ.get('APPDATA', '~')}/pip/pip.ini"]
    else:
        yield from ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "/Library/Application Support/pip/pip.conf")
        config = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        own = ["~/.pip/pip.conf", f"{config}/pip/pip.conf", "~/Library/Application Support/pip/pip.conf"]
    yield from [named] if named else own


def _text(path: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, RuntimeError):
        return ""
