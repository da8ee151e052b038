"""The pull-request gate for what a repository's coding agents run or obey. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mcptrust.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from mcptrust.api import render, scan_path, scan_surface, surface_from_manifest
    from mcptrust.checks.settings import Judge
    from mcptrust.model.errors import McptrustError
    from mcptrust.model.finding import Finding
    from mcptrust.model.report import Report
    from mcptrust.model.target import Target as Surface

__all__ = [
    "Finding",
    "Judge",
    "McptrustError",
    "Report",
    "Surface",
    "__version__",
    "render",
    "scan_path",
    "scan_surface",
    "surface_from_manifest",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command starts without the parts that it does not need.
    if name not in __all__:
        raise AttributeError(f"module 'mcptrust' has no attribute '{name}'")
    return getattr(import_module("mcptrust.api"), name)
