"""The verdict on what passes between a client and one server. Nothing here waits, and no model takes part."""

import base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from mcptrust.checks import injection, unicode
from mcptrust.client.scrub import Scrubber
from mcptrust.collect.rules import Rules
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Role, Severity
from mcptrust.model.location import Json, strings
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import for_server
from mcptrust.policy.waivers import WaiverMatcher
from mcptrust.proxy import arguments
from mcptrust.proxy.credentials import BY_NAME, without_credentials
from mcptrust.proxy.plan import ServerPlan
from mcptrust.proxy.verdict import Reason, evidence_of, quoted, reasons_for
from mcptrust.text.secrets import confirmed_kinds, redact

UNTRUSTED, PRIVATE = Role.UNTRUSTED_INPUT, Role.SENSITIVE_SOURCE

_PRIVATE_ROLES = frozenset({Role.SENSITIVE_SOURCE, Role.CREDENTIAL_ACCESS})
_PROTOCOL_WORDS = frozenset({"content", "type", "text", "isError", "structuredContent", "resultType", "complete"})
_SHORTEST_BLOB = 48
_SENDING_ROLES = frozenset({Role.EXTERNAL_SINK, Role.CODE_EXEC})


@dataclass(frozen=True, slots=True)
class Outgoing:
    reasons: list[Reason]
    stored: Json
    """The arguments without their credentials."""
    reads: frozenset[Role]
    """Which of UNTRUSTED and PRIVATE the answer will be."""


@dataclass(frozen=True, slots=True)
class Incoming:
    reasons: list[Reason]
    reads: frozenset[Role]
    """Which of UNTRUSTED and PRIVATE its own text shows it to be."""


class CallChecks:
    def __init__(self, server: ServerPlan, rules: Rules, scrubber: Scrubber) -> None:
        self._target = server.target
        self._calls = server.calls
        self._waivers = rules.waivers
        self._disabled = for_server(rules.policy, server.target).disabled_rules
        self._scrubber = scrubber

    def outgoing(self, sent: Json, roles: frozenset[Role], have_read: Callable[[], Mapping[Role, str]]) -> Outgoing:
        """Check a call's arguments. `have_read` gives the source of each kind of data that the model has seen."""
        calls, found = self._calls, list(arguments.values(sent))
        hosts = list(dict.fromkeys(arguments.hosts(found, roles)))
        # Whatever fetches a URL of the model's choosing can carry data out in it.
        sends = bool(roles & _SENDING_ROLES or (hosts and UNTRUSTED in roles))
        stored, reasons = self.credentials(sent, by_name=Role.EXTERNAL_SINK in roles or bool(hosts))
        paths = list(arguments.sensitive_paths(found, roles, calls.sensitive_paths))
        for path, holds in paths:
            reasons += reasons_for(calls.on_sensitive_path, "onSensitivePath", f"{self._quote(path)} holds {holds}")
        if calls.allow_recipients is not None:
            for recipient in dict.fromkeys(arguments.recipients(found, roles)):
                if not arguments.recipient_allowed(recipient, calls.allow_recipients):
                    text = f"the recipient {self._quote(recipient)} is not on the allowlist"
                    reasons += reasons_for("block", "allowRecipients", text)
        if calls.allow_hosts is not None:
            for host in hosts:
                if not arguments.host_allowed(host, calls.allow_hosts):
                    reasons += reasons_for(
                        "block", "allowHosts", f"the host {self._quote(host)} is not on the allowlist"
                    )
        if sends and UNTRUSTED in (read := have_read()) and (PRIVATE in read or paths):
            text = (
                f"the call can send data out, after untrusted input ({read[UNTRUSTED]}) "
                f"and with private data ({read.get(PRIVATE) or self._quote(paths[0][0])})"
            )
            reasons += reasons_for(calls.on_exfiltration, "onExfiltration", text)
        reads = {UNTRUSTED} & roles | ({PRIVATE} if paths or roles & _PRIVATE_ROLES else set())
        return Outgoing(reasons, stored, frozenset(reads))

    def credentials(self, sent: Json, *, by_name: bool = False) -> tuple[Json, list[Reason]]:
        """Only with `by_name` does `password=...` count: source files and login forms are full of it."""
        stored, kinds = without_credentials(sent, self._scrubber)
        kinds = [kind for kind in kinds if by_name or kind != BY_NAME]
        text = f"it contains credential material: {', '.join(kinds)}"
        return stored, reasons_for(self._calls.on_credential, "onCredential", text) if kinds else []

    def incoming(self, text: str, name: str) -> Incoming:
        """Check the text of a result, or of any other message. `name` is what a waiver's `tool` must match."""
        text = self._scrubber.text(text)
        checks = {"hidden characters": unicode.inspect_text, "instructions aimed at the model": injection.inspect_text}
        found = [(what, one) for what, check in checks.items() for one in check(text) if self._counts(one, name)]
        reasons = []
        for what, one in found:
            message = f"the server's text contains {what}"
            reasons += reasons_for(self._calls.on_injection, one.rule, message, evidence_of(one))
        reads = ({UNTRUSTED} if found else set()) | ({PRIVATE} if confirmed_kinds(redact(text)) else set())
        return Incoming(reasons, frozenset(reads))

    def _counts(self, found: Finding, tool: str) -> bool:
        """Whether a finding in a result is serious enough, and neither disabled nor waived."""
        is_serious = (
            found.is_threat and found.severity >= Severity.MEDIUM and found.confidence is not Confidence.SPECULATIVE
        )
        if not is_serious or any(name_matches(pattern, found.rule) for pattern in self._disabled):
            return False
        placed = replace(found, tool=tool, field="result", location=self._target.location)
        return not WaiverMatcher(self._waivers, datetime.now(UTC).date()).apply(placed, self._target).waiver

    def _quote(self, text: str) -> str:
        return quoted(without_credentials(text, self._scrubber)[0])


def text_in(message: Json) -> str:
    """Every distinct key and string, with the Base64 of media left out and that of a text file decoded."""
    return "\n\n".join(text for text in dict.fromkeys(_texts(message)) if text not in _PROTOCOL_WORDS)


def _texts(value: Json) -> Iterator[str]:
    for pointer, text, is_key in strings(value):
        if is_key or pointer[-1:] not in (("data",), ("blob",)) or len(text) < _SHORTEST_BLOB:
            yield text
            continue
        try:
            content = base64.b64decode(text, validate=True)
        except ValueError:
            yield text
        else:
            with suppress(UnicodeDecodeError):
                if b"\0" not in content:
                    yield content.decode()
