"""The policy's `runtime` block."""

from mcptrust.policy.values import Model


class Runtime(Model):
    """How `mcptrust proxy` judges calls."""
