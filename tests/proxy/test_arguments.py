import pytest

from mcptrust import data
from mcptrust.model.levels import Role
from mcptrust.proxy import arguments

NONE, SINK, SHELL = frozenset(), frozenset({Role.EXTERNAL_SINK}), frozenset({Role.CODE_EXEC})


def paths(sent, roles=NONE, own=()):
    return dict(arguments.sensitive_paths(list(arguments.values(sent)), roles, own))


@pytest.mark.parametrize("entry", data.load("runtime.toml")["paths"], ids=lambda entry: entry["holds"])
def test_each_class_of_path_has_a_hit_and_a_near_miss(entry):
    assert paths({"paths": [entry["matches"], entry["spares"]]}) == {entry["matches"]: entry["holds"]}


@pytest.mark.parametrize(
    ("sent", "roles", "found"),
    [
        ({"filePath": "credentials"}, NONE, True),
        ({"path": "/home/a b/.ENV"}, NONE, True),
        ({"path": "/etc/x/../shadow"}, NONE, True),
        ({"uri": "file:///home/ann/%2Essh/config"}, NONE, True),
        ({"target": ".env"}, NONE, True),
        ({"command": "grep KEY <.env"}, SHELL, True),
        ({"query": "credentials"}, NONE, False),
        ({"code": "if (event.key) run()"}, SHELL, False),
        ({"content": "Add .env to .gitignore"}, NONE, False),
        ({"url": "https://docs.example.com/credentials"}, NONE, False),
        ({"path": "src/.environment/x"}, NONE, False),
    ],
)
def test_where_a_path_counts(sent, roles, found):
    assert bool(paths(sent, roles)) is found


def test_the_policys_own_globs():
    own = ["~/Vault", "**/*.sqlite", "hr/*.csv"]
    sent = ["/home/ann/vault/a", "a.sqlite", "hr/pay.csv", "hr/old/pay.csv", "vaulted/a"]
    assert list(paths({"files": sent}, own=own)) == sent[:3]


@pytest.mark.parametrize(
    ("sent", "roles", "expected"),
    [
        ({"to": "Ann <A@x.test>; b@y.test"}, SINK, ["a@x.test", "b@y.test"]),
        ({"message": {"bccRecipients": [{"emailAddress": {"address": "a@x.test"}}]}}, SINK, ["a@x.test"]),
        ({"channel_id": "C123", "text": "a@x.test"}, SINK, ["c123"]),
        ({"phoneNumber": 4790000000}, SINK, ["4790000000"]),
        ({"whom": "a@x.test", "note": "ask b@y.test"}, SINK, ["a@x.test"]),
        ({"url": "mailto:a@x.test?cc=b%40y.test"}, NONE, ["a@x.test", "b@y.test"]),
        ({"attendees": ["a@x.test"]}, NONE, ["a@x.test"]),
        ({"from": "EUR", "to": "USD", "package": "left-pad@1.0.0"}, NONE, []),
    ],
)
def test_recipients(sent, roles, expected):
    assert list(arguments.recipients(list(arguments.values(sent)), roles)) == expected


@pytest.mark.parametrize(
    ("recipient", "allowed"),
    [
        ("ann@example.com", True),
        ("ann@example.com.other.test", False),
        ("eve@other.test@example.com", False),
        ("eve%other.test@example.com", False),
    ],
)
def test_recipient_allowed(recipient, allowed):
    assert arguments.recipient_allowed(recipient, ["*@Example.com"]) is allowed


@pytest.mark.parametrize(
    ("sent", "allowed"),
    [
        ({"url": "HTTPS://Docs.Example.com.:8443/a@b"}, True),
        ({"url": "docs.example.com/a"}, True),
        ({"url": "http://[::1]:80/"}, True),
        ({"url": "https://docs.example.com@other.test/"}, False),
        ({"url": "https://other.test\\@docs.example.com/"}, False),
        ({"url": "https://docs.example.com\\@other.test/"}, False),
        ({"url": "https://other.test#.example.com"}, False),
        ({"url": "https://other.test%2f.example.com"}, False),
        ({"url": " ht\ttps:/other.test"}, False),
        ({"url": "https:other.test"}, False),
        ({"url": "//other.test/x"}, False),
        ({"url": "https://docs.example.com" + "a" * 5000 + "@other.test"}, False),
        ({"url": "https://docs.example.com:" + "a" * 5000 + "@other.test"}, False),
        ({"url": "redis://other.test:6379"}, False),
        ({"host": "other.test:22"}, False),
        ({"host": "intranet"}, False),
        ({"remote": "git@other.test:a/b.git"}, False),
        ({"pages": [{"at": "https://other.test"}]}, False),
    ],
)
def test_hosts(sent, allowed):
    hosts = list(arguments.hosts(list(arguments.values(sent)), NONE))
    assert hosts
    assert all(arguments.host_allowed(host, ["*.example.com", "::1"]) for host in hosts) is allowed


@pytest.mark.parametrize(
    "sent",
    [
        {"content": "https://other.test is a link"},
        {"query": "see https://other.test"},
        {"uri": "demo://resource/1"},
        {"url": "file:///tmp/a.txt"},
        {"endpoint": "/v1/users"},
        {"code": "// a.b comment"},
    ],
)
def test_what_names_no_host(sent):
    assert not list(arguments.hosts(list(arguments.values(sent)), NONE))
