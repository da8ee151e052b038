"""Where the user's own npm, pip and NuGet would look. The working directory, which is being scanned, is not read."""

import base64
import configparser
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from mcptrust.model.errors import McptrustError
from mcptrust.registry.service import NotCheckedError

_NPM_SECONDS = 30


def npm_settings(user: Mapping[str, str], home: Path) -> dict[str, str]:
    """Those of the user's npmrc and variables, with `${NAME}` references left as they are."""
    prefix = "npm_config_"
    named = {name[len(prefix) :]: value for name, value in user.items() if name.lower().startswith(prefix) and value}
    given = {name if name.startswith("/") else name.lower().replace("_", "-"): value for name, value in named.items()}
    settings = {}
    for line in read_text(given.get("userconfig") or home / ".npmrc").splitlines():
        name, equals, value = line.partition("=")
        if equals and not line.lstrip().startswith(("#", ";")):
            settings[name.strip()] = value.strip().strip("\"'")
    return settings | given


def pip_settings(user: Mapping[str, str], home: Path, *, system: bool = True) -> dict[str, str]:
    """Those of pip's files. Raises `McptrustError` for a malformed one."""
    settings: dict[str, str] = {}
    for file in _pip_files(user, home, system):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(file))
        except configparser.Error as error:
            raise McptrustError("pip's configuration is malformed", str(file), getattr(error, "lineno", None)) from None
        for section in filter(parser.has_section, ("global", "install")):
            settings |= {name.replace("_", "-"): value for name, value in parser.items(section)}
    return settings


def nuget_sources(user: Mapping[str, str], home: Path) -> list[str]:
    """The enabled version 3 feeds in the user's NuGet.Config, which dotnet writes when it first runs."""
    folder = config_folder(user, home) if sys.platform == "win32" else home / ".nuget"
    try:
        config = ElementTree.parse(folder / "NuGet" / "NuGet.Config")
    except (OSError, ValueError, ElementTree.ParseError):
        return []
    disabled = {one.get("key") for one in config.iterfind("disabledPackageSources/add")}
    urls = (one.get("value", "") for one in config.iterfind("packageSources/add") if one.get("key") not in disabled)
    return [url for url in urls if url.endswith(".json")]


def real_home() -> Path:
    try:
        return Path.home()
    except RuntimeError:
        return Path(os.devnull)


def config_folder(user: Mapping[str, str], home: Path) -> Path:
    return Path(user.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME") or home / ".config")


def read_text(path: Path | str) -> str:
    """Empty if the file cannot be read."""
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, RuntimeError):
        return ""


class NpmSetup:
    @cached_property
    def _settings(self) -> dict[str, str]:
        def filled(text: str) -> str:
            return re.sub(r"\$\{(\w+)\??\}", lambda reference: os.environ.get(reference[1], ""), text)

        return {filled(name): filled(value) for name, value in npm_settings(os.environ, real_home()).items()}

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
        return pip_settings(os.environ, real_home())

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


def _pip_files(user: Mapping[str, str], home: Path, system: bool) -> Iterator[Path | str]:
    """Later ones override earlier ones. A virtual environment's own file is left out: it may be the repository's."""
    named = user.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    if sys.platform == "win32":
        shared = [f"{user.get('PROGRAMDATA', 'C:/ProgramData')}/pip/pip.ini"]
        own = [home / "pip/pip.ini", config_folder(user, home) / "pip/pip.ini"]
    else:
        shared = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "/Library/Application Support/pip/pip.conf"]
        folders = (home / ".pip", config_folder(user, home) / "pip", home / "Library/Application Support/pip")
        own = [folder / "pip.conf" for folder in folders]
    yield from shared if system else ()
    yield from [named] if named else own
