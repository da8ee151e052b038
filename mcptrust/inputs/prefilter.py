"""Telling from a file's name and bytes whether it can be about MCP, so that the others are never parsed."""

import re
from collections.abc import Iterable

from mcptrust.text.document import Syntax, encoding_of

_SYNTAXES = {
    "json": Syntax.JSON,
    "jsonc": Syntax.JSON,
    "code-workspace": Syntax.JSON,
    "sse": Syntax.JSON,
    "yaml": Syntax.YAML,
    "yml": Syntax.YAML,
    "toml": Syntax.TOML,
    "md": Syntax.FRONT_MATTER,
}
_TEMPLATE_SUFFIXES = frozenset({"example", "sample", "template", "tpl", "tmpl", "dist", "j2", "jinja", "in"})
_SUGGESTIVE_NAME = re.compile(
    r"(?i)(?:.*mcp.*\.jsonc?|tools(?:[-_]list)?\.json|\.?(?:mcp(?:[-_.]?(?:servers|config|tools))?|smithery)\.ya?ml)\Z"
)

SERVER_KEYS = ("mcpservers", "mcp_servers", "mcp-servers", "context_servers", "modelcontextprotocolservers")
"""Keys that hold MCP servers wherever they stand, in lower case."""

# A file may be of interest if it has, as whole words, one word from each group of some line.
_ANY_SYNTAX = (
    " ".join(SERVER_KEYS),
    "inputschema input_schema + name description",
    "startcommand + configschema commandfunction",
    "extensions + stdio streamable_http sse + cmd uri",
    "about + image remote + type + meta source",
    "mcp + stdio local remote + servers enabled + command url",
)
_JSON_ONLY = (
    '"mcp" "mcp.servers" "servers" + "command" "url"',
    '"tools" "prompts" "resources" "resourcetemplates" "function" "desc" + "name"',
    '"manifest_version" "dxt_version" + "server"',
    '"packages" "remotes" "$schema" + "name" + "remotes" "registrytype" "registry_type" "registry_name" modelcontextprotocol',
)
_ESCAPE = re.compile(rb"\\(?:u00|x|U000000)([2-7][0-9a-fA-F])|\\\r?\n[ \t]*")
_OVERLAP = 256
"""How much of one chunk is searched again with the next, in case a word is cut in two."""


def syntax_of(path: str) -> Syntax | None:
    stem, _, suffix = path.rpartition(".")
    suffix = suffix.lower()
    return _SYNTAXES.get(stem.rpartition(".")[2].lower() if suffix in _TEMPLATE_SUFFIXES else suffix)


def is_template(path: str) -> bool:
    return path.rpartition(".")[2].lower() in _TEMPLATE_SUFFIXES


def has_suggestive_name(path: str) -> bool:
    """Whether a file that cannot be read is worth a finding by its name alone."""
    return bool(_SUGGESTIVE_NAME.match(path.rpartition("/")[2]))


def searchable(content: bytes, encoding: str | None = None) -> bytes:
    """Lower-case bytes in which no encoding or escape hides an ASCII word."""
    encoding = encoding or encoding_of(content)
    if encoding != "utf-8":
        content = content.decode(encoding, "replace").encode()
    if b"\\" in content:
        content = _ESCAPE.sub(lambda match: bytes.fromhex(match[1].decode()) if match[1] else b"", content)
    return content.lower()


def may_be_mcp(text: bytes, syntax: Syntax) -> bool:
    """`text` is searchable."""
    lines = _JSON_SIGNS if syntax is Syntax.JSON else _SIGNS
    for groups in lines:
        for words in groups:
            for word in words:
                if word in text and _has_word(text, word):
                    break
            else:
                break
        else:
            return True
    return False


def claims_to_be_mcp(text: bytes, keys: Iterable[str] = ()) -> bool:
    """Whether searchable text that does not parse has a key that only MCP files have, or one of `keys`."""
    manifest_keys = ('"inputschema', '"input_schema', '"dxt_version', '"mcp_config', '"registrytype', "commandfunction")
    words = (key.encode() for key in (*SERVER_KEYS, *manifest_keys, *keys))
    return any(word in text and re.search(_whole(word) + rb"[\"']?\s*+[:=.\]]", text) for word in words)


def stream_claims_to_be_mcp(chunks: Iterable[bytes], keys: Iterable[str] = ()) -> bool:
    encoding, tail = None, b""
    for chunk in chunks:
        encoding = encoding or encoding_of(chunk)
        text = searchable(tail + chunk, encoding)
        if claims_to_be_mcp(text, keys) or re.search(rb'"tools"\s*+:\s*+\[\s*+\{\s*+"(?:name|description)"', text):
            return True
        tail = chunk[-_OVERLAP:]
    return False


def _has_word(text: bytes, word: bytes) -> bool:
    return word.startswith(b'"') or bool(re.search(_whole(word), text))


def _whole(word: bytes) -> bytes:
    """The look-behind comes last, so that the search can skip to the word itself."""
    escaped = re.escape(word)
    return escaped + rb"(?<![\w-]" + escaped + rb")(?![\w-])"


def _signs(lines: Iterable[str]) -> list[list[list[bytes]]]:
    return [[group.encode().split() for group in line.split("+")] for line in lines]


_SIGNS = _signs(_ANY_SYNTAX)
_JSON_SIGNS = _signs((*_ANY_SYNTAX[:2], *_JSON_ONLY))
