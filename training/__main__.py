"""Fits the screen and the model, and writes them to mcptrust/data/injection/.

    python -m training INPUT...

Each INPUT is a `*.jsonl` file of labelled servers, or a folder of them. The project's own examples are always used.
"""

import argparse
import sys
from pathlib import Path

from mcptrust.checks.injection.model import MODEL_FILE, SCREEN_FILE
from training.cases import read_cases, with_examples
from training.fit import Trainer, as_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT")
    try:
        cases = with_examples(list(read_cases(parser.parse_args().inputs)))
    except (ValueError, OSError) as error:
        sys.exit(str(error))
    for file, weights in zip((SCREEN_FILE, MODEL_FILE), Trainer(cases).fit(), strict=True):
        file.write_text(as_text(weights), encoding="utf-8", newline="\n")
        print(f"{file.name}: {len(weights):,} weights")


if __name__ == "__main__":
    main()
