"""The limits on what is read. Past one, the input is refused whole; below them nothing is cut off."""

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_STREAMED_BYTES = 100 * 1024 * 1024
"""Up to this size, a file that is too large to parse is still searched and hashed. It is the most that GitHub takes."""
MAX_VALUES = 1_000_000
"""In one JSON, YAML or TOML file. It bounds memory, which grows with the values and not with the bytes."""
MAX_DEPTH = 200
MAX_TOOLS = 50_000
MAX_ALIAS_GROWTH = 4_000_000
"""The nodes and characters that YAML aliases may add to a document."""
