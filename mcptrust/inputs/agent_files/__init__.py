"""The files that an agent runs or obeys beside its MCP servers: hooks, settings, skills, instructions and plugins."""
