"""Working out what lowered code would compute, with a placeholder for all that only a run could tell."""
