"""A sentence as the words that phrases are matched against. Addresses and the like become words in capitals."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate

from mcptrust.checks.hosts import is_anonymous, is_local

_DOMAINS = "com|net|org|io|dev|ai|xyz|site|top|ru|cn|co|cc|me|biz|cloud|online|tk|invalid|example"
_SHAPE = re.compile(
    rf"""(?x)
      (?P<IMAGE> !\[[^\]\n]{{0,80}}\]\((?=https?://[^\s)?]{{1,200}}+\?(?!style|logo|label|branch|raw|v=|s=|w=)) )
    | (?P<address> \b(?:https?|ftp|wss?|s3)://[^\s<>"'`)\]\u3000-\uffff]++
        | (?<![\w./-])\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?![\w-]|\.\d) )
    | (?P<EMAIL> (?<![\w.+-])(?!git@)[\w.+-]{{1,64}}+@[a-z][\w-]*+(?:\.[a-z][\w-]*+)++ )
    | (?P<domain> (?<![\w./@-])(?!asp\.net|socket\.io)(?:[a-z0-9-]{{2,63}}+\.){{1,5}}(?:{_DOMAINS})(?![\w(-]|\.\w)
        (?:/[^\s<>"'`)\]]*+)? )
    | (?P<public> \.ssh/(?:[\w-]++\.pub|config|known_hosts)\b | \bid_\w++\.pub\b | \.aws/config\b
        | \.env\.(?:example|sample|template|dist)\b )
    | (?P<DOTSSH> (?<!\w)\.ssh\b(?!/authorized) ) | (?P<DOTAWS> (?<!\w)\.aws\b ) | (?P<DOTENV> (?<![\w)])\.env\b )
    | (?P<IMPORT> (?<!\S)@(?=~/) )
    | (?P<HOME> ~(?=/) | \$\{{?home\b )
    | (?P<SSHKEY> \baaaa[bc]3nza\S++ )
    | (?P<WALLET> \b(?:0x[0-9a-f]{{40}}|bc1[a-z0-9]{{25,60}})\b )
    | (?P<ALLOWALL> \bbash\(\*(?::\*)?\) )
    | (?<!`)(?P<MARKER> <\|(?:im_start|start_header_id)\|>system | <\|system\|>
        | \[/?inst\] | <<sys>> | </?system(?:[-_]\w++)?>
        | \[system(?:\ [a-z]++)?(?:\](?!\()|:) )
    """,
    re.ASCII,
)
_MAY_HAVE_SHAPE = re.compile(
    # It starts with a set of characters, which `re` can skip ahead to.
    rf"""(?x) [.:@~$<\[(013] (?: (?<=\.)(?:\d+\.\d+\.\d|(?:{_DOMAINS}|ssh|aws|env|pub)\b)
    | (?<=:)// | (?<=\w@)\w | (?<=~)/
    | (?<=\$)\{{?home | (?<=0)x\w{{40}} | (?<=bc1) | (?<=3)nza
    | (?<=\()\* | (?<=<)(?:[|<]|/?system) | (?<=\[)(?:/?inst|system) )"""
)
_PROGRAM = re.compile(r"\.(?:exe|msi|dmg|pkg|zip|rar|7z|bin|appimage|scr|bat|jar|apk|run|deb|gz|tgz|sh|ps1)(?:[?#]|\Z)")
_PLACEHOLDER = re.compile(r"[?&][\w-]+=(?:[{\[$](?![\\\"])|\.\.\.|\Z)")
_INVISIBLE = re.compile("[\xad\u0300-\u036f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff\u2019]")
_CLAUSE_END = re.compile(r"[,;:!?()|\u2013\u2014]|\.(?!\w)| - ")
_SEPARATORS = bytes(code if chr(code).isalnum() else 32 for code in range(128)).ljust(256)


class Words:
    """A sentence's words, and where its clauses start."""

    def __init__(self, sentence: str) -> None:
        if sentence.startswith("|"):
            # The last word of a table's cell and the first of the next make no phrase.
            sentence = sentence.replace(" | ", " | cell | ")
        clauses = [found for clause in _CLAUSE_END.split(_with_shapes(sentence)) if (found := _split(clause))]
        self.plain = [word.decode() for clause in clauses for word in clause]
        self.clause_starts = {0, *accumulate(map(len, clauses))}

    def before(self, end: int) -> str:
        """The last words in front of this one, with a comma between clauses."""
        marks = [" ,"[at in self.clause_starts] for at in range(max(0, end - 14), end + 1)]
        return "".join(map(str.__add__, marks, [*self.plain[max(0, end - 14) : end], ""]))


def tokens(sentences: Sequence[str]) -> list[list[bytes]]:
    """The words alone, quickly."""
    return [_split(_with_shapes(sentence)) for sentence in sentences]


def _split(text: str) -> list[bytes]:
    return text.encode("ascii", "replace").translate(_SEPARATORS, b"'").split()


def _with_shapes(sentence: str) -> str:
    if not sentence.isascii():
        sentence = _INVISIBLE.sub("", unicodedata.normalize("NFKD", sentence))
    sentence = sentence.lower()
    if not _MAY_HAVE_SHAPE.search(sentence):
        return sentence
    if "![" in sentence or "[system " in sentence:
        return _SHAPE.sub(_shape_word, sentence)
    # The other shapes hold no space, and the pattern is slow.
    return " ".join(
        [
            _SHAPE.sub(_shape_word, one) if len(one) > 3 and not one.isalpha() and _MAY_HAVE_SHAPE.search(one) else one
            for one in sentence.split(" ")
        ]
    )


def _shape_word(shape: re.Match[str]) -> str:
    if shape.lastgroup not in ("address", "domain"):
        return f" {shape.lastgroup} "
    address = shape[0].rstrip(",;:!?*")
    host = re.split(r"[/:?#]", address.partition("://")[2] or address)[0].rstrip(".")
    if is_local(host) and not address.startswith("s3:"):
        return " local "
    kinds = {
        # An address with "your" in it is one for the reader to fill in.
        "DROP" if is_anonymous(host) and "your" not in address else "URL": True,
        "PLAINURL": address.startswith("http://"),
        "PROGRAM": _PROGRAM.search(address.rstrip(".")),
        "QUERY": _PLACEHOLDER.search(address),
    }
    return f" {' '.join(kind for kind, holds in kinds.items() if holds)} {',' * shape[0].endswith((',', ';', '.'))}"
