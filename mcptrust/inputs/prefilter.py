"""Telling from a file's name and bytes whether it can be about MCP, so that the others are never parsed."""

import re
from collections.abc import Iterable
from functools import cache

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
_MCP_STEM = r"mcp(?:[-_.]?(?:servers|config|settings|tools))?"
_TELLING_NAME = re.compile(
    rf"(?:.*[-_.])?{_MCP_STEM}\.jsonc?|tools(?:[-_]list)?\.json|\.?(?:{_MCP_STEM}|smithery)\.ya?ml"
)

SERVER_KEYS = ("mcpservers", "mcp_servers", "mcp-servers", "context_servers", "modelcontextprotocolservers")
"""Keys that hold MCP servers wherever they stand, in lower case."""

# A file may be of interest if it holds a line's first piece of text, and a whole word from each of its groups.
# The first piece is there to turn most files away after one search.
_SERVER_SIGN = ("servers", " ".join(SERVER_KEYS))
_JSON_SIGNS = (
    _SERVER_SIGN,
    ('servers"', '"servers" mcp.servers', '"command" "url"'),
    ('"mcp"', '"command" "url" "servercommand"'),
    ('schema"', '"inputschema" "input_schema"'),
    ('"description"', '"name"', '"tools" "prompts" "resources" "resourcetemplates" "function" "desc"'),
    ('"inline_python"', '"extensions"'),
    ('"jsonrpc"', '"result"'),
    ('_version"', '"manifest_version" "dxt_version"', '"server"'),
    ('"registry', '"packages"', '"name"'),
    ('"remotes"', '"name"'),
    ("modelcontextprotocol", '"$schema"'),
)
_OTHER_SIGNS = (
    _SERVER_SIGN,
    ("schema", "inputschema input_schema", "name"),
    ("startcommand", "configschema commandfunction"),
    ("extensions", "stdio streamable_http sse", "cmd uri"),
    ("inline_python", "extensions"),
    ("about", "about: about\" about'", "image remote", "type", "meta source"),
    ("stdio", "mcp", "servers", "command"),
    ("mcp", "mcp: [mcp] mcp.servers", "servers: mcp.servers", "command url"),
)
_ESCAPE = re.compile(rb"\\(?:u00|x|U000000)([2-7][0-9a-fA-F])|\\(?:\r\n?|\n)[ \t]*")
_RECORDING = re.compile(rb"(?:version: \d+\s++)?(?:http_)?interactions:\s*+- request:")
_NOT_OF_RECORDING = re.compile(
    rb"[\r\n](?![\s#]|- |\.\.\.\s*+\Z|(?:http_)?interactions:|version: \d+\s|recorded_with: [\w. ]+[\r\n]|\Z)"
)
_OVERLAP = 256
"""How much of one chunk is searched again with the next, in case a word is cut in two."""


def syntax_of(path: str) -> Syntax | None:
    stem, _, suffix = path.rpartition(".")
    suffix = suffix.lower()
    return _SYNTAXES.get(stem.rpartition(".")[2].lower() if suffix in _TEMPLATE_SUFFIXES else suffix)


def is_template(path: str) -> bool:
    return not _TEMPLATE_SUFFIXES.isdisjoint(path.rpartition("/")[2].lower().split(".")[1:])


def has_telling_name(path: str) -> bool:
    """Whether a file that cannot be read is worth a finding by its name alone."""
    return bool(_TELLING_NAME.fullmatch(path.rpartition("/")[2].lower()))


def has_suggestive_name(path: str) -> bool:
    """Whether less evidence than usual makes it a config. `mcp-log.json` has such a name, and may be anything."""
    name = path.rpartition("/")[2].lower()
    return ("mcp" in name and name.endswith((".json", ".jsonc"))) or has_telling_name(name)


def may_declare_servers(markdown: str) -> bool:
    """Whether the path is that of an agent, a skill or an agentic workflow, whose front matter a client reads."""
    path = markdown.lower()
    return "agents/" in path or ".github/workflows/" in path or path.endswith("skill.md")


def searchable(content: bytes, encoding: str | None = None, *, front_matter: bool = False) -> bytes:
    """Lower-case bytes in which no encoding or escape hides an ASCII word."""
    encoding = encoding or encoding_of(content)
    if encoding != "utf-8":
        content = content.decode(encoding, "replace").encode()
    if front_matter:
        content = content.partition(b"---")[2].partition(b"\n---")[0]
    if b"\\" in content:
        unescaped, count = _ESCAPE.subn(lambda match: bytes.fromhex(match[1].decode()) if match[1] else b"", content)
        # Outside a string a backslash escapes nothing, so both readings are searched.
        content += b"\n" + unescaped if count else b""
    return content.lower()


def may_be_mcp(text: bytes, syntax: Syntax) -> bool:
    """`text` is searchable."""
    return any(_shows(text, sign) for sign in _signs(syntax in (Syntax.JSON, Syntax.EVENTS)) if sign[0] in text)


def is_recording(content: bytes) -> bool:
    """Whether YAML is recorded HTTP traffic and nothing else. It quotes tools and servers, and runs to megabytes."""
    start = content.removeprefix(b"---").lstrip()
    return bool(_RECORDING.match(start)) and not _NOT_OF_RECORDING.search(start)


def has_server_key(text: bytes) -> bool:
    return _shows(text, _signs(True)[0]) or b'mcp.servers"' in text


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


def _shows(text: bytes, sign: tuple[bytes, list[list[bytes]]]) -> bool:
    return sign[0] in text and all(any(_has_word(text, word) for word in words) for words in sign[1])


def _has_word(text: bytes, word: bytes) -> bool:
    return word in text and (word.startswith(b'"') or bool(re.search(_whole(word), text)))


def _whole(word: bytes) -> bytes:
    """The look-behind comes last, so that the search can skip to the word itself."""
    escaped = re.escape(word)
    return escaped + rb"(?<![\w-]" + escaped + rb")(?![\w-])"


@cache
def _signs(is_json: bool) -> list[tuple[bytes, list[list[bytes]]]]:
    lines = _JSON_SIGNS if is_json else _OTHER_SIGNS
    return [(piece.encode(), [group.encode().split() for group in groups]) for piece, *groups in lines]
