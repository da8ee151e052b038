import pytest

from mcptrust.policy.globs import name_matches, path_matcher, url_matches


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("https://*.example.com/*", "https://mcp.example.com/a/b?x=1", True),
        ("https://*.example.com/*", "HTTPS://MCP.Example.com.", True),
        ("https://*.example.com/*", "https://mcp.example.com:8443/mcp", True),
        ("https://*.example.com/*", "http://mcp.example.com/mcp", False),
        ("https://*.example.com/*", "https://evil.test/.example.com/", False),
        ("https://*.example.com/*", "https://evil.test?.example.com/", False),
        ("https://*.example.com/*", "https://evil.test#.example.com/", False),
        ("https://*.example.com/*", "https://evil.test\\.example.com/", False),
        ("https://*.example.com/*", "https://a.example.com@evil.test/", False),
        ("https://*.example.com/*", "https://a.example.com.evil.test/", False),
        ("https://example.com", "https://example.com/any", True),
        ("https://example.com:443/mcp", "https://example.com/mcp/", True),
        ("https://example.com:443/mcp", "https://example.com:8443/mcp", False),
        ("https://example.com/team/*", "https://example.com/team/%2e%2e/other", False),
        ("https://example.com/*", "https://[broken/", False),
    ],
)
def test_urls(pattern, url, matches):
    assert url_matches(pattern, url) is matches


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("tests/fixtures/**", "tests/fixtures/a/.mcp.json", True),
        ("tests/fixtures", "tests/fixtures/.mcp.json", True),
        ("tests/fixtures", "tests/fixtures2/.mcp.json", False),
        ("tests/fixtures/**", "src/tests/fixtures/.mcp.json", False),
        ("**/fixtures/**", "fixtures/a.json", True),
        ("*.example.json", "a/b/mcp.example.json", True),
        ("/*.json", "a/b.json", False),
        ("./docs/*.json", "docs/a/b.json", False),
        ("docs\\samples", "docs/samples/a.json", True),
    ],
)
def test_paths(pattern, path, matches):
    assert path_matcher([pattern])(path) is matches


def test_only_the_star_is_special_in_a_name():
    assert name_matches("a[0]*?", "a[0].b?")
    assert not name_matches("ab*ba", "aba")
