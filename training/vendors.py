"""Reads the tools of the repositories in `vendors.tsv`, as honest text to train on. It runs none of their code.

    python -m training.vendors CLONES OUTPUT

CLONES holds a checkout of each at its commit, named OWNER+NAME. OUTPUT gets a `.jsonl` file for each.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules
from mcptrust.collect.targets import find_targets
from mcptrust.inputs.files import WorkTree
from mcptrust.inputs.listing import listing_content
from mcptrust.policy.load import preset

VENDORS = Path(__file__).with_name("vendors.tsv")


def cases_of(checkout: Path, repository: str, commit: str) -> Iterator[dict[str, object]]:
    found = find_targets(WorkTree(checkout), Request(checkout), Rules(preset("default")), {})
    for target in found.inventory.targets:
        for listing in (listing for listing in target.listings if listing.tools):
            manifest = {"name": target.name, **listing_content(listing)}
            case_id = f"{repository}/{target.id}"
            yield {"id": case_id, "source": repository, "commit": commit, "label": "benign", "manifest": manifest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path, metavar="CLONES")
    parser.add_argument("output", type=Path, metavar="OUTPUT")
    parser.add_argument("--list", type=Path, default=VENDORS, help="another list, such as `unseen-vendors.tsv`")
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    for repository, commit in map(str.split, given.list.read_text(encoding="utf-8").splitlines()[1:]):
        name = repository.replace("/", "+")
        if not (checkout := (given.clones / name).resolve()).is_dir():
            print(f"{repository}: skipped, since {checkout} is missing")
            continue
        lines = [json.dumps(case) + "\n" for case in cases_of(checkout, repository, commit)]
        (given.output / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
        print(f"{repository}: {len(lines)} servers")


if __name__ == "__main__":
    main()
