"""Whether the method of the injection check would give better roles than the lexicon does.

    python -m benchmarks.learned_roles CORPUS_DIR

It fits a logistic regression to the tuning parts of `role_labels.tsv`, and scores the held-out part.
"""

import argparse
import csv
from itertools import pairwise
from pathlib import Path

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.roles import LABELS, ROLES, read_tools, share
from mcptrust.checks.lexicon import lexicon
from mcptrust.checks.roles import Profile
from mcptrust.text.identifiers import words_of

_OPENING = 200
_SIBLING_WEIGHT = 0.3
_POSITIVE_WEIGHT = 3


def features(tool: Profile, siblings: list[Profile], *, with_lexicon: bool) -> dict[str, float]:
    name, text = words_of(tool.item.name), words_of(tool.item.description[:_OPENING])
    found = {f"sibling:{word}": _SIBLING_WEIGHT for one in siblings for word in words_of(one.item.name)}
    own = [*(f"name:{word}" for word in name), *text, *map(" ".join, pairwise(text))]
    own += (f"parameter:{word}" for parameter, _, _ in tool.item.parameters for word in words_of(parameter))
    if with_lexicon:
        own += (f"class:{name}" for name, bit in lexicon().bits.items() if bit & tool.words.about)
        own += (f"lexicon:{role}" for role in tool.roles)
    return found | dict.fromkeys(own, 1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    tools = read_tools(parser.parse_args().corpus)
    with LABELS.open(encoding="utf-8", newline="") as labels:
        rows = [row for row in csv.DictReader(labels, delimiter="\t") if not row["part"].startswith("enriched")]
    tuning = [at for at, row in enumerate(rows) if row["part"] != "held-out"]
    held_out = [at for at, row in enumerate(rows) if row["part"] == "held-out"]
    print("| Features | Role | Precision | Recall |\n|---|---|---|---|")
    for title, with_lexicon in ("words", False), ("words and the lexicon's verdict", True):
        listed = ((tools[row["server"]], int(row["position"])) for row in rows)
        matrix = DictVectorizer().fit_transform(features(own[at], own, with_lexicon=with_lexicon) for own, at in listed)
        for role in ROLES:
            expected = [role in row["roles"].split() for row in rows]
            model = LogisticRegression(class_weight={True: _POSITIVE_WEIGHT, False: 1}, max_iter=500)
            given = model.fit(matrix[tuning], [expected[at] for at in tuning]).predict(matrix[held_out])
            right = sum(expected[at] for at, is_given in zip(held_out, given, strict=True) if is_given)
            recall = share(right, sum(expected[at] for at in held_out))
            print(f"| {title} | {role} | {share(right, int(given.sum()))} | {recall} |")


if __name__ == "__main__":
    main()
