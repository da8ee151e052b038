"""The collect step: from a request to the rules in force and the targets of each tree."""
