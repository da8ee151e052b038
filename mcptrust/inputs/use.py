"""Whether a target is loaded, published or an example. Only its path decides, never what it says of itself."""

import re

from mcptrust.inputs.clients import Purpose, client_use_of
from mcptrust.inputs.prefilter import is_template
from mcptrust.model.target import Use

_EXAMPLE_WORD = re.compile(r"(cassette|demo|doc|example|fixture|mock|sample|template|test)s?|documentation|testdata")
_MANIFESTS = frozenset({"server.json", "manifest.json", "smithery.yaml", "smithery.yml", "server.yaml"})


def use_at(path: str, is_config: bool) -> Use:
    """`is_config` says that the file tells a client how to start a server."""
    *folders, name = path.lower().split("/")
    if client_file := client_use_of(path):
        return Use.PUBLISHED if client_file.purpose is Purpose.PLUGIN else Use.LOADED
    words = [*(folder.strip("_") for folder in folders), *re.split(r"[-_.]", name)]
    if is_template(path) or any(map(_EXAMPLE_WORD.fullmatch, words)):
        return Use.EXAMPLE
    return Use.LOADED if is_config and name not in _MANIFESTS else Use.PUBLISHED
