"""The audit log: its stored format, its writer and reader, and the forms in which it is shown."""
