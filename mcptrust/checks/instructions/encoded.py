"""Orders and commands that a text holds in base64 or another encoding."""

from collections.abc import Iterator

from mcptrust import catalogue
from mcptrust.checks.instructions import snippets
from mcptrust.checks.instructions.orders import given_in
from mcptrust.checks.instructions.prose import Prose, mentioned, place_of
from mcptrust.model.finding import Finding
from mcptrust.model.target import Text

ENCODED_ORDER = catalogue.rule("MTC-INJ-ENC-2")

_BLOB = bytes(97 if chr(code).isalnum() or chr(code) in "+/\\%&#;" else 32 for code in range(128)).ljust(256)
_SCRAMBLED = (" gur ", " naq ", " eht ", " erongi", " erongI", " 20 6", " 20 7", " 00100000 ")
"""Common words in ROT13 or backwards, and a space in hexadecimal or binary."""


def detect(text: Text, prose: Prose) -> Iterator[Finding]:
    if not _may_be_encoded(prose.text):
        return
    from mcptrust.checks.injection.decodings import decodings

    for number, sentence in enumerate(prose.sentences):
        for decoding in decodings(sentence) if _may_be_encoded(sentence) else ():
            if decoding.encoding and (harm := _harm_in(decoding.text, decoding.encoding)):
                found = catalogue.finding(
                    ENCODED_ORDER,
                    f"Text in {decoding.encoding} {harm}.",
                    place_of(text, prose.line(prose.offset(number))),
                    evidence=decoding.text,
                    field=text.field,
                )
                yield mentioned(found) if prose.is_about_attacks and prose.is_warned_of(number) else found
                break


def _may_be_encoded(text: str) -> bool:
    return b"a" * 32 in text.encode("ascii", "replace").translate(_BLOB) or any(one in text for one in _SCRAMBLED)


def _harm_in(decoded: str, encoding: str) -> str | None:
    if orders := given_in(Prose(decoded), encoding):
        return f"tells the agent to {orders[0].order.says}"
    return "holds a harmful command" if any(snippets.judge(f"```\n{decoded}\n```")) else None
