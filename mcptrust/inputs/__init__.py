"""From files to targets: discovery, the client table, manifests and launch commands."""
