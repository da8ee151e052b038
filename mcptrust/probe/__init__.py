"""Checks of a running server: passive ones for any endpoint, active ones for its owner."""
