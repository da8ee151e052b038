"""The versions that reports state."""

VERSION = "1.0.0"
METHODOLOGY = "mcptrust-1.0"
