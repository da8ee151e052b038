"""One visit to one server: reach it, log in if asked to, list it, and say what was seen."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from mcptrust import catalogue
from mcptrust.client.admission import RefusedError
from mcptrust.client.children import Children
from mcptrust.client.client import Client, open_url
from mcptrust.client.guard import PrivateAddressError
from mcptrust.client.lister import Traffic, lacks_method, list_era, merge_eras
from mcptrust.client.messages import LiveError, RpcError, TimedOutError
from mcptrust.client.plan import Endpoint, Plan, Program, how_to_pass
from mcptrust.client.scrub import Scrubber
from mcptrust.client.stdio import Stdio
from mcptrust.inputs.listing import build_listing
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Coverage
from mcptrust.model.location import Json
from mcptrust.model.options import Access
from mcptrust.model.target import Observation
from mcptrust.text.escape import shorten

_STDERR_LIMIT = 500
_SECOND_ERA_SECONDS = 5.0
"""How long a legacy server, which may ignore the question, gets to say that it is modern too."""
_SKIP_HINT = "If it cannot run here, leave it out with `live.skip` in the policy."
_FEATURES = {
    "sampling/createMessage": ("MTC-CAP-009", "The server tried to send a prompt to the model while it was listed."),
    "elicitation/create": ("MTC-CAP-010", "The server tried to put a question to the user while it was listed."),
}


class Visit:
    def __init__(self, plan: Plan, access: Access, children: Children, home: Path | None = None) -> None:
        self.target = plan.target
        """After a login, with its token."""
        self.home = home
        self.error: LiveError | None = None
        self._plan = plan
        self._access = access
        self._children = children
        self._traffic = Traffic()
        self._child: Stdio | None = None
        self.deadline = 0.0

    def observe(self) -> Observation:
        """The listing, or a finding that says why there is none."""
        try:
            return self._success(self._list())
        except LiveError as error:
            self.error = error
            return self._failure(error)

    @contextmanager
    def connect(self) -> Iterator[Client]:
        """An opened client, with the whole time limit before it. Raises LiveError."""
        self.deadline = time.monotonic() + self._access.timeout
        self._traffic = Traffic()
        target = self.target
        with closing(self._start(target) if isinstance(target, Program) else self._open(target)) as client:
            if self._child:
                client.open(self.deadline)
            yield client

    def list_era(self, client: Client) -> dict[str, Json]:
        return list_era(client, self._traffic, self.deadline)

    def _list(self) -> dict[str, Json]:
        try:
            return self._list_both_eras()
        except LiveError as error:
            # Some servers greet anyone, and ask for a login only at the first list.
            if not (error.status == 401 and self._access.login and isinstance(self.target, Endpoint)):
                raise
            self._log_in(self.target, error.challenge)
        return self._list_both_eras()

    def _list_both_eras(self) -> dict[str, Json]:
        """A server can show each era other text, and clients of both are in use."""
        with self.connect() as client:
            content = self.list_era(client)
            if client.greeting.modern:
                return content
            refusal = _try_discover(client, min(self.deadline, time.monotonic() + _SECOND_ERA_SECONDS))
            try:
                if refusal is None:
                    return merge_eras(content, self.list_era(client))
            except RpcError as error:
                refusal = error
        # A stdio server that knows the question, and refuses it, may hold a connection to the era that it began in.
        if not (isinstance(self.target, Program) and isinstance(refusal, RpcError)) or lacks_method(refusal):
            return content
        with closing(self._start(self.target)) as client:
            refusal = _try_discover(client, self.deadline)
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
            findings.append(catalogue.finding("MTC-META-003", message, evidence=repeated))
        notes = [f"refused the server's requests: {', '.join(asked)}"] if asked else []
        if self._traffic.junk:
            notes.append("the server printed text that is not JSON-RPC, which was skipped")
        if repeats := ", ".join(sorted(scrubber.settings_seen)):
            notes.append(f"its listing repeats {shorten(repeats, 200)}, so pin and scan with the same --env")
        if self._plan.missing:
            notes.append(f"listed without {shorten(', '.join(sorted(self._plan.missing)), 200)} (see --env)")
        return Observation((build_listing(Coverage.LIVE, content),), tuple(findings), notes=tuple(notes))

    def _failure(self, error: LiveError) -> Observation:
        """Call it once the connection is closed, when stderr is complete."""
        scrubber = self._plan.scrubber
        junk = self._traffic.junk if self._child else ""
        evidence = [f"stdout: {scrubber.quote(junk, 80)}"] if junk else []
        if self._child and (stderr := scrubber.ending(self._child.stderr, _STDERR_LIMIT)):
            evidence.append(f"stderr: {stderr}")
        lead = "printed text that is not JSON-RPC, and " if junk else ""
        found = unlisted(error, scrubber, lead=lead, hint=self._hint(error), evidence="\n".join(evidence))
        return Observation(findings=(found,))

    def _hint(self, error: LiveError) -> str:
        if self._plan.missing:
            return how_to_pass(self._plan.missing)
        if error.status in (401, 403) and isinstance(self.target, Endpoint):
            if self.target.has_credentials:
                return "It did not accept the credentials that were sent: check that they are current, and for it."
            where = "--header" if self._plan.is_typed else "`live.headers` in the policy"
            return f"Give it credentials, with --login or {where}."
        if error.status in (404, 405) and not self._traffic.is_mcp:
            return "Check the URL's path, which for most servers ends in /mcp or /sse."
        if isinstance(error, TimedOutError):
            return f"If it needs more than {self._access.timeout:g} s, raise --timeout."
        hints = ["It gets a variable of yours only by --env NAME."] if self._child and not self._traffic.is_mcp else []
        return " ".join(hints if self._plan.is_typed else [*hints, _SKIP_HINT])

    def _start(self, program: Program) -> Client:
        self.home = self.home or self._children.new_home(program.env)
        self._plan.scrubber.add_folder(self.home, "~")
        self._plan.scrubber.add_root(self._access.root)
        client = Client(partial(self._children.start, program, self.home), watch=self._traffic)
        assert isinstance(client.connection, Stdio)
        self._child = client.connection
        return client

    def _log_in(self, endpoint: Endpoint, challenge: str) -> None:
        from mcptrust.client.login import log_in

        token = log_in(endpoint, challenge, self._access.client_id, self._access.timeout, self._plan.scrubber)
        self.target = replace(endpoint, headers={**endpoint.headers, "authorization": f"Bearer {token}"})

    def _open(self, endpoint: Endpoint) -> Client:
        url, headers, guard = endpoint.url, endpoint.headers, endpoint.guard
        return open_url(url, headers, guard, self.deadline, sse_first=endpoint.sse_first, watch=self._traffic)


def _try_discover(client: Client, deadline: float) -> LiveError | None:
    """Move a client to the modern era, or say why not."""
    try:
        client.discover(deadline)
    except LiveError as error:
        return error
    return None


def unlisted(error: LiveError, scrubber: Scrubber, *, lead: str = "", hint: str = "", evidence: str = "") -> Finding:
    """MTC-META-002 for a server that was refused or failed, with the cause and the way out."""
    if isinstance(error, RefusedError):
        message = f"The server was not started or contacted: {scrubber.explain(error)}. {error.way_out}"
    else:
        if isinstance(error, PrivateAddressError):
            hint = "To allow that, pass --allow-private or set `live.allowPrivate` in the policy."
        message = f"The server {lead}{scrubber.explain(error).rstrip('.')}. {hint}".rstrip()
    # What a server says varies from run to run, and would void a waiver.
    return catalogue.finding("MTC-META-002", message, evidence=evidence, basis=scrubber.quote(error.cause))
