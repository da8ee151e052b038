"""The variables that a started server gets without being given them: what finds programs and fetches packages.

Under a temporary home, npm, pip and uv no longer see the user's own configuration. Its registry, proxy and
certificate settings are carried over as variables. Its credentials are not.
"""

import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from mcptrust.client.admission import search_path
from mcptrust.client.variables import expand, referenced
from mcptrust.model.errors import McptrustError
from mcptrust.registry.configuration import config_folder, npm_settings, pip_settings, read_text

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
_DOCKER = ("DOCKER_API_VERSION", "DOCKER_CERT_PATH", "DOCKER_CONTEXT", "DOCKER_HOST", "DOCKER_TLS", "DOCKER_TLS_VERIFY")
_NPM_SETTING = re.compile(r"(@[\w.-]+:)?registry|cafile|strict[-_]ssl|(https[-_]|no)?proxy", re.IGNORECASE)
_PIP_SETTINGS = ("cert", "extra-index-url", "index-url", "trusted-host")
_UV_SETTINGS = ("extra-index-url", "index-url", "native-tls", "system-certs")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")


def docker_environment(user: Mapping[str, str], home: Path) -> dict[str, str]:
    """What the `docker` command needs to find the user's daemon. Its current context is kept in its config folder."""
    folder = user.get("DOCKER_CONFIG") or str(home / ".docker")
    settings = {name: user[name] for name in _DOCKER if name in user}
    return settings | ({"DOCKER_CONFIG": folder} if os.access(folder, os.X_OK) else {})


def base_environment(user: Mapping[str, str], home: Path) -> dict[str, str]:
    """What every server gets, given the user's variables and real home."""
    managers = {name: user.get(name) or str(home / folder) for name, folder in _INSTALL_FOLDERS.items()}
    settings = {
        **dict(_pip_settings(user, home)),
        **dict(_uv_settings(user, home)),
        **{name: value for name, value in user.items() if name.upper() in _INHERITED},
        **{name: folder for name, folder in managers.items() if os.access(folder, os.X_OK)},
    }
    path = os.pathsep.join(map(str, search_path(os.environ)))
    return {**{name: _USER_INFO.sub("", value) for name, value in settings.items()}, "PATH": path}


def home_environment(home: Path) -> dict[str, str]:
    """The variables that point at a temporary home. A config cannot override them."""
    places = {"HOME": home, "TMPDIR": home}
    if sys.platform == "win32":
        places |= dict.fromkeys(("USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"), home)
    return {name: str(place) for name, place in places.items()}


def npm_config(user: Mapping[str, str], home: Path, passed: Mapping[str, str]) -> str:
    """The temporary home's `.npmrc`. A login is kept only as a reference to a variable that was passed by name."""
    kept = {"update-notifier": "false"}
    for key, value in npm_settings(user, home).items():
        if _NPM_SETTING.fullmatch(key):
            is_path = key == "cafile" and value.startswith("~/")
            kept[key] = str(home / value[2:]) if is_path else _USER_INFO.sub("", expand(value, user))
        elif key.startswith("//") and referenced(value) & passed.keys():
            kept[key] = value
    return "".join(f"{key}={value}\n" for key, value in kept.items())


def _pip_settings(user: Mapping[str, str], home: Path) -> Iterator[tuple[str, str]]:
    # pip itself reads the system's files, and reports a malformed one.
    with suppress(McptrustError):
        for key, value in pip_settings(user, home, system=False).items():
            if key in _PIP_SETTINGS:
                yield _variable("PIP", key), " ".join(value.split())


def _uv_settings(user: Mapping[str, str], home: Path) -> Iterator[tuple[str, str]]:
    try:
        settings = tomllib.loads(read_text(user.get("UV_CONFIG_FILE") or config_folder(user, home) / "uv/uv.toml"))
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


def _variable(tool: str, key: str) -> str:
    return f"{tool}_{key.upper().replace('-', '_')}"
