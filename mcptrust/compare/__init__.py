"""The compare step: how a tree differs from its base, and which of its findings are new."""
