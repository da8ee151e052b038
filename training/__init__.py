"""Trains the model of `mcptrust/checks/injection/`. docs/accuracy.md has the commands."""
