import json
import ssl
import time
import uuid

import pytest

from mcptrust import catalogue, data
from mcptrust.model.options import Access
from mcptrust.probe import exchange, robustness
from mcptrust.probe.patterns import pattern
from mcptrust.probe.run import Scope, probe_url
from mcptrust.probe.transport import weakness
from tests.client import sdk
from tests.client.support import STREAM, beside_everything, closed_port, drip, resolve_as, serve
from tests.probe.faulty import OWNER, TOKEN, Faulty
from tests.probe.support import ended, run, severities
from tests.support import mcptrust, write

PASSIVE = {rule.id[4:] for rule in catalogue.all_rules() if rule.id.split("-")[1] in ("AUTH", "HTTP", "LIST", "ROB")}


def hardened(app):
    """The headers and the rate limit that an edge would add to the SDK's server."""
    run_of_lists = 0

    async def edge(scope, receive, send):
        nonlocal run_of_lists

        async def with_headers(message):
            extra = [(b"strict-transport-security", b"max-age=600"), (b"x-content-type-options", b"nosniff")]
            await send({**message, "headers": [*message["headers"], *extra]} if "headers" in message else message)

        run_of_lists = run_of_lists + 1 if (b"mcp-method", b"tools/list") in scope.get("headers", ()) else 0
        if run_of_lists > 12:
            await send({"type": "http.response.start", "status": 429, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, with_headers)

    return edge


def test_a_sound_sdk_server_passes_every_check(trusted_pem):
    provider = sdk.Provider()

    def app(origin):
        return hardened(sdk.protected(origin, provider).streamable_http_app())

    with sdk.run_app(app, ssl_certfile=trusted_pem) as origin:
        token = provider.issue(f"{origin}/mcp")
        seen = run(f"{origin}/mcp", headers={"Authorization": f"Bearer {token}"})
        _, outside = probe_url(f"{origin}/mcp", Access())
    assert ended(seen, "pass").keys() == PASSIVE
    assert (seen.findings, [tool.name for tool in seen.listings[0].tools]) == ((), ["add"])
    assert token not in repr(seen)
    assert "authorization: <redacted:passed-in>" in ended(seen, "pass")["HTTP-001"].request

    assert (outside.findings, outside.listings) == ((), ())
    assert "requires a token" in outside.notes[0]
    assert {rule for rule in PASSIVE if rule.startswith("AUTH")} <= ended(outside, "pass").keys()
    assert "--header or --login" in ended(outside, "indeterminate")["HTTP-001"].summary


@pytest.mark.parametrize(
    ("fault", "version", "expected"),
    [
        ("none", "2025-11-25", {}),
        ("none", "2026-07-28", {}),
        ("open", "2025-11-25", {"AUTH-001": "low"}),
        ("open", "2026-07-28", {"AUTH-001": "low"}),
        ("no-resource", "2025-11-25", {"AUTH-002": "medium"}),
        ("no-issuers", "2025-11-25", {"AUTH-002": "medium"}),
        # That revision wants the header that this server never sends, and the one before has no such metadata.
        ("none", "2025-06-18", {"AUTH-002": "medium"}),
        ("no-resource", "2025-03-26", {"HTTP-006": "info"}),
        ("no-issuer", "2025-11-25", {"AUTH-003": "medium"}),
        ("other-issuer", "2025-11-25", {"AUTH-003": "medium"}),
        ("no-pkce", "2025-11-25", {"AUTH-004": "medium"}),
        ("plain-issuer", "2025-11-25", {"AUTH-005": "high"}),
        ("any-token", "2025-11-25", {"AUTH-006": "critical"}),
        ("alg-none", "2026-07-28", {"AUTH-006": "critical"}),
        ("login-page", "2025-11-25", {}),
        ("query-token", "2025-11-25", {"AUTH-007": "critical"}),
        ("any-origin", "2025-11-25", {"HTTP-001": "high"}),
        ("any-origin", "2026-07-28", {"HTTP-001": "high"}),
        ("origin-400", "2025-11-25", {"HTTP-001": "low"}),
        ("origin-400", "2025-03-26", {"HTTP-006": "info"}),
        ("any-host", "2025-11-25", {"HTTP-002": "medium"}),
        ("any-version", "2025-11-25", {"HTTP-003": "medium"}),
        ("any-version", "2025-03-26", {"HTTP-006": "info"}),
        ("no-mismatch", "2026-07-28", {"HTTP-003": "medium"}),
        ("wrong-code", "2026-07-28", {"HTTP-003": "low"}),
        ("counter", "2025-11-25", {"HTTP-004": "high"}),
        ("any-session", "2025-11-25", {"HTTP-005": "medium"}),
        ("immortal", "2025-11-25", {"HTTP-005": "medium"}),
        ("no-session", "2025-11-25", {"HTTP-005": "low"}),
        ("sse", "2025-11-25", {"HTTP-006": "info"}),
        ("trace", "2025-11-25", {"ROB-001": "medium"}),
        ("path", "2026-07-28", {"ROB-001": "low"}),
        ("framework", "2025-11-25", {"ROB-001": "low"}),
        ("banner", "2025-11-25", {"ROB-002": "info"}),
        ("large-500", "2025-11-25", {"ROB-003": "medium"}),
        ("large-reset", "2025-11-25", {}),
        ("nested-500", "2025-11-25", {"ROB-004": "medium"}),
        ("nested-reset", "2025-11-25", {"ROB-004": "medium"}),
        ("unlimited", "2025-11-25", {"ROB-005": "info"}),
    ],
)
def test_each_fault_fails_its_own_check_and_no_other(fault, version, expected):
    with serve(Faulty(fault, version=version)) as site:
        seen = run(site.url, headers=OWNER)
    assert severities(seen) == expected
    assert ended(seen, "fail").keys() == expected.keys()
    assert sorted(check.rule[4:] for check in seen.checks) == sorted(PASSIVE)
    assert all(check.request and check.response for check in ended(seen, "fail").values())
    assert TOKEN not in repr(seen)
    assert not any(one.message.get("method") == "tools/call" or TOKEN in one.path for one in site.seen)


def test_a_slow_answer_to_the_large_request_fails(monkeypatch):
    monkeypatch.setattr(robustness, "SLOW_SECONDS", 0.5)
    with serve(Faulty("large-slow")) as site:
        assert "took more than 0.5 s" in ended(run(site.url, headers=OWNER), "fail")["ROB-003"].summary


@pytest.mark.parametrize(
    ("is_fatal", "expected"),
    [
        (lambda one: len(one.body) > 500_000, {"ROB-003": "medium", "META-002": "high"}),
        (lambda one: one.body and not one.message, {"META-002": "high"}),
    ],
    ids=["large", "malformed"],
)
def test_a_crash_is_not_taken_for_a_defence(is_fatal, expected):
    sound = Faulty()
    with serve(lambda one: None if any(map(is_fatal, site.seen)) else sound(one)) as site:
        seen = run(site.url, headers=OWNER)
    assert severities(seen) == expected
    assert {"ROB-004", "ROB-005"} <= ended(seen, "indeterminate").keys()


def test_forged_tokens_are_tried_without_any_credentials():
    with serve(Faulty("any-token")) as site:
        seen = run(site.url)
    assert severities(seen) == {"AUTH-006": "critical"}
    assert "Bearer <a self-made token" in ended(seen, "fail")["AUTH-006"].request


def test_credentials_that_are_refused_fail_the_gate():
    with serve(Faulty()) as site:
        assert "needs a login" in run(site.url, headers={"Authorization": "Bearer expired"}).findings[0].message


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("none", {}),
        ("open", {"AUTH-001": "high"}),
        ("sniffable", {"HTTP-007": "info"}),
        ("other-resource", {"AUTH-002": "medium"}),
    ],
)
def test_a_host_that_is_not_loopback_is_held_to_more(monkeypatch, fault, expected):
    resolve_as(monkeypatch, mcp_test="127.0.0.1")
    with serve(Faulty(fault)) as site:
        seen = severities(run(site.url.replace("127.0.0.1", "mcp.test"), headers=OWNER))
    # Its issuer is itself, and so plain HTTP too.
    assert seen == {"HTTP-008": "high", **({} if fault == "open" else {"AUTH-005": "high"}), **expected}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_3, ssl.TLSVersion.TLSv1_1])
