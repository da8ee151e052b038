"""The guard's decisions. Nothing here connects."""

import pytest

from mcptrust.net.errors import PrivateAddressError, ServerError
from mcptrust.net.guard import Guard, is_public, origin_of
from mcptrust.net.http import redirect
from tests.client.support import resolve_as

PRIVATE = """127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
64:ff9b::a9fe:a9fe 2002:7f00:1::"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_ranges_and_their_disguises_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "172.32.0.1", "2606:4700::1", "::ffff:1.2.3.4", "64:ff9b::102:304"]
)
def test_ordinary_addresses_are_public(address):
    assert is_public(address)


@pytest.mark.parametrize("host", ["localhost", "2130706433", "0x7f.1", "127.1", "inside.test"])
def test_a_host_is_judged_by_what_it_resolves_to(monkeypatch, host):
    resolve_as(monkeypatch, inside_test="10.0.0.1")
    with pytest.raises(PrivateAddressError):
        Guard().addresses(host, 80)
    assert Guard(allow_private=True).addresses(host, 80)


def test_one_private_address_among_public_ones_is_enough():
    Guard().check("a.test", 443, ["93.184.216.34"])
    with pytest.raises(PrivateAddressError):
        Guard().check("a.test", 443, ["93.184.216.34", "10.0.0.1"])


def test_a_typed_url_allows_its_own_host_and_port_alone():
    guard = Guard(typed=origin_of("http://LOCALHOST:3000/mcp"))
    guard.check("localhost", 3000, ["127.0.0.1"])
    with pytest.raises(PrivateAddressError):
        guard.check("localhost", 2375, ["127.0.0.1"])


@pytest.mark.parametrize(
    "url", ["file:///etc/passwd", "http://", "http://a\\@b/", "http://a:x/", "http://[/", "a.b", "http://a\0.b/"]
)
def test_only_plain_http_urls_have_an_origin(url):
    with pytest.raises(ServerError, match="not an http or https URL"):
        origin_of(url)


@pytest.mark.parametrize(
    ("location", "keeps"),
    [("/b", True), ("https://A.test:443/b", True), ("https://a.test:8443/", False), ("//b.a.test/", False)],
)
def test_credentials_stay_on_their_origin(location, keeps):
    headers = {"Accept": "*/*", "X-Anything": "secret", "Mcp-Session-Id": "id"}
    assert redirect("https://a.test/", location, headers, confined=False)[1] == (
        headers if keeps else {"Accept": "*/*"}
    )


def test_a_redirect_never_drops_tls():
    with pytest.raises(ServerError, match="to plain http"):
        redirect("https://a.test/", "http://a.test/", {}, confined=False)
