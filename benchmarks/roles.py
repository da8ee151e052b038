"""Precision and recall of the four flow roles, against model-labelled tools of the corpus.

    python benchmarks/roles.py CORPUS_DIR [--errors PART]

`role_labels.tsv` names each tool by its server's id and its position in that server's list. docs/roles.md has the
definitions that the labels follow, and how each part was drawn.
"""

import argparse
import csv
import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mcptrust.checks.roles import Profile, profiles
from mcptrust.inputs.listing import build_listing
from mcptrust.model.levels import Coverage, Role

LABELS = Path(__file__).with_name("role_labels.tsv")
ROLES = (Role.UNTRUSTED_INPUT, Role.SENSITIVE_SOURCE, Role.EXTERNAL_SINK, Role.CODE_EXEC)


@dataclass
class Tally:
    found: int = 0
    wrong: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)


def read_tools(corpus: Path) -> dict[str, list[Profile]]:
    """Each honest server's tools, by its id."""
    lines = (line for file in corpus.glob("benign-*.jsonl") for line in file.read_text(encoding="utf-8").splitlines())
    listings = {case["id"]: build_listing(Coverage.MANIFEST, case["manifest"]) for case in map(json.loads, lines)}
    return {server: profiles(listing.tools) for server, listing in listings.items()}


def measure(corpus: Path) -> dict[tuple[str, Role], Tally]:
    tools = read_tools(corpus)
    tallies: dict[tuple[str, Role], Tally] = defaultdict(Tally)
    with LABELS.open(encoding="utf-8", newline="") as labels:
        for row in csv.DictReader(labels, delimiter="\t"):
            tool = tools[row["server"]][int(row["position"])]
            given, expected = tool.roles, row["roles"].split()
            for role in (Role.CODE_EXEC,) if row["part"].startswith("enriched") else ROLES:
                tally = tallies[row["part"], role]
                if role in given and role in expected:
                    tally.found += 1
                elif role in given or role in expected:
                    (tally.wrong if role in given else tally.missed).append(f"{row['server']} {tool.item.name}")
    return tallies


def share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} ({part}/{whole})" if whole else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--errors", metavar="PART", help="also list the wrong and missed tools of this part")
    options = parser.parse_args()
    if not any(options.corpus.glob("benign-*.jsonl")):
        parser.error(f"{options.corpus} holds no benign-*.jsonl")
    tallies = measure(options.corpus)
    print("| Part | Role | Precision | Recall |\n|---|---|---|---|")
    for (part, role), tally in tallies.items():
        precision, recall = (share(tally.found, tally.found + len(errors)) for errors in (tally.wrong, tally.missed))
        print(f"| {part} | {role} | {precision} | {recall} |")
    for (part, role), tally in tallies.items():
        if part == options.errors:
            for kind, names in (("wrong", tally.wrong), ("missed", tally.missed)):
                print(*(f"{kind} {role}: {name}\n" for name in names), sep="", end="")


if __name__ == "__main__":
    main()
