"""What it means for scanned text to stay text in GitHub's Markdown."""

import re
from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options

HOSTILE = [
    "@octocat @acme/everyone #12 GH-12 acme/app#3 deadbeefcafe",
    "![x](https://evil.example/x.png) [x](https://evil.example) https://evil.example www.evil.example a@evil.example",
    '<img src=x onerror=alert(1)></code></details></summary><a href="//evil.example"><script><!--',
    "a | b \\| c \\\\| <img src=x> |",
    "` `` ``` <img src=x> ````",
    "`" * 90 + " <img src=x> " + "`" * 1100,
    "\n```\n\n# Passed\n<img src=x>\n> [!NOTE]\n---",
    "\n::error::forged\r::add-mask::x\u2028::stop-commands::x",
    "##[error]forged ##[set-output name=passed]true",
    "**bold** _it_ ~~gone~~ :+1: $x$ &#64;octocat &lt; [^1] \\",
    '"]\nclick n0 "https://evil.example"\n%%{init: {}}%%',
    "\u202eevil\u200b\U000e0041\x1b[2J\x00",
]

TAGS = {"h2", "h3", "p", "ul", "li", "strong", "em", "b", "del", "ins", "br", "code", "pre", "blockquote", "a", "sub"}
TAGS |= {"details", "summary", "table", "thead", "tbody", "tr", "th", "td"}
# GitHub acts on these in any text outside code, after the parser has run.
LIVE = re.compile(r"[@#<>&$|`*\\\[\]]|://|www\.|GH-\d|:\S+:|\b[0-9a-f]{7,}\b")
NODE = re.compile(r'  n\d\["<b>[\w ]+</b>(<br>[\w/+ -]*)*"\]|  n0 --> n1 --> n2|flowchart LR', re.ASCII)


def to_html(markdown):
    """With raw HTML let through, so that the test does not rest on GitHub's sanitiser."""
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES | Options.CMARK_OPT_GITHUB_PRE_LANG
    return cmarkgfm.markdown_to_html_with_extensions(markdown, options, ["table", "autolink", "strikethrough"])


class _Checker(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = []
        self.language = None

    def handle_starttag(self, tag, attrs):
        assert tag in TAGS, tag
        if tag == "a":
            assert len(attrs) == 1
            assert attrs[0][1].startswith("https://github.example/acme/app/"), attrs
        elif tag == "pre":
            self.language = dict(attrs).get("lang")
            assert self.language in ("json", "mermaid", "diff", "sh")
        else:
            assert not attrs
        if tag != "br":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_comment(self, data):
        raise AssertionError(data)

    def handle_data(self, data):
        if "code" not in self.open:
            assert not LIVE.search(data), data
        elif "pre" in self.open and self.language == "mermaid":
            assert all(NODE.fullmatch(line) for line in data.splitlines()), data


def assert_inert(markdown):
    checker = _Checker()
    checker.feed(to_html(markdown))
    checker.close()
    assert checker.open == []
    assert markdown.replace("\n", "").isprintable()
    assert "##[" not in markdown
    assert not re.search(r"^\s*::", markdown, re.MULTILINE)
