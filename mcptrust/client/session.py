"""Listing one server: connect, log in if asked to, list it, and report what was seen or why it failed."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from mcptrust import catalogue
from mcptrust.client import apps
from mcptrust.client.admission import RefusedError
from mcptrust.client.advice import SKIP, Advice, advice_for
from mcptrust.client.client import CAPABILITIES, CORE_CAPABILITIES, Client, open_endpoint
from mcptrust.client.destination import Endpoint, Program
from mcptrust.client.listing import Traffic, lacks_method, list_era, merge_eras, merge_without_apps
from mcptrust.client.messages import RpcError
from mcptrust.client.plan import Plan
from mcptrust.client.processes import Processes
from mcptrust.client.scrub import Scrubber
from mcptrust.client.stdio import Stdio
from mcptrust.inputs.listing import build_listing
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Coverage
from mcptrust.model.location import Json
from mcptrust.model.options import Access
from mcptrust.model.target import Observation
from mcptrust.net.errors import PrivateAddressError, ServerError, TimedOutError
from mcptrust.text.escape import shorten

REPEATED_KEY = catalogue.rule("MTC-META-003")
SAMPLING = catalogue.rule("MTC-CAP-009")
ELICITATION = catalogue.rule("MTC-CAP-010")

_STDERR_LIMIT = 500
_SECOND_ERA_SECONDS = 5.0
"""How long a legacy server, which may ignore the question, gets to say that it is modern too."""
_FEATURES = {
    "sampling/createMessage": (SAMPLING, "The server tried to send a prompt to the model while it was listed."),
    "elicitation/create": (ELICITATION, "The server tried to put a question to the user while it was listed."),
}


class Session:
    def __init__(self, plan: Plan, access: Access, processes: Processes, home: Path | None = None) -> None:
        self.destination = plan.destination
        """After a login, with its token."""
        self.home = home
        self.error: ServerError | None = None
        self._plan = plan
        self._access = access
        self._advice = advice_for(access)
        self._processes = processes
        self._traffic = Traffic()
        self._child: Stdio | None = None
        self.deadline = 0.0
        self.capabilities: dict[str, Json] = {}
        """Those that the server declared."""

    def observe(self) -> Observation:
        """The listing, or a finding that says why there is none."""
        try:
            return self._success(self._list())
        except ServerError as error:
            self.error = error
            return self._failure(error)

    @contextmanager
    def connect(self, capabilities: Json = CAPABILITIES) -> Iterator[Client]:
        """An opened client, with the whole time limit before it. Raises ServerError."""
        self.deadline = time.monotonic() + self._access.timeout
        if isinstance(self.destination, Program):
            client = self._start(self.destination)
        else:
            client = open_endpoint(self.destination, self.deadline, capabilities=capabilities, watch=self._traffic)
        with closing(client):
            if self._child:
                client.open(self.deadline, capabilities)
            yield client

    def list_era(self, client: Client) -> dict[str, Json]:
        return list_era(client, self._traffic, self.deadline)

    def _list(self) -> dict[str, Json]:
        try:
            content = self._list_both_eras(CAPABILITIES)
        except ServerError as error:
            # Some servers accept any handshake, and ask for a login only at the first list.
            if not (error.status == 401 and self._access.login and isinstance(self.destination, Endpoint)):
                raise
            self._log_in(self.destination, error.header("www-authenticate"))
            content = self._list_both_eras(CAPABILITIES)
        if apps.is_used(content):
            return merge_without_apps(content, self._list_both_eras(CORE_CAPABILITIES))
        return content

    def _list_both_eras(self, capabilities: Json) -> dict[str, Json]:
        """A server can show each era other text, and clients of both are in use."""
        with self.connect(capabilities) as client:
            self.capabilities = dict(client.handshake.capabilities)
            content = self.list_era(client)
            if client.handshake.modern:
                return content
            refusal = _try_discover(client, capabilities, min(self.deadline, time.monotonic() + _SECOND_ERA_SECONDS))
            try:
                if refusal is None:
                    return merge_eras(content, self.list_era(client))
            except RpcError as error:
                refusal = error
        # A stdio server that knows the question, and refuses it, may hold a connection to the era that it began in.
        if not (isinstance(self.destination, Program) and isinstance(refusal, RpcError)) or lacks_method(refusal):
            return content
        with closing(self._start(self.destination)) as client:
            refusal = _try_discover(client, capabilities, self.deadline)
            if isinstance(refusal, TimedOutError):
                raise refusal
            return content if refusal else merge_eras(content, self.list_era(client))

    def _success(self, content: dict[str, Json]) -> Observation:
        scrubber = self._plan.scrubber
        content = scrubber.value(content)
        asked = sorted({scrubber.quote(str(request["method"]), 60) for request in self._traffic.requests} - {"ping"})
        findings = [
            catalogue.finding(*_FEATURES[method], evidence=method, confidence=Confidence.CONFIRMED)
            for method in asked
            if method in _FEATURES
        ]
        if repeated := scrubber.quote(", ".join(sorted(self._traffic.repeated_keys))):
            message = "The server's answers repeat a key, so clients can disagree on what it lists."
            findings.append(catalogue.finding(REPEATED_KEY, message, evidence=repeated))
        notes = [f"refused the server's requests: {', '.join(asked)}"] if asked else []
        if self._traffic.junk:
            notes.append("the server printed text that is not JSON-RPC, which was skipped")
        variables = self._advice.env_option
        if repeats := ", ".join(sorted(scrubber.settings_seen)):
            notes.append(f"its listing repeats {shorten(repeats, 200)}, so pin and scan with the same {variables}")
        if self._plan.missing:
            notes.append(f"listed without {shorten(', '.join(sorted(self._plan.missing)), 200)} (see {variables})")
        return Observation((build_listing(Coverage.LIVE, content),), tuple(findings), notes=tuple(notes))

    def _failure(self, error: ServerError) -> Observation:
        """Call it once the connection is closed, when stderr is complete."""
        scrubber = self._plan.scrubber
        junk = self._traffic.junk if self._child else ""
        evidence = [f"stdout: {scrubber.quote(junk, 80)}"] if junk else []
        if self._child and (stderr := scrubber.ending(self._child.stderr, _STDERR_LIMIT)):
            evidence.append(f"stderr: {stderr}")
        lead = "printed text that is not JSON-RPC, and " if junk else ""
        found = unlisted(error, scrubber, self._advice, lead=lead, hint=self._hint(error), evidence="\n".join(evidence))
        return Observation(findings=(found,))

    def _hint(self, error: ServerError) -> str:
        if self._plan.missing:
            return self._advice.pass_variables(self._plan.missing)
        if error.status in (401, 403) and isinstance(self.destination, Endpoint):
            if self.destination.has_credentials:
                return "It did not accept the credentials that were sent: check that they are current, and for it."
            return self._advice.typed_credentials if self._plan.is_typed else self._advice.credentials
        if error.status in (404, 405) and not self._traffic.is_mcp:
            return "Check the URL's path, which for most servers ends in /mcp or /sse."
        if isinstance(error, TimedOutError):
            return f"If it needs more than {self._access.timeout:g} s, {self._advice.more_time}."
        never_answered = self._child and not self._traffic.is_mcp
        hints = [f"It gets your variables only through {self._advice.env_option}."] if never_answered else []
        return " ".join(hints if self._plan.is_typed else [*hints, f"If it cannot run here, {SKIP}."])

    def _start(self, program: Program) -> Client:
        self.home = self.home or self._processes.new_home(program.env)
        self._plan.scrubber.add_folder(self.home, "~")
        self._plan.scrubber.add_root(self._access.root)
        client = Client(partial(self._processes.start, program, self.home), watch=self._traffic)
        assert isinstance(client.connection, Stdio)
        self._child = client.connection
        return client

    def _log_in(self, endpoint: Endpoint, challenge: str) -> None:
        from mcptrust.client.login import log_in

        token = log_in(endpoint, challenge, self._access.client_id, self._access.timeout, self._plan.scrubber)
        self.destination = replace(endpoint, headers={**endpoint.headers, "authorization": f"Bearer {token}"})


def _try_discover(client: Client, capabilities: Json, deadline: float) -> ServerError | None:
    """Move a client to the modern era, or say why not."""
    try:
        client.discover(deadline, capabilities)
    except ServerError as error:
        return error
    return None


def unlisted(
    error: ServerError, scrubber: Scrubber, advice: Advice, *, lead: str = "", hint: str = "", evidence: str = ""
) -> Finding:
    """The finding for a server that was refused or failed, with the cause and what to do."""
    if isinstance(error, RefusedError):
        message = f"The server was not started or contacted: {scrubber.explain(error)}. {error.advice}"
    else:
        if isinstance(error, PrivateAddressError):
            hint = advice.private_address
        message = f"The server {lead}{scrubber.explain(error).rstrip('.')}. {hint}".rstrip()
    # What a server says varies from run to run, and would void a waiver.
    return catalogue.finding(catalogue.UNREADABLE, message, evidence=evidence, basis=scrubber.quote(error.cause))
