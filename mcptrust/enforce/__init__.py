"""The enforce step: from findings, changes, policy and waivers to a verdict."""
