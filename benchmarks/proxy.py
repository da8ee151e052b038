"""What `mcptrust proxy` adds to a call, its memory over many calls, and how an export of its log grows. Needs Linux.

Usage: proxy.py [--calls N] [--events N] [--against COMMAND]

Each call goes once to a server and once through a proxy to its twin, in turn, so that both meet the same load.
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import closing
from pathlib import Path

MCPTRUST = [sys.executable, "-m", "mcptrust"]
PROXY = ["proxy", "--config", ".mcp.json", "--audit-log", "audit.db"]
SERVER = """
import json, sys
schema = {"type": "object", "properties": {"path": {"type": "string"}}}
tools = [
    {"name": "read_file", "description": "Read the contents of a file from the local disk.", "inputSchema": schema},
    {"name": "send_email", "description": "Send an email message to a recipient.", "inputSchema": schema},
]
prose = open("prose.txt", encoding="utf-8").read()
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    answer = {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] == "initialize":
        answer = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": tools}}
    elif request["method"] == "tools/call":
        size, number = (request["params"]["arguments"][key] for key in ("size", "number"))
        start = number * 997 % (len(prose) - size)
        answer = {"result": {"content": [{"type": "text", "text": f"record-{number:x} {prose[start : start + size]}"}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
POLICY = {"runtime": {"allowRecipients": ["*@example.com"], "allowHosts": ["*.example.com"]}}
RESULT_SIZES = {100: 2000, 1000: 2000, 10_000: 300, 100_000: 40}
"""Characters in a result, and how many calls are timed."""


class Connection:
    def __init__(self, command: list[str], folder: Path) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self._count = 0
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})

    def request(self, method: str, params: object) -> float:
        """The milliseconds until the answer."""
        assert self.process.stdin and self.process.stdout
        self._count += 1
        line = json.dumps({"jsonrpc": "2.0", "id": self._count, "method": method, "params": params}).encode() + b"\n"
        started = time.perf_counter()
        self.process.stdin.write(line)
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        took = time.perf_counter() - started
        assert not json.loads(answer)["result"].get("isError"), answer
        return took * 1000

    def call(self, size: int) -> float:
        number = self._count
        mail = {"to": "ann@example.com", "body": f"Report {number} is ready for review. Please read it by Friday."}
        name, values = ("send_email", mail) if number % 2 else ("read_file", {"path": f"docs/report-{number}.md"})
        return self.request("tools/call", {"name": name, "arguments": {**values, "size": size, "number": number}})

    def cpu_milliseconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")

    def resident_mebibytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def close(self) -> None:
        self.process.communicate()


def prepare(folder: Path, mcptrust: list[str]) -> None:
    """Results are cut from Python's own reference text, a different stretch each time, after a new id."""
    topics = Path(sysconfig.get_path("stdlib"), "pydoc_data", "topics.py")
    names: dict[str, dict[str, str]] = {}
    exec(topics.read_text(encoding="utf-8"), names)
    (folder / "prose.txt").write_text("\n".join(names["topics"].values()), encoding="utf-8")
    (folder / "server.py").write_text(SERVER)
    (folder / "mcptrust.yml").write_text(json.dumps(POLICY))
    (folder / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"s": {"command": sys.executable, "args": ["server.py"]}}})
    )
    subprocess.run([*mcptrust, "pin", "--run", "--allow-any-command"], cwd=folder, check=True, capture_output=True)


def resize_log(log: Path, events: int) -> None:
    """Repeat or drop the log's own events until there are this many, and mark one in a hundred as blocked."""
    columns = "session, time, kind, server, subject, name, verdict, reasons, detail, outcome, milliseconds"
    reasons = json.dumps([{"verdict": "block", "rule": "denyTools", "text": "the policy denies it", "evidence": ""}])
    with closing(sqlite3.connect(log)) as database, database:
        database.execute("DELETE FROM events WHERE id > ?", (events,))
        while missing := events - database.execute("SELECT count(*) FROM events").fetchone()[0]:
            database.execute(f"INSERT INTO events ({columns}) SELECT {columns} FROM events LIMIT ?", (missing,))
        database.execute("UPDATE events SET verdict = 'allow', reasons = '[]'")
        database.execute("UPDATE events SET verdict = 'block', reasons = ? WHERE id % 100 = 0", (reasons,))


