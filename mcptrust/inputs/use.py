"""Whether a target is loaded, published or an example. Only its path decides, never what it says of itself."""

import re

from mcptrust.inputs.clients import Purpose, client_use_of
from mcptrust.inputs.prefilter import is_template
from mcptrust.model.target import Use

_EXAMPLE_WORD = re.compile(r"(cassette|demo|doc|example|fixture|mock|sample|template|test)s?|documentation|testdata")
_MANIFESTS = frozenset({"server.json", "manifest.json", "smithery.yaml", "smithery.yml", "server.yaml"})


def use_at(path: str, is_config: bool) -> Use:
    """`is_config` says that the file tells a client how to start a server."""
    folder, _, name = path.lower().rpartition("/")
    if client_file := client_use_of(path):
        return Use.PUBLISHED if client_file.purpose is Purpose.PLUGIN else Use.LOADED
    if is_template(path) or is_example(folder) or any(map(_EXAMPLE_WORD.fullmatch, re.split(r"[-_.]", name))):
        return Use.EXAMPLE
    return Use.LOADED if is_config and name not in _MANIFESTS else Use.PUBLISHED


def is_example(folder: str) -> bool:
    return any(_EXAMPLE_WORD.fullmatch(step.strip("_")) for step in folder.lower().split("/"))
