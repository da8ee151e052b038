"""What registries and OSV know of a package: metadata, the archive and advisories. Nothing is installed or run."""