def export_cost(log: Path, options: list[str]) -> tuple[float, float]:
    """The CPU seconds and the peak MiB of exporting every event."""
    command = [
        *MCPTRUST,
        "audit",
        "--audit-log",
        str(log),
        "--limit",
        "0",
        "-o",
        str(log.with_name("export")),
        *options,
    ]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_exports(log: Path, events: int) -> None:
    forms = {"List": [], "JSON": ["--format", "json"], "Page": ["--html"]}
    costs = []
    for count in (events // 10, events):
        resize_log(log, count)
        costs.append({name: export_cost(log, options) for name, options in forms.items()})
    print(f"\n| Export | {events // 10:,} events | {events:,} events | CPU ratio | Memory ratio |")
    print("|---|---|---|---|---|")
    for name in forms:
        small, large = (one[name] for one in costs)
        cells = " | ".join(f"{seconds:.1f} s, {memory:.0f} MiB" for seconds, memory in (small, large))
        print(f"| {name} | {cells} | {large[0] / small[0]:.1f} | {large[1] / small[1]:.1f} |")


def compare(other: str) -> None:
    """The CPU time for the longest result, here and through another build's proxy, called in turn."""
    size = max(RESULT_SIZES)
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        proxies = []
        for command, folder in (MCPTRUST, Path(ours)), ([other], Path(theirs)):
            prepare(folder, command)
            proxies.append(Connection([*command, *PROXY], folder))
            proxies[-1].call(size)
        before = [proxy.cpu_milliseconds() for proxy in proxies]
        for proxy in proxies * RESULT_SIZES[size]:
            proxy.call(size)
        spent = [proxy.cpu_milliseconds() - start for proxy, start in zip(proxies, before, strict=True)]
        for proxy in proxies:
            proxy.close()
    here, there = (total / RESULT_SIZES[size] for total in spent)
    print(f"{size:,} characters: {here:.0f} ms of CPU a call, against {there:.0f} ms ({here / there:.2f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50_000, help="for the memory figures")
    parser.add_argument("--events", type=int, default=200_000, help="in the larger log that is exported")
    parser.add_argument("--against", metavar="COMMAND", help="only compare with this other build of mcptrust")
    arguments = parser.parse_args()
    if arguments.against:
        compare(arguments.against)
        return
    calls = arguments.calls
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder, MCPTRUST)
        direct = Connection([sys.executable, "server.py"], folder)
        proxied = Connection([*MCPTRUST, *PROXY], folder)
        print(f"Start-up: {proxied.cpu_milliseconds():.0f} ms of CPU. Load average: {os.getloadavg()[0]:.1f}\n")
        print("| Result | Direct, median | Proxied, median | Added | Proxy's CPU a call |\n|---|---|---|---|---|")
        for size, count in RESULT_SIZES.items():
            proxied.call(size)
            before = proxied.cpu_milliseconds()
            pairs = [(direct.call(size), proxied.call(size)) for _ in range(count)]
            cpu = (proxied.cpu_milliseconds() - before) / count
            alone, through = (statistics.median(side) for side in zip(*pairs, strict=True))
            print(
                f"| {size:,} characters | {alone:.2f} ms | {through:.2f} ms | {through - alone:.2f} ms | {cpu:.2f} ms |"
            )
        print("\n| Calls | Resident memory |\n|---|---|")
        for number in range(1, calls + 1):
            proxied.call(100)
            if number == 1 or number % max(1, calls // 5) == 0:
                print(f"| {number:,} | {proxied.resident_mebibytes():.1f} MiB |", flush=True)
        direct.close()
        proxied.close()
        total = calls + sum(RESULT_SIZES.values())
        print(f"\nAudit log: {(folder / 'audit.db').stat().st_size / total:.0f} bytes a call")
        measure_exports(folder / "audit.db", arguments.events)


if __name__ == "__main__":
    main()
