"""Builds the action's real Dockerfile with podman, on a stand-in for its base image that needs no image registry.

`python -m tests.image` builds it ahead of the tests and prints its size; with `--no-cache`, the cost of a cold build.
"""

import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from tests.support import PROJECT, require

HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcptrust-image"
"""Podman's private storage. Sockets go under it, so the path is short."""
SUITE = "trixie"
BASE = f"localhost/mcptrust-base:{SUITE}"
CERTIFICATES = "/test-ca.pem"
NEEDS = "root on Linux with podman, runc and debootstrap"


def available():
    return sys.platform == "linux" and os.geteuid() == 0 and all(map(shutil.which, ["podman", "runc", "debootstrap"]))


def podman(*args, check=True, **options):
    private = {"CONTAINERS_CONF": str(HOME / "containers.conf"), "CONTAINERS_STORAGE_CONF": str(HOME / "storage.conf")}
    command = ["podman", *map(str, args)]
    done = subprocess.run(command, env=os.environ | private, capture_output=True, encoding="utf-8", **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def _configure():
    """Podman's defaults ask for more open files than many machines allow, and crun fails on hybrid cgroups."""
    settings = {
        "containers.conf": '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
        f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\ntmp_dir = "{HOME}/tmp"\n',
        "storage.conf": f'[storage]\ndriver = "overlay"\ngraphroot = "{HOME}/graph"\nrunroot = "{HOME}/run"\n',
    }
    for name, text in settings.items():
        (HOME / f"{name}.new").write_text(text)
        (HOME / f"{name}.new").replace(HOME / name)


def _make_base():
    """Debian's own Python, in a venv that puts `python` and `pip` on PATH, and this machine's certificates."""
    rootfs = HOME / "rootfs"
    finished = rootfs / CERTIFICATES.lstrip("/")
    if not finished.exists():
        # An interrupted debootstrap may leave /proc mounted there, which must not be descended into.
        subprocess.run(["rm", "-rf", "--one-file-system", rootfs], check=True)
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, SUITE, rootfs], check=True, capture_output=True)
        subprocess.run(["chroot", rootfs, "/usr/bin/python3", "-m", "venv", "/usr/local"], check=True)
        shutil.rmtree(rootfs / "var/cache/apt/archives")
        shutil.copy(os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt"), finished)
    settings = ["ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", f"ENV PIP_CERT={CERTIFICATES}"]
    with subprocess.Popen(["tar", "-C", rootfs, "-c", "."], stdout=subprocess.PIPE) as tar:
        podman("import", "-q", *(f"--change={line}" for line in settings), "-", BASE, stdin=tar.stdout)
    shutil.rmtree(rootfs)


@cache
def build(*more_options):
    """The id of an image built from the working tree. Layers are kept between runs."""
    require(available(), NEEDS)
    import fcntl

    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _configure()
        if podman("image", "exists", BASE, check=False).returncode:
            _make_base()
        options = ["--pull-never", "--network=host", f"--build-arg=BASE_IMAGE={BASE}", "--tag=localhost/mcptrust"]
        image = podman("build", "-q", *options, *more_options, PROJECT).stdout.split()[-1]
        podman("image", "prune", "--force", "--filter=until=24h", check=False)
    return image


def megabytes(image):
    return int(podman("image", "inspect", "--format={{.Size}}", image).stdout) // 10**6


if __name__ == "__main__":
    if not available():
        sys.exit(f"The image tests need {NEEDS}.")
    start = time.monotonic()
    size = megabytes(build(*sys.argv[1:]))
    cpu = os.times().children_user + os.times().children_system
    print(f"The image adds {size - megabytes(BASE)} MB to its base.")
    print(f"It was ready in {time.monotonic() - start:.0f} s, with {cpu:.0f} s of CPU time.")
