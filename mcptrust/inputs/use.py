"""Whether a target is loaded, published or an example. Only its path decides, never what it says of itself."""

import re

from mcptrust.inputs.clients import Purpose, client_use_of
from mcptrust.inputs.prefilter import is_template
from mcptrust.model.target import Use

_EXAMPLE_WORD = re.compile(
    r"(cassette|demo|doc|example|fixture|mock|sample|(issue_)?template|test)s?|documentation|testdata"
)
_PLUGIN_CONFIG = re.compile(r"([^./][^/]*/)*plugins/([^./][^/]*/)+mcp\.json")
"""One of the plugins that the repository ships. A client's own copy of a plugin is under a dot-folder."""
_MANIFESTS = frozenset({"server.json", "manifest.json", "smithery.yaml", "smithery.yml", "server.yaml"})


def use_at(path: str, is_config: bool) -> Use:
    """`is_config` says that the file tells a client how to start a server."""
    folder, _, name = path.lower().rpartition("/")
    if client_file := client_use_of(path):
        return Use.PUBLISHED if client_file.purpose is Purpose.PLUGIN else Use.LOADED
    if is_template(path) or is_example(folder) or any(map(_EXAMPLE_WORD.fullmatch, re.split(r"[-_.]", name))):
        return Use.EXAMPLE
    is_shipped = name in _MANIFESTS or _PLUGIN_CONFIG.fullmatch(path.lower())
    return Use.LOADED if is_config and not is_shipped else Use.PUBLISHED


def is_example(folder: str) -> bool:
    return any(_EXAMPLE_WORD.fullmatch(step.strip("_")) for step in folder.lower().split("/"))
