"""Published MCP servers at pinned versions: how `make test` installs them, and how a test starts them."""

import hashlib
import os
import shutil
import subprocess
import sys

from tests.support import CACHE, require

NODE_SERVERS = CACHE / "node-servers"
PYTHON_SERVERS = CACHE / "python-servers"
_HOW = "(`python -m tests.real_servers` installs it)"


def install_npm(source, target):
    """Install a folder's package.json and package-lock.json into `target`. False where there is no Node."""
    npm = shutil.which("npm")
    if not (npm and shutil.which("node")):
        print(f"Node is not installed: the tests that need {target.name} will skip.", file=sys.stderr)
        return False
    manifests = [source / "package.json", source / "package-lock.json"]

    def install():
        target.mkdir(parents=True)
        for manifest in manifests:
            shutil.copy(manifest, target)
        subprocess.run([npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"], cwd=target, check=True)

    _unless_current(target, manifests, install)
    return True


def install_python(requirements, target):
    """Install a hash-pinned requirements file into a virtual environment of its own at `target`."""

    def install():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, target], check=True)
        python = ["--python", program(target, "python")]
        subprocess.run(
            [*uv, "pip", "sync", *python, "--require-hashes", "--compile-bytecode", requirements], check=True
        )

    _unless_current(target, [requirements], install)


def _unless_current(target, pins, install):
    # A virtual environment holds absolute paths, so a moved checkout needs a new one.
    digest = hashlib.sha256(b"".join([os.fsencode(target), *(pin.read_bytes() for pin in pins)])).hexdigest()
    stamp = target / ".installed"
    if not (stamp.exists() and stamp.read_text() == digest):
        shutil.rmtree(target, ignore_errors=True)
        install()
        stamp.write_text(digest)


def program(environment, name):
    """The path of a program in a virtual environment."""
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def node_modules():
    """The folder that holds the Node servers and the TypeScript SDK."""
    require(shutil.which("node") and (NODE_SERVERS / ".installed").exists(), f"Node and its MCP servers {_HOW}")
    return NODE_SERVERS / "node_modules"


def command(name, *args):
    """The argv of `everything`, `filesystem`, `memory`, `git` or `fetch`. Its first word is a bare command name.

    The Python two start as `python -m ...` only under `environment()`; the Node three start anywhere.
    """
    if name in ("git", "fetch"):
        require((PYTHON_SERVERS / ".installed").exists(), f"mcp-server-{name} {_HOW}")
        return ["python", "-m", f"mcp_server_{name}", *map(str, args)]
    script = node_modules() / "@modelcontextprotocol" / f"server-{name}" / "dist" / "index.js"
    return ["node", str(script), *map(str, args)]


def entry(name, *args):
    """The same as an entry of a client config."""
    first, *rest = command(name, *args)
    return {"command": first, "args": rest}


def environment():
    """The variables under which `python` is the one that has the Python servers."""
    folder = program(PYTHON_SERVERS, "python").parent
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
