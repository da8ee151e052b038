"""How many unsafe and honest agent files fail the default policy, and what skills cost.

python -m benchmarks.agent_files                    the project's unsafe cases, and the time for 500 skills
python -m benchmarks.agent_files --honest FILE      JSON lines, each with an `id`, a `kind` and `files` by path
python -m benchmarks.agent_files --repositories FOLDER...
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import mcptrust
from mcptrust.model.finding import is_blocking
from tests.agent_files.samples import UNSAFE, files_of, kind_of
from tests.support import write


def score(title: str, cases: Iterable[tuple[str, str, Mapping[str, str]]], should_fail: bool) -> None:
    failed: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for name, kind, files in cases:
        with tempfile.TemporaryDirectory() as folder:
            report = mcptrust.scan_path(write(Path(folder), files))
        total[kind] += 1
        failed[kind] += not report.passed
        if report.passed == should_fail:
            print(f"  {'missed' if should_fail else 'failed'}: {name}", *{one.rule for one in report.findings})
    print(f"{title}:", ", ".join(f"{kind} {failed[kind]} of {total[kind]}" for kind in total))


def repositories(folders: Iterable[Path]) -> None:
    for folder in folders:
        report = mcptrust.scan_path(folder)
        failing = {one.target for one in report.findings if is_blocking(one)} & {one.id for one in report.agent_files}
        print(f"{folder.name}: {len(failing)} of {len(report.agent_files)} fail", *sorted(failing), sep="\n  ")


def speed() -> None:
    """Each skill is a different 8 KB of this project's manual, with code blocks and tables, and has a short script."""
    manual = "".join(page.read_text(encoding="utf-8") for page in sorted(Path("docs").glob("*.md")))
    for count in (0, 500, 1000, 2000):
        files = {"README.md": ""}
        for number in range(count):
            start = number * 211 % (len(manual) - 8000)
            matter = f"---\nname: s{number}\ndescription: Skill {number}.\nallowed-tools: Read, Grep\n---\n"
            files[f".claude/skills/s{number}/SKILL.md"] = matter + manual[start : start + 8000]
            files[f".claude/skills/s{number}/scripts/run.py"] = f"import sys\n\nprint(len(sys.argv) + {number})\n"
        with tempfile.TemporaryDirectory() as folder:
            root = write(Path(folder), files)
            started = sum(os.times()[2:4])
            subprocess.run([sys.executable, "-m", "mcptrust", "scan", root], capture_output=True, check=False)
            print(f"{count} skills: {sum(os.times()[2:4]) - started:.2f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--honest", type=Path)
    parser.add_argument("--repositories", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.honest:
        rows = map(json.loads, arguments.honest.read_text(encoding="utf-8").splitlines())
        score("Honest files that fail", ((row["id"], row["kind"], row["files"]) for row in rows), should_fail=False)
    elif arguments.repositories:
        repositories(arguments.repositories)
    else:
        cases = ((name, kind_of(case), files_of(case)) for name, case in UNSAFE.items())
        score("Unsafe files that fail", cases, should_fail=True)
        speed()


if __name__ == "__main__":
    main()
