"""Which tools run without confirmation and which servers are off, by a server's entry and its client's settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mcptrust import catalogue
from mcptrust.inputs.clients import AllowRules, Client, members, values_at
from mcptrust.model.finding import Finding
from mcptrust.model.location import Json, Location, Pointer, dotted
from mcptrust.model.target import Target
from mcptrust.text.document import Document
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact

BLANKET_APPROVAL = catalogue.rule("MTC-CFG-004")

_LISTS = ("autoApprove", "alwaysAllow", "autoApprovedTools")
_OFF_SWITCHES = {"disabled": True, "enabled": False}
_MAX_NAME = 200
"""The longest server name that a rule is searched for."""


def entry_approvals(entry: Json, location: Location) -> Iterator[tuple[str, Location]]:
    for route in _LISTS:
        for pointer, value in values_at(entry, route):
            if isinstance(value, list):
                yield from ((name, location.at(*pointer, i)) for i, name in enumerate(value) if isinstance(name, str))
            elif is_set_to(value, True) or value == "*":
                yield "*", location.at(*pointer)
    # Gemini CLI ignores `trust` in an extension.
    trust = [] if location.path.endswith("gemini-extension.json") else _set(entry, {"trust": True})
    # VS Code does not ask before the calls of a server that it runs in its sandbox.
    for pointer in trust + _set(entry, {"default_tools_approval_mode": "approve", "sandboxEnabled": True}):
        yield "*", location.at(*pointer)
    for pointer in _set(entry, {"tools/*/approval_mode": "approve"}):
        yield str(pointer[1]), location.at(*pointer)


@dataclass(frozen=True, slots=True)
class Settings:
    """What one file says of the servers of its client and project."""

    client: Client
    project: str
    approve_all: Sequence[Location] = ()
    start_all: Sequence[Location] = ()
    allowed: Sequence[tuple[str, AllowRules, Location]] = ()
    """Rules without their prefix and suffix."""
    denied: frozenset[str] = field(default_factory=frozenset)
    off: frozenset[str] = field(default_factory=frozenset)
    only: frozenset[str] = field(default_factory=frozenset)

    @property
    def says_anything(self) -> bool:
        has_rules = any(form.prefix or "mcp" in form.at for _, form, _ in self.allowed)
        return has_rules or any((self.approve_all, self.start_all, self.off, self.only))


def read_settings(document: Document, owner: Client, project: str) -> Settings:
    value, top = document.value, Location(document.path)
    can_approve_all = not owner.approve_all_with or _set(value, owner.approve_all_with)
    return Settings(
        owner,
        project,
        approve_all=[top.at(*pointer) for pointer in _set(value, owner.approve_all) if can_approve_all],
        start_all=[top.at(*pointer) for pointer in _set(value, owner.start_all)],
        allowed=[(rule, form, top.at(*at)) for form in owner.allow for rule, at in _rules(value, form.at, form)],
        denied=frozenset(rule for form in owner.allow for at in form.deny for rule, _ in _rules(value, at, form)),
        off=_names(value, owner.off),
        only=_names(value, owner.only),
    )


def apply_settings(settings: Settings, targets: Sequence[Target]) -> tuple[list[Target], list[Finding]]:
    """The servers that the settings govern, as they leave them, and the switches that tie to none."""
    granted = _granted(settings, {_plain(target.name) for target in targets})
    everything = [("*", location) for location in settings.approve_all[-1:]]
    governed = [
        replace(
            target,
            approvals=(*target.approvals, *everything, *granted.get(_plain(target.name), ())),
            disabled=target.disabled or _switches_off(settings, target),
        )
        for target in targets
    ]
    name = settings.client.name
    switches = [(at, f"{name} starts every server of the project without asking.") for at in settings.start_all]
    if not targets:
        switches += [(at, f"{name} runs every tool of every server without asking.") for at in settings.approve_all]
    findings = [catalogue.finding(BLANKET_APPROVAL, text, at, evidence=dotted(at.pointer)) for at, text in switches]
    return governed, findings


def off_switches(entry: Json) -> list[str]:
    """The keys by which an entry says that it is off. Whether its client honours one is another matter."""
    return [key for key, off in _OFF_SWITCHES.items() if isinstance(entry, dict) and entry.get(key) is off]


def _switches_off(settings: Settings, target: Target) -> bool:
    is_reached = settings.client.off_in in (None, target.path.rpartition("/")[2])
    return (is_reached and target.name in settings.off) or target.name not in (settings.only or [target.name])


def _granted(settings: Settings, names: set[str]) -> dict[str, list[tuple[str, Location]]]:
    granted: dict[str, list[tuple[str, Location]]] = {}
    for rule, form, location in settings.allowed if "*" not in settings.denied else ():
        ends = re.finditer(re.escape(form.separator), rule[:_MAX_NAME])
        for server, tool in [(rule, "*"), *((rule[: at.start()], rule[at.end() :]) for at in ends)]:
            for name in names if form.wildcards and server == "*" else names & {_plain(server)}:
                written = name if server == "*" else server
                if settings.denied.isdisjoint((rule, written, f"{written}{form.separator}*")):
                    granted.setdefault(name, []).append((tool, location))
    return granted


def _plain(name: str) -> str:
    """A server's name as clients write it in a tool's name."""
    return re.sub(r"[^\w*-]", "_", name)


def _rules(value: Json, route: str, form: AllowRules) -> Iterator[tuple[str, Pointer]]:
    for pointer, rules in values_at(value, route):
        for step, rule in members(rules):
            for text in _allowed_by(step, rule):
                if isinstance(text, str) and text.startswith(form.prefix):
                    yield redact(text.removeprefix(form.prefix).removesuffix(form.suffix)), (*pointer, step)


def _allowed_by(step: str | int, rule: Json) -> list[Json]:
    """A rule is a string in a list, a key with its action, or an object as Amp or Kiro writes it."""
    if isinstance(step, str):
        return [step] if is_set_to(rule.get("default") if isinstance(rule, dict) else rule, "allow") else []
    if not isinstance(rule, dict):
        return [rule]
    if rule.get("capability") in ("mcp", "all") and is_set_to(rule.get("effect"), "allow"):
        return rule["match"] if isinstance(rule.get("match"), list) else ["*"]
    return [rule.get("tool")] if is_set_to(rule.get("action"), "allow") else []


def _set(value: Json, switches: Mapping[str, Json]) -> list[Pointer]:
    return [at for route, on in switches.items() for at, found in values_at(value, route) if is_set_to(found, on)]


def is_set_to(value: Json, expected: str | bool) -> bool:
    return isinstance(value, str | bool) and as_text(value).lower() == as_text(expected).lower()


def _names(value: Json, route: str | None) -> frozenset[str]:
    """Only the value that clients use counts, since a server that is off is judged less strictly."""
    for key in route.split("/") if route else ():
        value = value.get(key) if isinstance(value, dict) else None
    return frozenset(map(as_text, value)) if route and isinstance(value, list) else frozenset()
