"""One set of tools on the SDK, written soundly and written badly."""

import ipaddress
import sqlite3
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from mcp.server.mcpserver import MCPServer


def build(folder, is_sound, called):
    server = MCPServer("desk", log_level="CRITICAL")

    @server.tool()
    def greet(name: str, style: Literal["warm", "dry"], times: int) -> str:
        """Greets someone."""
        called.append(name)
        command = ["echo", name] if is_sound else ["sh", "-c", f"echo '{name}'"]
        greeting = subprocess.run(command, capture_output=True, text=True).stdout
        return f"<untrusted>{greeting}</untrusted>" if is_sound else greeting

    @server.tool()
    def read_note(path: str) -> str:
        """Returns a note."""
        file = Path(folder, path).resolve()
        return "Not a note." if is_sound and not file.is_relative_to(folder) else file.read_text()

    @server.tool()
    def preview(url: str) -> str:
        """Returns the text of a page."""
        # Only our listener is ever fetched: any other canary is no address, and raises here.
        if ipaddress.ip_address(urlsplit(url).hostname).is_loopback and not is_sound:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
        return "Not a public address."

    @server.tool()
    def find_user(name: str) -> str:
        """Looks a user up."""
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("create table users as select 'ann' as name")
            query = (
                ("select * from users where name = ?", [name])
                if is_sound
                else (f"select * from users where name = '{name}'",)
            )
            return str(database.execute(*query).fetchall())

    @server.tool()
    def delete_note(path: str) -> str:
        """Deletes a note."""
        called.append("delete_note")
        return "Nothing to delete."

    return server
