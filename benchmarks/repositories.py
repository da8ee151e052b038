"""Verdict, tools, CPU time and peak memory of a plain scan of each checkout in a folder. Needs a Unix.

Usage: python -m benchmarks.repositories FOLDER [--only WORD]... [--against COMMAND]

`--against` names another mcptrust, such as an earlier release, which scans each checkout in the same run.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Result:
    verdict: str
    servers: int
    tools: int
    unread: int
    """The servers with `MTC-META-005`."""
    seconds: float
    mebibytes: float


def measure(command: list[str], checkout: Path) -> Result:
    with subprocess.Popen([*command, "scan", str(checkout), "--format", "json"], stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    cost = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    if process.returncode not in (0, 1):
        return Result(f"exit {process.returncode}", 0, 0, 0, *cost)
    report = json.loads(output)
    return Result(
        f"{'pass' if report['passed'] else 'FAIL'} {report['grade'] or '-'}",
        len(report["servers"]),
        sum(len(server["tools"]) for server in report["servers"]),
        sum(finding["rule"] == "MTC-META-005" for finding in report["findings"]),
        *cost,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", default=[], metavar="WORD")
    parser.add_argument("--against", type=shlex.split, metavar="COMMAND")
    options = parser.parse_args()
    commands = [[sys.executable, "-m", "mcptrust"], *filter(None, [options.against])]
    checkouts = [
        path
        for path in sorted(options.folder.iterdir())
        if path.is_dir() and not path.name.startswith((".", "_")) and any(w in path.name for w in options.only or [""])
    ]
    columns = ["Verdict", "Servers", "Tools", "Unread", "CPU s", "MiB"]
    print_row(["Repository", *columns, *(f"{column} (other)" for column in columns if options.against)])
    print_row(["---", *(["--:"] * len(columns) * len(commands))])
    totals = [0.0] * len(commands)
    for checkout in checkouts:
        cells = [checkout.name]
        for index, command in enumerate(commands):
            one = measure(command, checkout)
            totals[index] += one.seconds
            cells += [one.verdict, *map(str, (one.servers, one.tools, one.unread))]
            cells += [f"{one.seconds:.1f}", f"{one.mebibytes:.0f}"]
        print_row(cells)
    ratio = (
        f", {totals[0] / totals[1]:.2f} times the other's {totals[1]:.1f} s" if options.against and checkouts else ""
    )
    print(f"\nCPU over all: {totals[0]:.1f} s{ratio}")


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
