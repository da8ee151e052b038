"""Installs a published server without running its scripts, and lists it in a sandbox that has no network."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import mcptrust

MOUNT = "/server"
SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd", "/etc/hosts", "/etc/ssl")


class ListingError(Exception):
    pass


def list_package(server, folder):
    """Leave in `folder` a config and a lock with the tools, as `default` and perhaps as `read-only`."""
    ecosystem, _, name = server["packages"][0].partition(":")
    with tempfile.TemporaryDirectory() as scratch:
        install = _install_npm if ecosystem == "npm" else _install_pypi
        version, command = install(name, server.get("program"), Path(scratch), server.get("with", ()))
        command += [*server.get("subcommand", ()), *server.get("args", ())]
        env = {key: "http://localhost:9" if key.endswith("_URL") else "placeholder" for key in server.get("env", ())}
        entries = {"default": _sandboxed(scratch, command, env)}
        for switch in server.get("read_only", ())[:1]:
            flags, more = ([switch], {}) if switch.startswith("-") else ([], dict([switch.split("=")]))
            entries["read-only"] = _sandboxed(scratch, command + flags, env | more)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        _run("git", "init", "-q", folder)
        (folder / ".mcp.json").write_text(json.dumps({"mcpServers": entries}))
        _run(sys.executable, "-m", "mcptrust", "pin", "--run", "--allow-any-command", "--timeout=240", folder)
    (folder / "version").write_text(version)


def listed_roles(folder):
    """For each entry, the roles of its tools by name, as a scan of the lock gives them."""
    servers = mcptrust.scan_path(folder).servers
    return {one.name: {tool.name: tool.roles for tool in one.tools} for one in servers}


def _install_npm(name, program, folder, more):
    if shutil.which("bun"):
        # It takes a fraction of npm's time. Copies, since a server could write through a link into the cache.
        (folder / "package.json").write_text("{}")
        _run("bun", "add", "--cwd", folder, "--ignore-scripts", "--backend=copyfile", name, *more)
    else:
        _run("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", name, *more)
    manifest = json.loads((folder / "node_modules" / name / "package.json").read_bytes())
    programs = manifest.get("bin") or {}
    if isinstance(programs, dict):
        programs = programs.get(program or name.rpartition("/")[2]) or next(iter(programs.values()), "")
    return manifest["version"], ["node", f"{MOUNT}/node_modules/{name}/{programs}"]


def _install_pypi(name, program, folder, more):
    uv = (sys.executable, "-m", "uv")
    _run(*uv, "venv", "--relocatable", "--python", Path(sys.executable).resolve(), folder)
    _run(*uv, "pip", "install", "--python", folder, "--only-binary=:all:", name, *more)
    versions = {
        one["name"]: one["version"] for one in json.loads(_run(*uv, "pip", "list", "-p", folder, "--format=json"))
    }
    programs = {re.sub(r"[._]", "-", file.name): file.name for file in (folder / "bin").iterdir()}
    if (program or name) not in programs:
        raise ListingError(f"it has no program named {program or name}")
    return versions[name], [f"{MOUNT}/bin/{programs[program or name]}"]


def _sandboxed(installed, command, env):
    node = Path(shutil.which("node")).resolve().parent
    args = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev", "--proc", "/proc"]
    args += ["--tmpfs", "/tmp", "--tmpfs", "/home", "--chdir", "/home", "--bind", installed, MOUNT, "--clearenv"]
    for path in (*SYSTEM, sys.base_prefix, str(node.parent)):
        args += ["--ro-bind-try", path, path]
    for name, value in {"HOME": "/home", "PATH": f"{node}:/usr/bin", **env}.items():
        args += ["--setenv", name, value]
    return {"command": "bwrap", "args": [*args, *command]}


def _run(*command):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise ListingError((done.stdout + done.stderr).strip()[-900:])
    return done.stdout
