"""Packs Node, git and uv into one archive, which the action unpacks only when it needs them.

    python image/runtimes.py lock PINS           is run by `make requirements`
    python image/runtimes.py pack PINS FOLDER    is run by the Dockerfile

Node and git are conda-forge's builds. uv is its makers' wheel, installed beside this script's libraries.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

PREFIX = Path("/opt/runtimes")
SPECS = ["nodejs 24.*", "git"]
PLATFORMS = ("linux-64", "linux-aarch64")
BASE_SYSTEM = {"__glibc": "2.36", "__linux": "5.10", "__unix": "0"}
UNUSED_PACKAGES = {"perl", "libxcrypt", "ncurses", "libedit", "libstdcxx", "libgcc", "libgomp", "_openmp_mutex"}
"""Only git's Perl scripts and Kerberos's own programs need the first four. Debian's C++ runtime replaces the rest."""
PROGRAMS = {"git", "node", "npm", "npx"}
UNUSED_FILES = (
    "conda-meta", "include", "man", "sbin", "share/doc", "share/git-gui", "share/icu", "share/locale", "share/man",
    "lib/**/*.a", "lib/node_modules/npm/docs", "lib/node_modules/npm/man", "libexec/git-core/git-daemon",
    "libexec/git-core/git-http-*", "libexec/git-core/git-imap-send", "libexec/git-core/git-shell",
    "libexec/git-core/scalar",
)  # fmt: skip


def solve(channel, platform):
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in BASE_SYSTEM.items()
    ]
    records = asyncio.run(rattler.solve([channel], SPECS, platforms=[platform, "noarch"], virtual_packages=system))
    return {
        f"{record.subdir}/{record.file_name}": record.sha256.hex()
        for record in sorted(records, key=lambda record: record.file_name)
        if record.name.normalized not in UNUSED_PACKAGES
    }


def lock(channel, file):
    pins = {}
    for platform in PLATFORMS:
        try:
            pins[platform] = solve(channel, platform)
        except SolverError as error:
            print(f"Nothing is pinned for {platform}: {error}", file=sys.stderr)
    file.write_text(json.dumps(pins, indent=2) + "\n")


def pack(channel, file, target):
    """A platform with no pins gets the channel's newest builds."""
    platform = str(rattler.Subdir.current())
    pins = json.loads(file.read_bytes()).get(platform) or solve(channel, platform)
    records = [_record(channel, path, digest) for path, digest in pins.items()]
    asyncio.run(rattler.install(records, PREFIX, show_progress=False))

    # The image's Python has no Zstandard, so the program goes beside the archive.
    for part in ("bin/zstd", "lib/libzstd.so.1"):
        (target / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PREFIX / part, target / part)
    unused = [file for file in (PREFIX / "bin").iterdir() if file.name not in PROGRAMS]
    unused += [path for pattern in UNUSED_FILES for path in PREFIX.glob(pattern)]
    subprocess.run(["rm", "-rf", *unused], check=True)
    for program in ("uv", "uvx"):
        shutil.copy(shutil.which(program), PREFIX / "bin")
    for program in ("git", "node", "uv"):
        subprocess.run([PREFIX / "bin" / program, "--version"], check=True)
    (PREFIX / "etc").mkdir(exist_ok=True)
    # The checkout belongs to the runner's user, and git is run as root or as nobody.
    (PREFIX / "etc/gitconfig").write_text("[safe]\n\tdirectory = *\n")
    archive = ["-cf", target / "runtimes.tar.zst", "-C", PREFIX, "."]
    subprocess.run(["tar", f"--use-compress-program={target}/bin/zstd -1 -T0", *archive], check=True)


def _record(channel, path, digest):
    """The installer refuses a file that does not have this digest."""
    subdir, file_name = path.split("/")
    name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(digest))
    return rattler.RepoDataRecord(package, file_name, channel.base_url + path, channel.base_url)


if __name__ == "__main__":
    source = rattler.Channel(os.environ.get("CONDA_CHANNEL") or "conda-forge")
    match sys.argv[1:]:
        case ["lock", pinned]:
            lock(source, Path(pinned))
        case ["pack", pinned, folder]:
            pack(source, Path(pinned), Path(folder))
        case _:
            sys.exit(__doc__)
