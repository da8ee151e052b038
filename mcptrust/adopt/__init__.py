"""Commands that help a repository or an organisation to adopt the gate."""
