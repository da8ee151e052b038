"""What a policy or a caller can tell the detectors, and what they give back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from mcptrust.model.finding import Finding
from mcptrust.model.report import Flow, ToolRoles

Judge: TypeAlias = Callable[[str, str], str | None]
"""A second opinion: given a tool's name and its text, a reason to distrust it, or None. It never moves a grade."""


@dataclass(frozen=True, slots=True)
class Settings:
    protected_packages: tuple[str, ...] = ()
    """Further names to defend against squats: `npm:NAME`, `pypi:NAME`, or a bare name for any ecosystem."""
    include_builtins: bool = False
    invisible_char_threshold: int = 5
    judge: Judge | None = None


@dataclass(frozen=True, slots=True)
class Analysis:
    findings: tuple[Finding, ...] = ()
    tools: tuple[ToolRoles, ...] = ()
    """Each distinct tool with its roles over all listings; for an agent context, the client's own tools."""
    flows: tuple[Flow, ...] = ()
