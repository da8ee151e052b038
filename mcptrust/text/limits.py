"""The limits on what is read. Past one, the input is refused whole; below them nothing is cut off."""

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 200
MAX_TOOLS = 50_000
MAX_ALIAS_GROWTH = 4_000_000
"""The nodes and characters that YAML aliases may add to a document."""
