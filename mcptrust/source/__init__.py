"""Server code as evidence: the tools that it declares, and where their arguments go. Nothing here runs it."""
