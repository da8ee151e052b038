"""mcptrust."""
