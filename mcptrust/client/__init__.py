"""The one MCP client, used by `--run`, the probe and the proxy, and the rules for starting or contacting a server."""
