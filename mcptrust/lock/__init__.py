"""The lock: what the team approved of each server, and how a server differs from it."""
