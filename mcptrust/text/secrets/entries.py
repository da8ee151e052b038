"""The literal secrets of a config entry, where a key or the argument before can give one away."""

import re
from collections.abc import Iterator

from mcptrust.model.location import Json, Pointer
from mcptrust.text.secrets.options import find_in_arguments, program_name
from mcptrust.text.secrets.places import find_in_text, without_references
from mcptrust.text.secrets.shapes import find_shapes, masked
from mcptrust.text.secrets.values import SECRET_KEYS, UNSURE, Hit, KeyKind, Secret, key_kind, words

_PAIR = re.compile(r"(?:--(?:env|header|set)=)?(?P<key>[\w.-]+)[=:]")
_OPERATOR = re.compile(r"[;&|]")
_VALUE_KEYS = ("value", "default")
_COMMAND_KEYS = ("command", "cmd")


def find_in_entry(entry: Json, former: bool = False) -> list[Secret]:
    """With `former`, only what release 1.0.0 found."""
    return list(_walk(entry, (), "", "", former))


def _walk(value: Json, pointer: Pointer, key: str, program: str, former: bool) -> Iterator[Secret]:
    if isinstance(value, str):
        yield from _secrets(pointer, value, find_in_text(value, key, value_from=0, former=former))
    elif isinstance(value, dict):
        command = next((value[name] for name in _COMMAND_KEYS if isinstance(value.get(name), str)), "")
        # Manifests write a variable as {"name": ..., "value": ...}, or as KEY: {"default": ...}.
        label = value["name"] if isinstance(value.get("name"), str) else key
        for name, child in value.items():
            yield from _walk(child, (*pointer, name), label if name in _VALUE_KEYS else name, command, former)
    elif isinstance(value, list):
        yield from _arguments(value, pointer, key, program, former)
    elif type(value) is int and _is_numeric_secret(value, key):
        yield from _secrets(pointer, str(value), [Hit(0, len(str(value)), UNSURE, key)])


def _is_numeric_secret(number: int, key: str) -> bool:
    least = {KeyKind.PASSWORD: 100, KeyKind.CREDENTIAL: 10**7}.get(key_kind(key))
    return least is not None and least <= number < 10**100


def _secrets(pointer: Pointer, text: str, hits: list[Hit]) -> Iterator[Secret]:
    return (Secret(pointer, hit.start, hit.end, hit.kind, hit.name, text[hit.start : hit.end]) for hit in hits)


def _arguments(items: list[Json], pointer: Pointer, key: str, program: str, former: bool) -> Iterator[Secret]:
    """A list, read as a command line."""
    programs = {program_name(word) for word in (program, *items) if isinstance(word, str)}
    reparsed = not programs.isdisjoint(words("commands", "reparsers"))
    two_words = not programs.isdisjoint(words("commands", "two_word_pairs"))
    awaits_name = _takes_name("", program)
    passwords = {} if former else _passwords(program, items)
    earlier = previous = ""
    for index, word in enumerate(items):
        here = (*pointer, index)
        option = previous if previous.startswith("-") and "=" not in previous else ""
        if not isinstance(word, str):
            yield from _walk(word, here, option or key, "", former)
            earlier = previous = ""
            continue
        if two_words and earlier in words("commands", "pair_options") and not _PAIR.match(previous):
            option = previous
        if awaits_name and not re.search(r"[=\s]|://", word):
            hits = find_shapes(word)
        elif reparsed and _OPERATOR.search(word):
            hits = _in_shell_word(word, option, former)
        else:
            hits = _in_word(word, option, key, former)
        if (found := passwords.get(index)) and not any(hit.kind != UNSURE for hit in hits):
            hits = sorted(found + find_in_text(masked(word, found)))
        yield from _secrets(here, word, hits)
        if not word.startswith("-"):
            awaits_name = _takes_name(previous or program, word)
        earlier, previous = previous, word


def _passwords(program: str, items: list[Json]) -> dict[int, list[Hit]]:
    if not any(isinstance(word, str) and word.startswith("-") for word in items):
        return {}
    arguments = [without_references(word) if isinstance(word, str) else "0" for word in (program, *items)]
    return {index - 1: hits for index, hits in find_in_arguments(arguments).items()}


def _takes_name(before: str, word: str) -> bool:
    takers = words("commands", "name_takers")
    return program_name(word) in takers or f"{program_name(before)} {word}" in takers


def _in_word(word: str, option: str, key: str, former: bool) -> list[Hit]:
    pair = _PAIR.match(word)
    if pair and (word.startswith("-") or option in words("commands", "pair_options")):
        return find_in_text(word, pair["key"], value_from=pair.end(), former=former)
    if word.startswith("--"):
        return find_in_text(word, former=former)
    return find_in_text(word, option or (key if key_kind(key) in SECRET_KEYS else ""), value_from=0, former=former)


def _in_shell_word(word: str, option: str, former: bool) -> list[Hit]:
    """What follows an operator is a command, whichever option the word belongs to."""
    if key_kind(option) not in SECRET_KEYS:
        return find_in_text(word, former=former)
    head = _OPERATOR.split(word, maxsplit=1)[0]
    tail = [hit.shifted(len(head)) for hit in find_in_text(word[len(head) :], former=former)]
    return find_in_text(head, option, value_from=0, former=former) + tail
