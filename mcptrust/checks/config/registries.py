"""Whether an address is the registry that a package manager would use anyway."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

_OWN_VARIABLES = ("NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "GOPROXY")
_SAMPLES = ("pkg:npm/a@1.0.0", "pkg:golang/example.com/a@v1.0.0")


def is_default_registry(value: str) -> bool:
    """`value` may list several, as `GOPROXY` does."""
    addresses = [_plain(one) for one in re.split(r"[,|\s]+", value) if one not in ("", "direct", "off")]
    return bool(addresses) and all(one in _users_own() or one in _public() for one in addresses)


def _plain(address: str) -> str:
    # uv allows `name=URL`.
    return re.sub(r"^[\w-]+=", "", address.strip("\"'")).lower().rstrip("/")


def _users_own() -> set[str]:
    """From the environment and the home folder, never from the repository under scan."""
    given = [value for name, value in os.environ.items() if name.upper() in _OWN_VARIABLES]
    with suppress(OSError, RuntimeError):
        given += re.findall(r"(?m)^\s*registry\s*=\s*(\S+)", (Path.home() / ".npmrc").read_text(errors="replace"))
    return {_plain(address) for value in given for address in value.split(",")}


@cache
def _public() -> frozenset[str]:
    from packageurl.contrib.purl2url import get_download_url
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    origins = ("/".join(url.split("/")[:3]) for url in map(get_download_url, _SAMPLES))
    return frozenset(map(_plain, [PYPI_SIMPLE_ENDPOINT, *origins]))
