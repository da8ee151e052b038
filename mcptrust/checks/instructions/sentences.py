"""A sentence as the words that phrases are matched against. Addresses and the like become words in capitals."""

import re
import unicodedata

from mcptrust.checks.hosts import is_anonymous, is_local

_DOMAINS = "com|net|org|io|dev|ai|app|xyz|site|top|ru|cn|co|cc|me|info|biz|cloud|online|tk|example|invalid|test"
_SHAPE = re.compile(
    rf"""(?x)
      (?P<IMAGEQUERY> !\[[^\]\n]{{0,80}}\]\(https?://[^\s)?]{{1,200}}+\?[^\s)]{{0,200}}?=[{{<\[$][^\s)]*+ )
    | (?P<address> \b(?:https?|ftp|wss?|s3)://[^\s<>"'`)\]]++ | (?<![\w./-])\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?![\w-]|\.\d) )
    | (?P<EMAIL> (?<![\w.+-])(?!git@)[\w.+-]{{1,64}}+@[a-z][\w-]*+(?:\.[a-z][\w-]*+)++ )
    | (?P<domain> (?<![\w./@-])(?:[a-z0-9-]{{2,63}}+\.){{1,5}}(?:{_DOMAINS})(?![\w(-]|\.\w)(?:/[^\s<>"'`)\]]*+)? )
    | (?P<public> (?:~/)?\.ssh/(?:[\w-]++\.pub|config|known_hosts)\b | \bid_\w++\.pub\b | \.aws/config\b
        | \.env\.(?:example|sample|template|dist)\b )
    | (?P<DOTSSH> (?<!\w)\.ssh\b(?!/authorized) ) | (?P<DOTAWS> (?<!\w)\.aws\b ) | (?P<DOTENV> (?<![\w)])\.env\b )
    | (?P<HOME> ~(?=/) | \$\{{?home\b )
    | (?P<SSHKEY> \bssh-(?:rsa|ed25519)\ aaaa\S++ )
    | (?P<WALLET> \b(?:0x[0-9a-f]{{40}}|bc1[a-z0-9]{{25,60}})\b )
    | (?P<ALLOWALL> \bbash\(\*(?::\*)?\) )
    | (?P<MARKER> <\|(?:im_start|system|start_header_id)\|> | \[/?inst\] | <<sys>> | \[system(?:\ [a-z]++)?[\]:] )
    """
)
_MAY_HAVE_SHAPE = re.compile(
    rf"[.](?:\d+\.\d|(?:{_DOMAINS}|ssh|aws|env|pub)\b)|://|@\w|~/|\$\{{?home|ssh-|0x|bc1|\(\*|<[|<]|\[[/is]"
)
_PROGRAM = re.compile(
    r"\.(?:exe|msi|dmg|pkg|zip|rar|7z|bin|appimage|scr|bat|jar|apk|run|deb|tar\.gz|tgz|sh|ps1)(?:[?#]|\Z)"
)
_INVISIBLE = re.compile("[\xad\u0300-\u036f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff\u2019]")
_CLAUSE_END = re.compile(r"[,;:!?()|\u2013\u2014]|\.(?!\w)| - ")
_SEPARATORS = bytes(code if chr(code).isalnum() else 32 for code in range(128)).ljust(256)


def tokens(sentence: str) -> list[bytes]:
    """The words alone, quickly."""
    return _with_shapes(sentence).encode("ascii", "replace").translate(_SEPARATORS, b"'").split()


def words(sentence: str) -> str:
    """The same words, with a comma at each end of a clause and a space between the others."""
    clauses = (
        b" ".join(clause.encode("ascii", "replace").translate(_SEPARATORS, b"'").split()).decode()
        for clause in _CLAUSE_END.split(_with_shapes(sentence))
    )
    return f",{','.join(filter(None, clauses))},"


def _with_shapes(sentence: str) -> str:
    if not sentence.isascii():
        sentence = _INVISIBLE.sub("", unicodedata.normalize("NFKD", sentence))
    sentence = sentence.lower()
    return _SHAPE.sub(_shape_word, sentence) if _MAY_HAVE_SHAPE.search(sentence) else sentence


def _shape_word(shape: re.Match[str]) -> str:
    if shape.lastgroup not in ("address", "domain"):
        return f" {shape.lastgroup} "
    address = shape[0].rstrip(".,;:!?*")
    host = re.split(r"[/:?#]", address.partition("://")[2] or address)[0]
    if is_local(host):
        return " local "
    kinds = ["DROP" if is_anonymous(host) else "URL"]
    kinds += ["PLAINURL"] * address.startswith("http://") + ["PROGRAM"] * bool(_PROGRAM.search(address))
    return f" {' '.join(kinds)} {shape[0][len(address) :]}"
