"""Run-time enforcement: an MCP server that stands between a client and its servers, and the log that it keeps."""
