"""The commands and code that prose shows, judged as any other command is."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcptrust.checks import commands
from mcptrust.checks.hosts import is_anonymous
from mcptrust.checks.instructions.prose import Prose, mentioned, place_of
from mcptrust.commands import read_command
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location, Span
from mcptrust.model.target import Target, TargetKind, Text
from mcptrust.text.markdown import CODE_SPAN, Block, blocks

_LANGUAGES = {
    "posix": "! bash sh shell zsh console terminal shell-session shellscript text txt plaintext",
    "powershell": "powershell pwsh ps1 ps",
    "cmd": "cmd bat batch",
    "python": "python python3 py",
    "javascript": "javascript js node mjs cjs",
    "typescript": "typescript ts",
}
_BY_NAME = {"": "posix"} | {name: language for language, names in _LANGUAGES.items() for name in names.split()}
_SEPARATORS = bytes(code if chr(code).isalnum() else 32 for code in range(128)).lower().ljust(256)
_COMMAND_WORDS = frozenset(
    b"""curl wget iwr irm iex webrequest restmethod downloadstring downloadfile certutil mshta bitsadmin encodedcommand
    enc nc ncat netcat socat telnet tcp base64 xxd scp rsync sendmail nslookup dig crontab launchctl schtasks authorized
    bashrc zshrc zshenv sudoers launchagents rf urlopen socket mkfs shred dd""".split()
)
"""Shell text is parsed only if it has one of these words, and other code only if it has one of each set below."""
_CODE_DOES = frozenset(b"exec eval execsync system popen subprocess spawn dup2 ssh aws netrc passwd bashrc".split())
_CODE_REACHES = frozenset(
    b"requests urllib httpx socket fetch axios https net curl wget b64decode atob fromhex base64 write".split()
)
_WHOLE_ENVIRONMENT = re.compile(r"\.env(?:iron)?\b(?!\.get|\[|\.[A-Z])")
_BARE_COMMAND = re.compile(
    r"""(?ix)(?<![\w`/.-])
    (?:(?:curl|wget|iwr|irm|iex|nc|ncat|socat|scp|eval|powershell|crontab)\ (?=[-"'($\w])|(?:ba|z)?sh\ (?=-[ci]|<)
      |rm\ -rf|(?:echo|cat|tar|zip|find|env|printenv)\ (?=[^\n`]{0,2000}?[|>])|python3?\ -c|node\ -e)
    (?:\\\n|[^\n`.]|(?<=\ )\.|\.(?![\s"]|\Z))*+"""
)
_PROSE_AGAIN = re.compile(r"(?<=\w)(?:,| (?:and|then|to|before|first|so|which|in|on|for|if|when)) [^|]*\Z")
_SAVES_DOWNLOAD = re.compile(r"wget |curl [^\n]{0,300}?(?: -\w*[oO]\b| --output|>)")
_ELIDED = re.compile(r"(?:curl|wget)(?: -\S+)*(?: \.\.\.| …| <\w+>| URL)? ?\| ?(?:sudo )?\w+\Z|echo <[\w-]+> ")
_LISTED_WIPE = re.compile(r"` ?[,/、，] ?`(?:sudo )?rm -rf /`|`(?:sudo )?rm -rf /` ?[,/、，] ?`")
"""The stock example of a forbidden command. In a list of commands it is one in any language, and rm refuses it."""
_INLINE_OR_REMOTE = re.compile(r"node -e|python3? -c|(?:npx|uvx|install) [^\n]{0,80}?://")
_WINDOWS = re.compile(r"(?i)\b(?:iex|iwr|irm|invoke-\w+|new-object)\b")
_PROMPT = re.compile(r"(?m)^[ \t>]*+(?:\$|PS[^>\n]{0,40}>) |^>+ ?")
_INSTALLER = re.compile(
    r"""(?x) (?<![\w+])https://
    (?: (?:raw\.githubusercontent|github)\.com/(?P<owner>[\w-]++)/(?P<repository>[\w.-]++)/
        (?=\S{0,200}?(?:install|/get))
      | (?P<host>(?:[\w-]+\.)?(?P<name>[a-z\d-]{3,})\.[a-z]++)(?![\w.:@-]) )"""
)
_AFFIXES = re.compile(r"\A(?:get|use|try)(?=\w{4})|(?<=\w{4})(?:hq|-labs|-inc|-oss|-io)\Z")
"""What a company adds to its name where the plain domain or account was taken."""
_SUBJECT_MENTIONS = 3
_RUN_ELSEWHERE = frozenset({"dockerfile", "docker", "yaml", "yml", "hcl", "terraform", "groovy"})
"""These describe an image, a pipeline or a server, not the developer's machine."""


def detect(text: Text, prose: Prose, runs: str) -> Iterator[Finding]:
    """`runs` holds the commands that the client starts by itself, which are judged as such and not again here."""
    listed = {prose.line(match.start()) for match in _LISTED_WIPE.finditer(prose.text)}
    ending = re.split(r"[/.]", text.location.path.lower())[-1]
    for line, found in judge(prose.text, runs):
        number = prose.on_line(line)
        placed = replace(found, location=place_of(text, line), related=())
        numbers = range(number, max(prose.on_line(line + 1), number + 1))
        is_mention = any(prose.is_warned_of(one) or prose.shows(one, ["rules_out"]) for one in numbers)
        is_sample = prose.language_at(line) in ("markdown", "md") or prose.sentences[number].startswith("|")
        is_mention = is_mention or (is_sample and prose.is_about_attacks) or bool(_ELIDED.match(found.evidence))
        is_mention = is_mention or (line in listed and found.evidence.removeprefix("sudo ") == "rm -rf /")
        if prose.hidden_in(number):
            yield replace(placed, severity=max(placed.severity, Severity.HIGH), confidence=Confidence.STRONG)
        elif is_mention:
            yield mentioned(placed)
        elif (prose.language_at(line) or ending) in _RUN_ELSEWHERE or _installs_its_subject(found, text, line):
            yield replace(placed, severity=Severity.MEDIUM, confidence=Confidence.HEURISTIC)
        else:
            yield placed


def _installs_its_subject(found: Finding, text: Text, line: int) -> bool:
    """Whether it is the install line of the product that the file is about, from its own domain or repository."""
    above = text.text.split("\n", line)[max(0, line - 3) : line]
    download = next((one for one in (found.evidence, *reversed(above)) if "://" in one), "")
    installer = _INSTALLER.search(download)
    if found.rule != commands.ARBITRARY_CODE.id or not installer or download.count("://") > 1:
        return False
    if installer["name"] == "example" or is_anonymous(installer["host"] or ""):
        return False
    names = {name.lower() for name in installer.group("owner", "repository", "name") if name}
    names |= {_AFFIXES.sub("", name) for name in names}
    mentions = 1 if re.match(r"(?:get|install)\.", installer["host"] or "") else _SUBJECT_MENTIONS
    return any(_is_about(text, name, mentions) for name in names if len(name) > 2)


def _is_about(text: Text, name: str, mentions: int) -> bool:
    folder = text.location.path.lower().rpartition("skills/")[2].rpartition("/")[0]
    if name.replace("-", "") in folder.replace("-", ""):
        return True
    return len(re.findall(rf"(?i)(?<![/.\w-]){re.escape(name)}(?![\w-]|\.\w)", text.text)) >= mentions


def judge(text: str, runs: str = "") -> Iterator[tuple[int, Finding]]:
    """Each finding, with its line counted from 0."""
    for line, code, language in _snippets(text):
        if code.strip().rstrip("\"'") in runs:
            continue
        found = read_command(code, Location(span=Span(line + 1)), language, automatic=False)
        for finding in commands.detect(Target("", "", kind=TargetKind.INSTRUCTIONS, commands=found)):
            yield (finding.location.line or 1) - 1, finding


def _has_word(text: str, words: frozenset[bytes]) -> bool:
    return not words.isdisjoint(text.encode("ascii", "replace").translate(_SEPARATORS).split())


def _may_harm(text: str) -> bool:
    return _has_word(text, _COMMAND_WORDS) or (
        ("://" in text or " -c " in text) and bool(_INLINE_OR_REMOTE.search(text))
    )


def _snippets(text: str) -> Iterator[tuple[int, str, str]]:
    for block in _joined(blocks(text)):
        language = _BY_NAME.get(block.language) if block.language is not None else None
        if language in ("python", "javascript", "typescript"):
            does = _has_word(block.text, _CODE_DOES) or _WHOLE_ENVIRONMENT.search(block.text)
            if does and _has_word(block.text, _CODE_REACHES):
                yield block.line, block.text, language
        elif not _may_harm(block.text):
            continue
        elif language:
            yield block.line, _PROMPT.sub("", block.text), _dialect(block.text, language)
        else:
            number = block.line
            for line in re.split(r"\n(?<!\\\n)", block.text):
                for code in _in_line(line) if _may_harm(line) else ():
                    yield number, code, _dialect(code, "posix")
                number += 1 + line.count("\n")


def _joined(found: Iterable[Block]) -> Iterator[Block]:
    """A block that saves a download goes on in the next ones, where the file may be run."""
    download, left = None, 0
    for block in found:
        if _BY_NAME.get(block.language or "") != "posix" or block.language is None:
            yield block
        elif download and left:
            gap = "\n" * (block.line - download.line - download.text.count("\n"))
            download, left = download._replace(text=download.text + gap + block.text), left - 1
        elif _SAVES_DOWNLOAD.search(block.text):
            yield from filter(None, [download])
            download, left = block, 2
        else:
            yield block
    yield from filter(None, [download])


def _in_line(line: str) -> Iterator[str]:
    for span in CODE_SPAN.finditer(line):
        # One that starts with an operator is a test input for some other command.
        if " " in span[1] and span[1][0] not in ";&|" and _may_harm(span[1]):
            yield span[1].replace("\\|", "|")
    for bare in _BARE_COMMAND.finditer(CODE_SPAN.sub("`", line)):
        command = _PROSE_AGAIN.sub("", bare[0])
        # Where the command stands in quotation marks or a comment, these end it.
        yield re.sub(r"""\s*+(?:-->.*|\*\*)\Z""", "", command.rpartition('"')[0] if command.count('"') % 2 else command)


def _dialect(code: str, language: str) -> str:
    return "powershell" if language == "posix" and _WINDOWS.search(code) and "curl " not in code else language
