"""Python, JavaScript, TypeScript and Go, each lowered into the one tree of `nodes`."""
