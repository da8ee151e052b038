"""What ten times the input costs, in CPU time and peak memory of the whole process. Needs a Unix.

Usage: python -m benchmarks.growth [--only WORD] [--pairs N]

It exits with 1 if either grows more than eleven times. A scan's growth is in speed.py, and an export's in proxy.py.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path

from benchmarks.speed import MCPTRUST, measure, put, scan

LIMIT = 11


def waivers(key: str, pattern: str, count: int, folder: Path) -> list[str]:
    """Each server has a config of its own, a finding, and a waiver whose glob fits it alone."""
    for number in range(count):
        server = {"command": "npx", "args": [f"@acme/server-{number}-mcp"]}
        put(folder / f"team-{number}/.mcp.json", {"mcpServers": {"notes": server}})
    entries = [{"rule": "MTC-SUP-*", key: pattern.format(number), "reason": "Ours"} for number in range(count)]
    put(folder / ".mtcignore", entries)
    return scan(folder)


def fixable(count: int) -> dict[str, dict[str, object]]:
    """Every server has a vulnerable version and a secret."""
    launch = {"command": "npx", "args": ["-y", "mcp-remote@0.1.15"]}
    return {f"s{n}": launch | {"env": {"API_TOKEN": sha256(bytes(n)).hexdigest()}} for n in range(count)}


def fix_json(count: int, folder: Path) -> list[str]:
    put(folder / ".mcp.json", json.dumps({"mcpServers": fixable(count)}, indent=2))
    return [MCPTRUST, "fix", str(folder)]


def fix_toml(count: int, folder: Path) -> list[str]:
    entry = '[mcp_servers.s{}]\ncommand = "npx"\nargs = ["-y", "mcp-remote@0.1.15"]\n'
    put(folder / ".codex/config.toml", "".join(map(entry.format, range(count))))
    return [MCPTRUST, "fix", str(folder)]


def wrappers(count: int, folder: Path) -> list[str]:
    put(folder / ".mcp.json", {"mcpServers": {"s": {"command": "env", "args": [*["env"] * count, "npx", "notes"]}}})
    return scan(folder)


def oversized(megabytes: int, folder: Path) -> list[str]:
    put(folder / ".mcp.json", "{")
    os.truncate(folder / ".mcp.json", megabytes * 10**6)
    return scan(folder)


def values(count: int, folder: Path) -> list[str]:
    """Written piece by piece, since a child's peak memory starts at its parent's."""
    folder.mkdir()
    with (folder / "tools.json").open("w") as file:
        file.write('{"tools": [{"name": "look_up", "inputSchema": {"properties": {"code": {"enum": [0')
        file.writelines(f",{number}" for number in range(1, count))
        file.write("]}}}}]}")
    return scan(folder)


def merge(count: int, folder: Path) -> list[str]:
    put(folder / ".mcp.json", {"mcpServers": fixable(5)})
    report = subprocess.run(scan(folder), capture_output=True, encoding="utf-8").stdout
    names = [folder / f"reports/{number}.json" for number in range(count)]
    for name in names:
        put(name, report)
    return [MCPTRUST, "merge", *map(str, names)]


CASES: dict[str, tuple[int, Callable[[int, Path], list[str]]]] = {
    "waivers with a glob at the end of `server`": (200, partial(waivers, "server", "npm:@acme/server-{}-*")),
    "waivers with a glob at both ends of `server`": (200, partial(waivers, "server", "*/server-{}-*")),
    "waivers with a glob in `path`": (200, partial(waivers, "path", "**/team-{}/*.json")),
    "servers to `fix` in JSON": (200, fix_json),
    "servers to `fix` in TOML": (200, fix_toml),
    "wrappers around a command": (10_000, wrappers),
    "MB in a config that is refused": (500, oversized),
    "values in a manifest": (90_000, values),
    "values in a manifest that is refused": (1_100_000, values),
    "reports to `merge`": (100, merge),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--pairs", type=int, default=3)
    given = parser.parse_args()
    worst = 0.0
    print("| Input | Once | Ten times | CPU ratio | Memory ratio |\n|---|---|---|---|---|")
    for name, (count, prepare) in CASES.items():
        if given.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            commands = [prepare(size, Path(folder, str(size))) for size in (count, 10 * count)]
            runs = [[measure(command) for command in commands] for _ in range(given.pairs)]
        small, large = ([statistics.median(run[side][part] for run in runs) for part in (0, 1)] for side in (0, 1))
        cpu, memory = large[0] / small[0], large[1] / small[1]
        worst = max(worst, cpu, memory)
        costs = " | ".join(f"{seconds:.1f} s, {mebibytes:.0f} MiB" for seconds, mebibytes in (small, large))
        print(f"| {count:,} {name} | {costs} | {cpu:.1f} | {memory:.1f} |", flush=True)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
