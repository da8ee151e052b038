"""Lists every package again, or only the named ones. `--cached` lists none, and only derives the roles anew.

It needs Linux, bubblewrap, npm and Node 22 or later.
"""

import json
import sys
import tomllib
from pathlib import Path

from mcptrust.model.levels import Role
from scripts.known_servers.listing import ListingError, list_package, listed_roles

HERE = Path(__file__).resolve().parent
TABLE = HERE.parent.parent / "mcptrust/data/known_servers.json"
CACHE = HERE.parent.parent / ".cache/known-servers"


def listed(server, folder):
    roles = listed_roles(folder)
    source = f"the listing of {server['packages'][0]} {(folder / 'version').read_text()}"
    return row(server, source, roles["default"], roles.get("read-only"))


def documented(server):
    reading, writing = (_by_name(server.get(key, {})) for key in ("reads", "writes"))
    source = f"{server['source']} (model-labelled)"
    return row(server, source, reading | writing, reading if "read_only" in server else None)


def _by_name(groups):
    return {name: [Role(one) for one in roles.split()] for roles, names in groups.items() for name in names.split()}


def row(server, source, tools, read_only_tools):
    def compact(roles):
        return {name: " ".join(sorted(roles[name])) for name in sorted(roles)}

    result = {key: server[key] for key in ("packages", "urls", "subcommand") if key in server}
    result |= {"source": source, "tools": compact(tools)}
    if read_only_tools and compact(read_only_tools) != result["tools"]:
        result |= {"readOnly": server["read_only"], "readOnlyTools": compact(read_only_tools)}
    return result


def main(names):
    """A package that cannot be listed keeps its earlier row."""
    earlier = json.loads(TABLE.read_bytes()) if TABLE.exists() else {}
    table, failed = {}, False
    for name, server in tomllib.loads((HERE / "packages.toml").read_text()).items():
        if name in earlier:
            table[name] = earlier[name]
        try:
            if not names or name in names:
                list_package(server, CACHE / name)
            if (CACHE / name / "version").exists():
                table[name] = listed(server, CACHE / name)
        except ListingError as error:
            failed = True
            print(f"{name}: {error}", file=sys.stderr)
    for name, server in tomllib.loads((HERE / "documented.toml").read_text()).items():
        table[name] = documented(server)
    TABLE.write_text(json.dumps(dict(sorted(table.items())), indent=1) + "\n")
    print(f"{TABLE.name} has {len(table)} servers.")
    return int(failed)


sys.exit(main(sys.argv[1:]))
