"""Whole-process CPU time against a baseline, in pairs, and peak memory: `make bench`. Needs a Unix.

Usage: speed.py [SHARED_DIR] [--only WORD] [--pairs N]
"""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
MCPTRUST = str(Path(sys.executable).with_name("mcptrust"))
START_UP = [sys.executable, "-c", "import json,re,argparse,hashlib,tomllib"]
READ_ALL = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            file.read()
"""
SENTENCE = "Lists the open records of project {0}. Use it before you update one, and do not pass more than 50 ids. "


@dataclass(frozen=True)
class Case:
    name: str
    target: float
    prepare: Callable[[Path], tuple[list[str], list[str]]]
    """Writes the input into a folder, and gives the command and its baseline."""


def measure(command: list[str]) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} ended with {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def scan(folder: Path) -> list[str]:
    return [MCPTRUST, "scan", str(folder), "--format", "json"]


def put(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def corpus(shared: Path, folder: Path) -> tuple[list[str], list[str]]:
    files = sorted(shared.glob("data/corpus/benign-*.jsonl"))
    lines = [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    put(folder / "all.jsonl", "\n".join(lines) + "\n")
    for number, line in enumerate(lines):
        put(folder / f"repository/{number}/tools.json", json.loads(line)["manifest"])
    baseline = [sys.executable, "-m", "json.tool", "--json-lines", str(folder / "all.jsonl"), str(folder / "out")]
    return scan(folder / "repository"), baseline


def one_listing(shared: Path, folder: Path) -> tuple[list[str], list[str]]:
    shutil.copy(shared / "data/listings/server-filesystem.json", folder)
    put(folder / "mcptrust.yml", "extends: default\nmaxCapability: high\n")
    subprocess.run([MCPTRUST, "pin", folder], check=True, stdout=subprocess.DEVNULL)
    return scan(folder), START_UP


def large_repository(folder: Path) -> tuple[list[str], list[str]]:
    """Files of about 2 KB: a tenth JSON or YAML, half code in the languages that are read, the rest other text."""
    others = {
        "json": json.dumps({f"key{n}": {"name": f"value {n}", "tags": ["a", "b"]} for n in range(40)}),
        "yaml": "".join(f"key{n}:\n  name: value {n}\n  tags: [a, b]\n" for n in range(50)),
        "py": "import os\n" + "".join(f"def f{n}(x):\n    return os.path.join(x, '{n}')\n" for n in range(45)),
        "ts": "import fs from 'fs';\n" + "".join(f"export const f{n} = (x: number) => x + {n};\n" for n in range(45)),
        "go": "package p\n" + "".join(f"func F{n}(x int) int {{ return x + {n} }}\n" for n in range(50)),
    }
    mix = ["json", "yaml", *["py"] * 4, *["ts"] * 4, "go", "go", "md", "md", "c", "h", "java", "html", "css", "txt"]
    for number in range(100_000):
        ending = mix[number % len(mix)]
        text = others.get(ending, "Some ordinary line of text.\n" * 70)
        put(folder / f"d{number // 2000}/d{number // 40}/f{number}.{ending}", text)
    servers = {"memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}}
    for name in (".mcp.json", ".cursor/mcp.json", ".gemini/settings.json", ".roo/mcp.json", "d7/.mcp.json"):
        put(folder / name, {"mcpServers": servers})
    return scan(folder), [sys.executable, "-c", READ_ALL, str(folder)]


def growth(servers: int, tools: int, sentences: int, grows: str, folder: Path) -> tuple[list[str], list[str]]:
    """One config whose servers have their tools in committed lists, so that flows and collisions span them all."""
    for factor in (10, 1):
        size = {"servers": servers, "tools": tools, "text": sentences}
        size[grows] *= factor
        root, names = folder / str(factor), [f"s{number}" for number in range(size["servers"])]
        put(root / ".mcp.json", {"mcpServers": {name: {"command": "npx", "args": [f"{name}@1.0.0"]} for name in names}})
        put(root / "mcptrust.yml", {"servers": {f".mcp.json#{name}": {"manifest": f"{name}.json"} for name in names}})
        for name in names:
            put(root / f"{name}.json", [_tool(f"{name}_{n}", size["text"]) for n in range(size["tools"])])
    return scan(folder / "10"), scan(folder / "1")


def fix_growth(folder: Path) -> tuple[list[str], list[str]]:
    """One YAML file in which every server has a vulnerable version and a secret."""
    entry = "  s{0}:\n    command: npx\n    args: [-y, mcp-remote@0.1.15]\n    env: {{API_TOKEN: {1}}}\n"
    for count in (2000, 200):
        entries = (entry.format(number, sha256(bytes(number)).hexdigest()) for number in range(count))
        put(folder / f"{count}/librechat.yaml", "mcpServers:\n" + "".join(entries))
    return [MCPTRUST, "fix", str(folder / "2000")], [MCPTRUST, "fix", str(folder / "200")]


def _tool(key: str, sentences: int) -> dict[str, object]:
    text = "".join(SENTENCE.format(f"{key}-{number}") for number in range(sentences))
    schema = {"type": "object", "properties": {"query": {"type": "string", "description": f"A filter for {key}"}}}
    return {"name": f"list_records_{key}", "description": text, "inputSchema": schema}


def cases(shared: Path) -> Iterator[Case]:
    if shared.is_dir():
        yield Case("971 honest servers", 4.5, partial(corpus, shared))
        yield Case("one listing, policy and lock", 5, partial(one_listing, shared))
    else:
        print(f"Skipping the two cases on other people's data: {shared} is not here.\n")
    yield Case("--version", 2.5, lambda _: ([MCPTRUST, "--version"], START_UP))
    yield Case("100,000 other files", 1, large_repository)
    yield Case("ten times the servers (200 to 2,000)", 11, partial(growth, 200, 5, 1, "servers"))
    yield Case("ten times the tools (4,000 to 40,000)", 11, partial(growth, 1, 4000, 1, "tools"))
    yield Case("ten times the text (1 to 10 MB)", 11, partial(growth, 1, 1, 9000, "text"))
    yield Case("`fix`, ten times the servers (200 to 2,000)", 11, fix_growth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", nargs="?", type=Path, default=PROJECT.parent / "shared")
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--pairs", type=int, default=5)
    given = parser.parse_args()
    # An installed package has its bytecode, and PYTHONDONTWRITEBYTECODE would keep a checkout from getting any.
    compileall.compile_dir(PROJECT / "mcptrust", quiet=1)
    chosen = [case for case in cases(given.shared) if given.only in case.name]
    print("| Work | CPU, s | Baseline, s | Ratio | Target | Peak MiB |\n|---|---|---|---|---|---|")
    for case in chosen:
        with tempfile.TemporaryDirectory() as folder:
            ours, baseline = case.prepare(Path(folder))
            # The first pair only warms the file cache.
            pairs = [(measure(ours), measure(baseline)) for _ in range(given.pairs + 1)][1:]
        seconds, base = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
        ratio = statistics.median(one[0] / other[0] for one, other in pairs)
        peak = max(one[1] for one, _ in pairs)
        print(f"| {case.name} | {seconds:.2f} | {base:.2f} | {ratio:.1f}x | {case.target}x | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
