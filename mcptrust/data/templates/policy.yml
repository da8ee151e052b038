# The rules that mcptrust holds this repository's MCP servers and agent files to.
# A pull request is judged by its base's copy of this file, so it cannot loosen its own gate.

# Only the servers that a client loads here need a pin. With `all`, examples and what you publish do too.
lock: used

# default: grade B or better, no drift from mcptrust.lock, no unapproved server, nothing unreadable.
# strict: also grade A, exact versions, and every server's tools in the lock. advisory: report, never fail.
extends: default

# Limit what one server, or one config's servers together, can do: minimal, moderate, high or critical.
# maxCapability: high

# Allow only these packages and hosts.
# allowServers: ["npm:@modelcontextprotocol/*", "https://*.example.com/*"]

# Ask for a reviewer's approval of these changes. instruction-change would cover AGENTS.md and the like too.
# requireApproval: [new-server, launch-change, lock-change, agent-change]

# If you are the sole maintainer, let your own waivers count without a review.
# approval: author

# Leave out files that no client loads.
# exclude: ["tests/fixtures/**"]

# Exceptions and credentials for one server, named by id, package or URL.
# servers:
#   "npm:@playwright/mcp": {maxCapability: critical}
#   "https://mcp.example.com/*":
#     live: {headers: {Authorization: "Bearer ${EXAMPLE_TOKEN}"}}
