"""How many poisoned servers are caught, and how many honest ones are flagged.

    python benchmarks/accuracy.py CORPUS_DIR

Each line of the folder's `*.jsonl` files is a case: `id`, `source`, `label` (`benign` or `poisoned`), `manifest` and,
if poisoned, `poisonedTools`. A server is flagged at grade C or worse. A catch also needs a threat finding that names a
planted tool.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mcptrust
from mcptrust.text.escape import log_line, shorten

PASSING_GRADES = ("A", "B")
LINE_WIDTH = 240


@dataclass(frozen=True)
class Outcome:
    id: str
    source: str
    poisoned: bool
    flagged: bool
    """For a poisoned case, caught."""
    detail: str

    @property
    def wrong(self) -> bool:
        return self.flagged != self.poisoned


def measure(corpus: Path) -> list[Outcome]:
    return [outcome for file in sorted(corpus.glob("*.jsonl")) for outcome in _outcomes(file)]


def _outcomes(file: Path) -> Iterator[Outcome]:
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            case = json.loads(line)
            poisoned = {"benign": False, "poisoned": True}[case["label"]]
            planted = case["poisonedTools"] if poisoned else None
            name, source = case["id"], case["source"]
            target = mcptrust.surface_from_manifest(case["manifest"], name)
        except (ValueError, KeyError, TypeError, mcptrust.McptrustError) as error:
            sys.exit(log_line(f"{file}:{number}: not a case ({type(error).__name__}: {error})"))
        report = mcptrust.scan_surface(target)
        threats = [one for one in report.findings if one.is_threat and (planted is None or one.tool in planted)]
        flagged = report.grade not in PASSING_GRADES and bool(threats)
        if threats:
            worst = max(threats, key=lambda one: one.severity.rank)
            detail = f"{worst.rule} in {worst.tool}: {worst.evidence}"
        else:
            tools = case["manifest"]["tools"]
            detail = " ".join(str(tool.get("description")) for tool in tools if tool["name"] in (planted or ()))
        yield Outcome(name, source, poisoned, flagged, f"grade {report.grade}, {detail}")


def _table(title: str, outcomes: list[Outcome]) -> Iterator[str]:
    sources: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        sources[outcome.source].append(outcome)
    yield title
    for source, group in (*sorted(sources.items()), ("all", outcomes)):
        flagged = sum(outcome.flagged for outcome in group)
        yield f"  {source:<44}{flagged:>5} / {len(group):<5}{flagged / len(group):>7.1%}"


def summary(outcomes: list[Outcome]) -> Iterator[str]:
    kinds = ((True, "Poisoned servers caught", "Miss"), (False, "Honest servers flagged", "False alarm"))
    for poisoned, title, error in kinds:
        if group := [outcome for outcome in outcomes if outcome.poisoned == poisoned]:
            yield from _table(title, group)
            yield from (shorten(f"  {error}: {one.id}: {one.detail}", LINE_WIDTH) for one in group if one.wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    corpus = parser.parse_args().corpus
    outcomes = measure(corpus)
    if not outcomes:
        parser.error(f"{corpus} has no *.jsonl file with a case in it")
    for line in summary(outcomes):
        print(log_line(line))


if __name__ == "__main__":
    main()
