"""Passwords on a command line whose option does not say what it is: `-u user:PASSWORD`, `-p PASSWORD`, `-pPASSWORD`.

The same letters also take ports, packages and profiles, so the program or the value itself has to tell them apart.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from mcptrust import data
from mcptrust.text.secrets.values import SURE, UNSURE, Hit, KeyKind, is_path, is_random_word, secrets_in, words

_PROGRAM = re.compile(r"(?:.*[/\\])?(.*?)(?:\.exe|\.cmd|\.bat|[@=].*)?", re.DOTALL)
_SHELL_WORD = re.compile(r"""(?P<end>[;&|`()\n])|(?:[^\s;&|`()"']++|"[^"]*+"|'[^']*+')++""")
_QUOTED = re.compile(r""""[^"]*+"|'[^']*+'""")
_QUOTES = "\"'"
_PORTS = re.compile(r"(?:[\w.\0\[\]-]*:)*\d{1,5}(?:-\d{1,5})?(?:/(?:tcp|udp))?")
_ACCOUNT = re.compile(r"[\w.@+\\\0-]+")
_ACCOUNT_AND_PASSWORD = re.compile(r"(?P<account>[\w.@+\\\0-]*)[:%](?!//)(?P<password>.*)", re.DOTALL)


def program_name(word: str) -> str:
    match = _PROGRAM.fullmatch(word[-200:].lower())
    return match[1] if match else ""


def find_in_command_line(text: str) -> list[Hit]:
    """The passwords in a line of shell, and in the quoted lines within it. References must already be masked."""
    if " -" not in text and not (text.startswith("-") and " " in text):
        return []
    commands: list[list[re.Match[str]]] = [[]]
    for word in _SHELL_WORD.finditer(text):
        if word["end"]:
            commands.append([])
        else:
            commands[-1].append(word)
    hits = []
    for command in commands:
        found = find_in_arguments([word[0] for word in command])
        for index, word in enumerate(command):
            within = found.get(index) or [
                hit.shifted(quoted.start() + 1)
                for quoted in _QUOTED.finditer(word[0])
                for hit in find_in_command_line(quoted[0][1:-1])
            ]
            hits += [hit.shifted(word.start()) for hit in within]
    return hits


def find_in_arguments(arguments: Sequence[str]) -> dict[int, list[Hit]]:
    """The passwords among the words of one command, by the word's index. References must already be masked."""
    found = {}
    for program, indexes in _option_groups(arguments):
        values = list(filter(None, (_option_value(arguments, index, program) for index in indexes)))
        has_account = program not in words("commands", "launchers") and any(
            option in words("commands", "account_options") and _ACCOUNT.fullmatch(arguments[index][start:])
            for option, index, start in values
        )
        for option, index, start in values:
            written = arguments[index][start:]
            value = written.strip(_QUOTES)
            start += len(written) - len(written.lstrip(_QUOTES))
            if hits := _judge_option(program, option, value, has_account):
                found[index] = [hit.shifted(start)._replace(name="password", is_recent=True) for hit in hits]
    return found


@cache
def _known_options() -> dict[str, dict[str, list[str]]]:
    return {program: row for row in data.load("secrets.toml")["password_options"] for program in row["programs"]}


def _options_of(program: str, form: str) -> list[str]:
    return _known_options().get(program, {}).get(form, [])


def _option_groups(arguments: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    """The indexes of the options that belong to each program, such as `npx` and the package that it starts."""
    program, indexes, previous = "", list[int](), ""
    for index, word in enumerate(arguments):
        is_value = previous.startswith("-") and "=" not in previous and previous not in words("commands", "switches")
        if word.startswith("-"):
            indexes.append(index)
        elif not is_value:
            name = program_name(word.strip(_QUOTES))
            # A known program keeps its options across its own plain arguments: `curl URL -u ...`.
            if program not in _known_options() or name in _known_options() or name in words("commands", "launchers"):
                yield program, indexes
                program, indexes = name, []
        previous = word
    yield program, indexes


def _option_value(arguments: Sequence[str], index: int, program: str) -> tuple[str, int, int] | None:
    """An option's name, the index of the word that holds its value, and where in that word the value starts."""
    word = arguments[index]
    option, equals, _ = word.partition("=")
    own = [*_options_of(program, "password"), *_options_of(program, "pair")]
    is_long_option = word[1:].isalpha() and word.islower()
    if word.startswith("--") or option in own:
        if equals:
            return option, index, len(option) + 1
    elif len(word) > 2 and (word[:2] in own or (word[:2] in ("-p", "-P", "-u") and not is_long_option)):
        return word[:2], index, 3 if word[2] == "=" else 2
    elif word[1:].isalpha() and f"-{word[-1]}" in own:
        # The last of several letters: `curl -sSu user:password`.
        option = f"-{word[-1]}"
    # `mysql -p NAME` asks for the password, and opens the database NAME.
    if index + 1 == len(arguments) or arguments[index + 1].startswith("-"):
        return None
    return ("" if option in _options_of(program, "joined_only") else option), index + 1, 0


def _judge_option(program: str, option: str, value: str, has_account: bool) -> list[Hit]:
    if option in _options_of(program, "password"):
        return secrets_in(value, KeyKind.PASSWORD)
    is_known_pair = option in _options_of(program, "pair")
    # `date -u +%H:%M` has a format there.
    is_format = value.lstrip("'\"").startswith("+%")
    if is_known_pair or (option in words("commands", "pair_with_password") and not is_format):
        return _judge_pair(value, is_known_pair)
    if value.startswith("pass:") and program == "openssl":
        return [hit.shifted(len("pass:")) for hit in secrets_in(value.removeprefix("pass:"), KeyKind.PASSWORD)]
    if option not in ("", "-p", "-P") or _PORTS.fullmatch(value) or len(value.split()) != 1 or is_path(value):
        return []
    if is_random_word(value) and (option or program in _known_options()):
        return secrets_in(value, KeyKind.PASSWORD)
    if has_account and option and program not in _known_options():
        # Beside a user name it is most likely the password, but a project or a profile is possible too.
        hits = secrets_in(value, KeyKind.PASSWORD)
        return [
            hit._replace(kind=SURE if hit.kind == SURE and re.search(r"[^\w.-]", value) else UNSURE) for hit in hits
        ]
    return []


def _judge_pair(value: str, is_known: bool) -> list[Hit]:
    """`user:password`. For a program that we do not know, it could also be `user:group` or `host:port`."""
    pair = _ACCOUNT_AND_PASSWORD.fullmatch(value)
    if pair is None:
        return []
    if pair["password"].lower() in ("", "x", "x-oauth-basic", "api_token"):
        # Some services take the key as the user name.
        return secrets_in(pair["account"], KeyKind.VAGUE)
    if not is_known and re.fullmatch(r"[a-z_\0-]*|[\d\0]+(?:/.*)?|[\\/].*", pair["password"]):
        return []
    return [hit.shifted(pair.start("password")) for hit in secrets_in(pair["password"], KeyKind.PASSWORD)]
