"""Splitting prose, docstrings and Markdown into sentences."""

import re

_BREAK = re.compile(
    # It starts with a set of characters, which `re` can skip ahead to.
    r"""([.!?。！？\n](?:
        (?<=[.!?]) (?<!e\.g\.) (?<!i\.e\.) (?<!etc\.) (?<!\ vs\.) [*"')\]]{0,3}+ (?=[\s<])
      | (?<=[。！？])
      | (?<=\n) (?<!,\n) [ \t\r]*+ (?= [-\n*•\#|<A-Z\d] | \w{1,40}+ (?:\ \([^)\n]{1,30}\))? : )
    ))\s*+""",
    re.VERBOSE,
)


def split_sentences(text: str) -> list[str]:
    """Each sentence as written, with its full stop. A heading, a list item and a docstring's argument are one each.

    A line that goes on in lower case was only wrapped, and does not end its sentence.
    """
    parts = _BREAK.split(text)
    sentences = map(str.strip, map(str.__add__, parts[::2], [*parts[1::2], ""]))
    return list(filter(None, sentences))
