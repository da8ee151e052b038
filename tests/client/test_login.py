import json
import sys
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest

from mcptrust.client import login
from mcptrust.inputs.typed import target_for_url
from tests.client import sdk
from tests.client.support import failure, look, names, plain_mcp, serve
from tests.support import mcptrust, write

BASIC = {"token_endpoint_auth_method": "client_secret_basic"}
BROWSER = (
    "import sys, urllib.request as r\nr.build_opener(r.ProxyHandler({})).open(sys.argv[1]).read()\nprint('chatter')"
)


@pytest.mark.parametrize("client_id", [None, "given"])
def test_a_real_login_completes_and_leaves_no_token(tmp_path, client_id):
    provider = sdk.Provider(registers=not client_id)
    write(tmp_path, {"browser.py": BROWSER, "webbrowser.py": "raise SystemExit('the repository was imported')"})
    env = {"BROWSER": f"{sys.executable} {tmp_path / 'browser.py'} %s", "HOME": str(tmp_path)}
    with sdk.run_app(lambda origin: sdk.protected(origin, provider).streamable_http_app()) as origin:
        flags = ["--login", "--format", "json", *(["--client-id", client_id] if client_id else [])]
        done = mcptrust(tmp_path, "scan", f"{origin}/mcp", *flags, env=env)
    [server] = json.loads(done.stdout)["servers"]
    assert (server["coverage"], [tool["name"] for tool in server["tools"]]) == ("live", ["add"])
    assert f"To log in, open {origin}/authorize?" in done.stderr
    assert "code_challenge_method=S256" in done.stderr
    [token] = provider.tokens.values()
    assert (token.client_id == "given") is bool(client_id)
    assert token.token not in done.stdout + done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["browser.py", "webbrowser.py"]


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Log in to a mock whose documents, and whose browser's answer, differ from the sound ones as given."""

    def run(resource=None, server=None, callback=None, token=None, missing=(), **access):
        def answer(request):
            origin = f"http://{request.headers['Host']}"
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")}
            sound = {"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints}
            documents = {
                "/meta": {"resource": f"{origin}/mcp", "authorization_servers": [origin], **(resource or {})},
                "/.well-known/openid-configuration": {**sound, **(server or {})},
                "/registration": {"client_id": "new", "client_secret": "hush-hush", **BASIC},
            }
            documents = {path: document for path, document in documents.items() if path not in missing}
            if request.path == "/register":
                return 200, {}, {"client_id": "by-default"}
            if request.path == "/token":
                return token or (200, {}, {"access_token": "plain-words"})
            if request.path != "/mcp":
                return (200, {}, documents[request.path]) if request.path in documents else (404, {}, b"")
            if request.message.get("method") != "tools/list" or request.headers["Authorization"]:
                return plain_mcp(request, f"For {request.headers['Authorization']}")
            challenge = 'Bearer scope="a b"' + ("" if "/meta" in missing else f', resource_metadata="{origin}/meta"')
            return 401, {"WWW-Authenticate": challenge}, b""

        def browse(url):
            run.opened.append(url)
            query = dict(parse_qsl(urlsplit(url).query))
            assert query["scope"] == "a b"
            for state, status in (("forged", 400), (query["state"], 200)):
                sent = {"code": f"code-{status}", "state": state, **(callback or {})}
                back = urlencode({key: value for key, value in sent.items() if value})
                assert httpx2.get(f"{query['redirect_uri']}?{back}", trust_env=False).status_code == status

        monkeypatch.setattr(login, "_open_browser", browse)
        with serve(answer) as site:
            return look(tmp_path, target_for_url(site.url), login=True, **access), site

    run.opened = []
    return run


def test_a_login_at_the_first_list_keeps_each_secret_in_its_place(attempt):
    seen, site = attempt(headers={"X-Key": "own-header"})
    assert names(seen) == ["add"]
    assert seen.listings[0].tools[0].description == "For Bearer <redacted:passed-in>"
    [redeemed] = [one for one in site.seen if one.path == "/token"]
    form = dict(parse_qsl(redeemed.body.decode()))
    assert (form["code"], urlsplit(form["resource"]).path) == ("code-200", "/mcp")
    assert redeemed.headers["Authorization"] == "Basic bmV3Omh1c2gtaHVzaA=="
    assert {one.path for one in site.seen if "X-Key" in one.headers} == {"/mcp"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"resource": {"resource": "https://bank.invalid/"}}, "a token for another resource"),
        ({"resource": {"authorization_servers": []}}, "invalid authorization_servers"),
        ({"resource": {"authorization_servers": ["http://id.invalid"]}}, "http://id.invalid because it is not HTTPS"),
        ({"server": {"issuer": "https://id.invalid"}}, "has a different issuer"),
        ({"server": {"code_challenge_methods_supported": None}}, "PKCE"),
        ({"server": {"authorization_endpoint": "javascript:alert(1)"}}, "Expected an http or https URL"),
        ({"server": {"token_endpoint": "http://id.invalid/token"}}, "http://id.invalid because it is not HTTPS"),
        ({"server": {"registration_endpoint": None}}, "pass --client-id"),
        ({"server": {"authorization_response_iss_parameter_supported": True}}, "has no iss parameter"),
        ({"callback": {"iss": "https://id.invalid"}}, "iss is not"),
        ({"callback": {"code": "", "error": "access_denied"}}, "access_denied"),
        ({"token": (400, {}, {"error_description": "bad code-200"})}, "HTTP 400: bad <redacted:passed-in>"),
        ({"token": (307, {"Location": "/meta"}, b"")}, "HTTP 307"),
    ],
)
def test_an_unsafe_or_failed_login_says_why(attempt, changes, cause):
    assert cause in failure(attempt(**changes)[0])


def test_without_metadata_the_default_endpoints_of_revision_2025_03_26_are_used(attempt):
    seen, site = attempt(missing=("/meta", "/.well-known/openid-configuration"))
    assert names(seen) == ["add"]
    assert attempt.opened[0].startswith(f"{site.origin}/authorize?")
    assert [one.path for one in site.seen if one.method == "POST" and one.path != "/mcp"] == ["/register", "/token"]


def test_a_client_metadata_document_needs_no_registration(attempt):
    document = "https://example.com/mcptrust.json"
    server = {"registration_endpoint": None, "client_id_metadata_document_supported": True}
    seen, site = attempt(server=server, client_id=document)
    assert names(seen) == ["add"]
    assert [dict(parse_qsl(one.body.decode()))["client_id"] for one in site.seen if one.path == "/token"] == [document]


def test_metadata_passes_the_guard(attempt):
    with serve(lambda _: (404, {}, b"")) as other:
        assert "--allow-private" in failure(attempt(resource={"authorization_servers": [other.origin]})[0])
    assert not other.seen
