"""From files to surfaces: discovery, the client table, manifests and launch commands."""
