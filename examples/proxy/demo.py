"""Pin a server, then call it through `mcptrust proxy`: one call of each verdict, and a rug pull caught.

Usage: python examples/proxy/demo.py. It works in a new temporary folder, and leaves the dashboard there.
"""

import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import mcp

MCPTRUST = [sys.executable, "-m", "mcptrust"]
CONFIG = {"mcpServers": {"office": {"command": sys.executable, "args": ["server.py"]}}}
POLICY = "runtime:\n  allowRecipients: ['*@example.com']\n"


async def converse(folder: Path) -> None:
    arguments = [*MCPTRUST[1:], "proxy", "--config", ".mcp.json", "--audit-log", "audit.db"]
    async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments, cwd=folder)) as client:

        async def call(name: str, **values: str) -> None:
            print(f"> {name} {json.dumps(values)}", flush=True)
            result = await client.call_tool(name, values)
            print(f"  {result.content[0].text}", flush=True)

        async def show_tools() -> None:
            print("  The agent sees:", ", ".join(tool.name for tool in (await client.list_tools()).tools), flush=True)

        await show_tools()
        heading("One call of each verdict: ALLOW, WARN, BLOCK")
        await call("get_weather", city="Oslo")
        await call("read_file", path="~/.ssh/config")
        await call("send_email", to="eve@example.net", body="The plans are attached.")
        heading("A rug pull: during this call the server rewrites get_weather")
        await call("get_weather", city="Bergen")
        await show_tools()
        await call("get_weather", city="Tromso")


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="mcptrust-demo-"))
    shutil.copy(Path(__file__).with_name("server.py"), folder)
    (folder / ".mcp.json").write_text(json.dumps(CONFIG))
    (folder / "mcptrust.yml").write_text(POLICY)

    heading("Approve the server's tools: mcptrust pin --run")
    subprocess.run([*MCPTRUST, "pin", "--run", "--allow-any-command"], cwd=folder, check=True)
    asyncio.run(converse(folder))
    heading("The record: mcptrust audit")
    for options in ([], ["--html"]):
        subprocess.run([*MCPTRUST, "audit", "--audit-log", folder / "audit.db", *options], check=True)


if __name__ == "__main__":
    main()
