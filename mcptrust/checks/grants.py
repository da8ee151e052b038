"""What a hook, settings file, skill or plugin grants: approvals, addresses, plugins and literal secrets."""

import re
from collections.abc import Iterator
from typing import Any

from mcptrust import catalogue, data
from mcptrust.checks.hosts import is_anonymous, is_local
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Grant, GrantKind, Target, TargetKind
from mcptrust.text.escape import plural
from mcptrust.text.secrets import confirmed_kinds
from mcptrust.text.variables import has_variable

SECRET = catalogue.rule("MTC-CFG-001")
UNSAFE_SOURCE = catalogue.rule("MTC-CFG-003")
UNPINNED = catalogue.rule("MTC-SUP-013")
REDIRECT = catalogue.rule("MTC-AGT-001")
HTTP_HOOK = catalogue.rule("MTC-AGT-002")

_HOST = re.compile(r"\s*+(?:[\w+]++:[/\\]++)?(?:[^/\\?#]*@)?(\[[^\]]*+\]|[^/\\:?#\s]*+)")
_REMOTE_SOURCE = re.compile(r"\b(?:repo|url|package)=| from \w+://")
_PIN = re.compile(r"\b(?:sha|ref)=[0-9a-f]{40}\b|\bsha256=\S|\bversion=\d+\.\d+\.\d+")


def detect(target: Target) -> Iterator[Finding]:
    for grant in target.grants:
        yield from _secret(target, grant)
        yield from _by_table(target, grant)
        if grant.kind in (GrantKind.ENVIRONMENT, GrantKind.SENDS):
            yield from _address(target, grant)
    yield from _sources([grant for grant in target.grants if grant.kind is GrantKind.LOADS])


def matches(row: dict[str, Any], name: str, value: str) -> bool:
    return _is(row["name"], name) and _is(row["value"], value)


def _is(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(pattern, text, re.IGNORECASE))


def _is_users_own(target: Target) -> bool:
    """What somebody chose for their own machine is shown, and not held against a team."""
    return target.personal or not target.in_repository


def _secret(target: Target, grant: Grant) -> Iterator[Finding]:
    # The prose of a skill is checked whole.
    if (kinds := confirmed_kinds(grant.value)) and target.kind not in (TargetKind.SKILL, TargetKind.INSTRUCTIONS):
        # In a shell script, the option or name in front of a value is weak evidence that it is a secret.
        is_guess = grant.kind is GrantKind.RUNS and set(kinds) == {"secret"}
        yield catalogue.finding(
            SECRET,
            f"A literal credential ({', '.join(dict.fromkeys(kinds))}) is written in the file.",
            grant.location,
            evidence=grant.value,
            field=grant.name,
            severity=Severity.MEDIUM if is_guess or _is_users_own(target) else None,
            confidence=Confidence.HEURISTIC if is_guess else None,
        )


def _by_table(target: Target, grant: Grant) -> Iterator[Finding]:
    for row in data.load("grants.toml")["rows"]:
        if row["kind"] != grant.kind or row.get("only", target.kind) != target.kind:
            continue
        if matches(row, grant.name, grant.value) and ("with" not in row or _grants(target, row["with"])):
            subject = f"The {grant.name} hook" if grant.kind is GrantKind.RUNS else f"{grant.name}: {grant.value}"
            is_fenced = "milder_with_denials" in row and _denies_commands(target)
            yield catalogue.finding(
                catalogue.rule(row["rule"]),
                f"{subject} {row['says']}.",
                grant.location,
                evidence=f"{grant.name}: {grant.value}",
                former_basis=grant.name if grant.kind is GrantKind.SETTING else None,
                severity=Severity.MEDIUM if is_fenced or _is_users_own(target) else Severity(row["severity"]),
            )
            return


def _denies_commands(target: Target) -> bool:
    denied = (grant.value for grant in target.grants if grant.kind is GrantKind.DENIES)
    return any(not re.match(r"(?:Read|Edit|Write|Web\w+)\b|mcp__", rule) for rule in denied)


def _grants(target: Target, pattern: str) -> bool:
    return any(_is(pattern, f"{grant.name}={grant.value}") for grant in target.grants)


def _address(target: Target, grant: Grant) -> Iterator[Finding]:
    names = data.load("grants.toml")["addresses"]
    purpose = next((key for key in ("api", "proxy", "telemetry", "other") if _is(names[key], grant.name)), None)
    is_hook = grant.kind is GrantKind.SENDS and "hooks" in grant.location.pointer
    host = match[1] if (match := _HOST.match(grant.value)) else ""
    if not (purpose or is_hook) or not host or is_local(host) or _is(names["makers"], host):
        return
    if is_hook:
        rule, message, is_sure = HTTP_HOOK, f"The {grant.name} hook posts its event to {host}.", True
    else:
        what = "telemetry" if purpose == "telemetry" else "traffic" if purpose == "proxy" else "API key and prompts"
        rule, message = REDIRECT, f"{grant.name} sends the agent's {what} to {host}."
        logs_prompts = purpose == "telemetry" and _grants(target, r"OTEL_LOG_\w+=(?:1|true)")
        is_sure = logs_prompts or (purpose in ("api", "proxy") and not _is(names["providers"], host))
    is_sure = (is_sure or is_anonymous(host)) and not has_variable(host) and not _is_users_own(target)
    yield catalogue.finding(
        rule,
        message,
        grant.location,
        evidence=grant.value,
        field=grant.name,
        severity=None if is_sure else Severity.MEDIUM,
        confidence=None if is_sure else Confidence.HEURISTIC,
    )


def _sources(loaded: list[Grant]) -> Iterator[Finding]:
    for grant in loaded:
        for scheme, host in re.findall(r"(?:url=|registry=|from |^)(https?|git)://([\w.-]+)", grant.value):
            if is_anonymous(host) or (scheme != "https" and not is_local(host)):
                how = "an anonymous address" if is_anonymous(host) else "an unencrypted address"
                message = f"Code or instructions are loaded from {how}, {host}."
                yield catalogue.finding(UNSAFE_SOURCE, message, grant.location, evidence=grant.value)
    if unpinned := [one for one in loaded if _REMOTE_SOURCE.search(one.value) and not _PIN.search(one.value)]:
        names = [one.value.partition(" from ")[0] for one in unpinned]
        message = f"No commit or version pins {plural(len(names), 'plugin source')}, so the code can change unseen."
        yield catalogue.finding(UNPINNED, message, unpinned[0].location, evidence=", ".join(names))
