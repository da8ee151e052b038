"""The variables that a started server gets without being given them: what finds programs and fetches packages.

Under a temporary home, npm, pip and uv no longer see the user's own configuration. Its registry, proxy and
certificate settings are carried over as variables. Its credentials are not.
"""

import configparser
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from mcptrust.client.admission import search_path
from mcptrust.client.variables import expand, referenced

_SYSTEM = "LANG LC_ALL LC_CTYPE COMSPEC PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE SYSTEMROOT WINDIR"
_CERTIFICATES = (
    "CURL_CA_BUNDLE DENO_CERT GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE"
)
_PROXIES = "ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY"
_REGISTRIES = (
    "COREPACK_NPM_REGISTRY PIP_CERT PIP_EXTRA_INDEX_URL PIP_INDEX_URL PIP_TRUSTED_HOST UV_DEFAULT_INDEX"
    " UV_EXTRA_INDEX_URL UV_INDEX UV_INDEX_URL UV_NATIVE_TLS UV_PYTHON_INSTALL_MIRROR UV_SYSTEM_CERTS"
)
_INHERITED = frozenset(f"{_SYSTEM} {_CERTIFICATES} {_PROXIES} {_REGISTRIES}".split())
# The `node` or `python` on PATH can be a shim, and it or its packages are then found under the home folder.
_INSTALL_FOLDERS = {
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "PYENV_ROOT": ".pyenv",
    "PYTHONUSERBASE": ".local",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "VOLTA_HOME": ".volta",
}
_NPM_SETTING = re.compile(r"(@[\w.-]+:)?registry|cafile|strict[-_]ssl|(https[-_]|no)?proxy", re.IGNORECASE)
_PIP_SETTINGS = ("cert", "extra-index-url", "index-url", "trusted-host")
_UV_SETTINGS = ("extra-index-url", "index-url", "native-tls", "system-certs")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")


def base_environment(user: Mapping[str, str], home: Path) -> dict[str, str]:
    """What every server gets, given the user's variables and real home."""
    managers = {name: user.get(name) or str(home / folder) for name, folder in _INSTALL_FOLDERS.items()}
    settings = {
        **dict(_pip_settings(user, home)),
        **dict(_uv_settings(user, home)),
        **{name: value for name, value in user.items() if name.upper() in _INHERITED},
        **{name: folder for name, folder in managers.items() if os.access(folder, os.X_OK)},
    }
    path = os.pathsep.join(map(str, search_path()))
    return {**{name: _USER_INFO.sub("", value) for name, value in settings.items()}, "PATH": path}


def home_environment(home: Path) -> dict[str, str]:
    """The variables that point at a temporary home. A config cannot override them."""
    places = {"HOME": home, "TMPDIR": home}
    if os.name == "nt":
        places |= dict.fromkeys(("USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"), home)
    return {name: str(place) for name, place in places.items()}


def npm_config(user: Mapping[str, str], home: Path, passed: Mapping[str, str]) -> str:
    """The temporary home's `.npmrc`. A login is kept only as a reference to a variable that was passed by name."""
    named = user.get("NPM_CONFIG_USERCONFIG") or user.get("npm_config_userconfig")
    lines = [line.partition("=") for line in _read(Path(named or home / ".npmrc")).splitlines()]
    settings = {key.strip(): value.strip() for key, _, value in lines}
    for name, value in user.items():
        if name.lower().startswith("npm_config_"):
            settings[name.lower().removeprefix("npm_config_").replace("_", "-")] = value
    kept = {"update-notifier": "false"}
    for key, value in settings.items():
        if _NPM_SETTING.fullmatch(key):
            is_path = key == "cafile" and value.startswith("~/")
            kept[key] = str(home / value[2:]) if is_path else _USER_INFO.sub("", expand(value, user))
        elif key.startswith("//") and referenced(value) & passed.keys():
            kept[key] = value
    return "".join(f"{key}={value}\n" for key, value in kept.items())


def _pip_settings(user: Mapping[str, str], home: Path) -> Iterator[tuple[str, str]]:
    files = [home / ".pip/pip.conf", home / "Library/Application Support/pip/pip.conf"]
    files += [_config_folder(user, home) / "pip" / name for name in ("pip.conf", "pip.ini")]
    parser = configparser.RawConfigParser(strict=False)
    for file in [*files, *map(Path, filter(None, [user.get("PIP_CONFIG_FILE")]))]:
        with suppress(configparser.Error):
            parser.read_string(_read(file))
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            if key.replace("_", "-") in _PIP_SETTINGS:
                yield _variable("PIP", key), " ".join(value.split())


def _uv_settings(user: Mapping[str, str], home: Path) -> Iterator[tuple[str, str]]:
    try:
        settings = tomllib.loads(_read(Path(user.get("UV_CONFIG_FILE") or _config_folder(user, home) / "uv/uv.toml")))
    except tomllib.TOMLDecodeError:
        return
    for key in _UV_SETTINGS:
        if value := settings.get(key):
            yield _variable("UV", key), " ".join(map(str, value)) if isinstance(value, list) else str(value)
    listed = settings.get("index")
    indexes = [one for one in listed if isinstance(one, dict) and "url" in one] if isinstance(listed, list) else []
    for name, default in (("UV_DEFAULT_INDEX", True), ("UV_INDEX", False)):
        chosen = [one for one in indexes if one.get("default", False) is default and not one.get("explicit")]
        if chosen:
            yield name, " ".join(str(one["url"]) for one in chosen)


def _config_folder(user: Mapping[str, str], home: Path) -> Path:
    return Path(user.get("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME") or home / ".config")


def _variable(tool: str, key: str) -> str:
    return f"{tool}_{key.upper().replace('-', '_')}"


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "replace")
    except OSError:
        return ""
