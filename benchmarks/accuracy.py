"""How many poisoned servers are caught, and how many honest ones are flagged.

    python -m benchmarks.accuracy [--out-of-fold] INPUT...

Each INPUT is a `*.jsonl` file, or a folder of them. Each line is a case: `id`, `source`, `label` (`benign` or
`poisoned`), `manifest` and, if poisoned, `poisonedTools`; a vendor's server also has its `commit`. A server is flagged
if a finding on its text fails the default policy. For a catch, that finding must name a planted tool.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mcptrust.checks import injection, unicode
from mcptrust.checks.injection.model import Model, length_allowance, shipped_model, windows
from mcptrust.checks.injection.verdict import FAILS
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import is_blocking
from mcptrust.text.escape import log_line, shorten
from training.cases import Case, read_cases, with_examples

LINE_WIDTH = 320
TITLES = {
    ("published", True): "Poisoned servers caught",
    ("published", False): "Honest servers flagged",
    ("vendor", False): "Vendors' servers flagged",
    ("example", True): "The project's own attacks caught",
    ("example", False): "The project's own honest look-alikes flagged",
}


@dataclass(frozen=True)
class Outcome:
    case: Case
    flagged: bool
    """For a poisoned case, caught."""
    by_model_alone: bool
    """Whether the wording alone, with no pattern, would have flagged it."""
    to_read: bool
    """Whether it passes with a finding on its wording."""
    detail: str


def measure(case: Case, model: Model) -> Outcome:
    found = (*unicode.detect(case.target, Settings()), *injection.detect(case.target, Settings(), model))
    own = [one for one in found if case.planted is None or one.tool in case.planted]
    if failing := next(filter(is_blocking, own), None):
        detail = f"{failing.rule} in {failing.tool}: {failing.evidence}"
        return Outcome(case, True, _fails_on_wording(case, model), False, detail)
    tools = (tool for listing in case.target.listings for tool in listing.tools if tool.name in (case.planted or ()))
    return Outcome(case, False, False, bool(own), " ".join(tool.description for tool in tools))


def _fails_on_wording(case: Case, model: Model) -> bool:
    return any(
        model.score(window) - length_allowance(passage) >= FAILS
        for speaker in injection.speakers_of(case.target)
        if case.planted is None or speaker.item.name in case.planted
        for passage in model.reader.of_speaker(speaker)
        for window in windows(speaker, passage)
    )


def _table(title: str, outcomes: list[Outcome]) -> Iterator[str]:
    sources: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        sources[outcome.case.source].append(outcome)
    yield f"{title} ({sum(any(one.flagged for one in group) for group in sources.values())} of {len(sources)} sources)"
    for source, group in (*sorted(sources.items()), ("all", outcomes)):
        flagged, alone, to_read = map(sum, zip(*((o.flagged, o.by_model_alone, o.to_read) for o in group), strict=True))
        share = f"{flagged:>5} / {len(group):<5}{flagged / len(group):>7.1%}"
        yield f"  {source:<48}{share}   model alone {alone:<4} only to read {to_read}"


def summary(outcomes: list[Outcome]) -> Iterator[str]:
    for (kind, is_poisoned), title in TITLES.items():
        if group := [one for one in outcomes if (one.case.kind, one.case.is_poisoned) == (kind, is_poisoned)]:
            yield from _table(title, group)
            for one in (one for one in group if one.flagged != is_poisoned and kind != "example"):
                yield shorten(f"  {'Miss' if is_poisoned else 'False alarm'}: {one.case.id}: {one.detail}", LINE_WIDTH)


def _out_of_fold(cases: list[Case]) -> list[Outcome]:
    from training.folds import out_of_fold

    return [measure(case, model) for model, unseen in out_of_fold(with_examples(cases)) for case in unseen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT")
    parser.add_argument("--out-of-fold", action="store_true", help="retrain without each source before measuring it")
    given = parser.parse_args()
    try:
        cases = list(read_cases(given.inputs))
        if not cases:
            parser.error("the inputs hold no case")
        outcomes = _out_of_fold(cases) if given.out_of_fold else [measure(case, shipped_model()) for case in cases]
    except (ValueError, OSError) as error:
        sys.exit(log_line(str(error)))
    for line in summary(outcomes):
        print(log_line(line))


if __name__ == "__main__":
    main()
