"""Rewrites mcptrust/data/known_servers.json: `python -m scripts.known_servers [NAME...]`."""
