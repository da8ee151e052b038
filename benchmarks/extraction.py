"""Compares the tools read from published servers' code with the tools that they list when they run.

Install the servers with `python -m tests.real_servers`, then run `python -m benchmarks.extraction`.
"""

import tempfile
import time
from pathlib import Path

from tests.source.published import SERVERS, compare, live_tools

COUNTS = ("live", "found", "equal", "parameters", "extra")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        live = live_tools(SERVERS, Path(folder))
    print(
        "| Server | Version | Live tools | Found | Same description | Same parameters | Only in code | Grade | CPU s |"
    )
    print("|---|---|--:|--:|--:|--:|--:|---|--:|")
    totals = dict.fromkeys(COUNTS, 0)
    for server in SERVERS:
        start = time.process_time()
        result = compare(server, live[server.package])
        seconds = time.process_time() - start
        counts = [getattr(result, name) for name in COUNTS]
        totals = {name: totals[name] + count for name, count in zip(COUNTS, counts, strict=True)}
        print(
            f"| {server.package} | {server.version} | {' | '.join(map(str, counts))} | {result.grade} | {seconds:.1f} |"
        )
    shares = [f"{totals[name]} ({totals[name] / totals['live']:.0%})" for name in ("found", "equal", "parameters")]
    print(f"| **All** | | {totals['live']} | {' | '.join(shares)} | {totals['extra']} | | |")


if __name__ == "__main__":
    main()