def test_old_tls_is_found_even_where_nothing_newer_is_spoken(trusted_pem, newest):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.load_cert_chain(trusted_pem)
    context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, newest
    with serve(Faulty("tls", "no-hsts"), context) as site:
        seen = severities(run(site.url, headers=OWNER))
    others = {"HTTP-007": "info"} if newest is ssl.TLSVersion.TLSv1_3 else {"META-002": "high"}
    assert seen == {"HTTP-009": "medium", **others}


def test_an_untrusted_certificate_is_named(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with serve(Faulty("tls"), context) as site:
        assert "certificate verify failed" in run(site.url, headers=OWNER).findings[0].message
    assert not site.seen


def test_another_origin_is_asked_only_when_allowed_and_gets_no_credentials():
    with serve(Faulty("no-pkce")) as other, serve(Faulty(issuer=f"{other.origin}/tenant")) as site:
        guarded = run(site.url, headers=OWNER)
        kept = run(site.url, Scope(follow_as=False), headers=OWNER, allow_private=True)
        assert not other.seen
        assert severities(run(site.url, headers=OWNER, allow_private=True)) == {"AUTH-004": "medium"}
    assert "--allow-private" in ended(guarded, "indeterminate")["AUTH-003"].summary
    assert "--no-follow-as" in ended(kept, "indeterminate")["AUTH-003"].summary
    assert not any("Authorization" in one.headers for one in other.seen)


def test_a_probe_does_not_follow_the_endpoint_to_another_origin():
    with serve(Faulty("open")) as other, serve(lambda _: (307, {"Location": other.url}, b"")) as site:
        assert "redirected to another origin" in run(site.url, allow_private=True).findings[0].message
    assert not other.seen


def test_a_key_in_the_url_is_left_out_of_the_anonymous_request():
    def answer(request):
        return inner(request) if "api_key=plain-words" in request.path else (401, {}, b"")

    inner = Faulty("open")
    with serve(answer) as site:
        seen = run(f"{site.url}?api_key=plain-words")
    assert "AUTH-001" in ended(seen, "pass")
    assert "plain-words" not in repr(seen)


@pytest.mark.parametrize(
    ("answer", "timeout", "cause"),
    [
        (None, 60, "could not be reached"),
        (lambda _: (200, {}, b"<html></html>"), 60, "gave no MCP answer"),
        (lambda _: (200, STREAM, drip(b"data: {}\n\n")), 0.3, "in time"),
        (lambda _: (200, {}, drip(b"")), 0.3, "in time"),
    ],
)
def test_a_target_that_is_down_not_mcp_or_endless_passes_nothing(answer, timeout, cause):
    with serve(answer) as site:
        seen = run(site.url if answer else f"http://127.0.0.1:{closed_port()}/", timeout=timeout)
    assert severities(seen) == {"META-002": "high"}
    assert cause in seen.findings[0].message
    assert ended(seen, "indeterminate").keys() == PASSIVE - {"HTTP-008", "HTTP-009"}


def test_checks_that_the_deadline_cuts_off_fail_the_gate(monkeypatch):
    def answer(request):
        if request.headers["Origin"]:
            monkeypatch.setattr(time, "monotonic", lambda: clock() + 1000)
            return None
        return sound(request)

    sound, clock = Faulty(), time.monotonic
    with serve(answer) as site:
        seen = run(site.url, headers=OWNER)
    assert "raise --timeout" in seen.findings[0].message
    assert severities(seen) == {"META-002": "high"}
    assert {"HTTP-001", "ROB-005"} <= ended(seen, "indeterminate").keys()


def statuses(observation):
    """Each check's outcome, and the status lines of its evidence."""
    return {
        check.rule[4:]: [check.outcome, *(line for line in check.response.splitlines() if line.startswith("HTTP "))]
        for check in observation.checks
    }


def probe_both(*urls):
    exchange.INTERVAL = 0
    return [[statuses(seen), repr(seen.checks)] for seen in map(run, urls)]


def test_server_everything_gives_its_known_answers():
    (http, evidence), (sse, _) = beside_everything("tests.probe.test_passive:probe_both")
    assert http["HTTP-001"] == http["HTTP-002"] == ["fail", "HTTP 200"]
    assert http["HTTP-003"] == ["pass", "HTTP 400, error -32000"]
    assert http["HTTP-005"] == ["pass", *["HTTP 400, error -32000"] * 3]
    assert "ids of 36 characters" in evidence
    assert [sse[rule][0] for rule in ("AUTH-001", "HTTP-001", "HTTP-003", "HTTP-006", "ROB-004")] == [
        *("fail", "fail", "not-applicable", "fail", "pass")
    ]


def test_the_sdks_own_server_gives_its_known_answers():
    with sdk.run_app(lambda _: sdk.sums().streamable_http_app()) as origin:
        seen = run(f"{origin}/mcp")
    answers = statuses(seen)
    assert answers["HTTP-001"] == ["pass", "HTTP 403", "HTTP 403"]
    assert answers["HTTP-002"] == ["pass", "HTTP 421"]
    assert answers["HTTP-003"] == ["pass", *(f"HTTP 400, error {code}" for code in (-32022, -32020, -32602))]
    assert [line[:8] for line in answers["HTTP-005"]] == ["pass", "HTTP 404", "HTTP 400", "HTTP 404"]
    assert "ids of 32 characters" in ended(seen, "pass")["HTTP-004"].summary
    assert severities(seen) == {"AUTH-001": "low", "ROB-005": "info"}


def test_the_command_keeps_its_pace_and_applies_waivers(tmp_path):
    write(tmp_path, {".mtcignore": [{"rule": "MTC-AUTH-001", "reason": "public on purpose"}]})
    with serve(Faulty("open", "any-origin", version="2026-07-28")) as site:
        done = mcptrust(tmp_path, "probe", site.url, "--format", "json")
    report = json.loads(done.stdout)
    waived = {found["rule"]: bool(found["waiver"]) for found in report["findings"]}
    assert (done.returncode, waived["MTC-AUTH-001"], waived["MTC-HTTP-001"]) == (1, True, False)
    assert "MTC-NET-006" not in waived
    [server] = report["servers"]
    assert (server["coverage"], len(server["checks"])) == ("live", len(PASSIVE))
    assert site.seen[-1].at - site.seen[0].at > (len(site.seen) - 5) / 5


@pytest.mark.parametrize(
    "ids",
    [
        ["a1", "b2", "c3"],
        [f"6f1c2a9e-77b0-4c1d-9e55-{n:012}" for n in (98, 99, 100)],
        [uuid.uuid4().hex] * 3,
        [f"{uuid.uuid4()} x" for _ in range(3)],
        ["01" * 16, "10" * 16, "0011" * 8],
    ],
)
def test_weak_session_ids(ids):
    assert weakness(ids)
    assert weakness([str(uuid.uuid5(uuid.NAMESPACE_DNS, text)) for text in "abc"]) is None


@pytest.mark.parametrize(("name", "forms"), data.load("probes.toml")["patterns"].items())
def test_each_pattern_matches_its_example_and_not_its_near_miss(name, forms):
    for form in forms:
        assert pattern(name).search(form["match"])
        assert not pattern(name).search(form["miss"])
