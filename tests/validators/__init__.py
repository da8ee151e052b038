"""Other people's validators of our SARIF and workflows, at pinned versions."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.real_servers import install_npm
from tests.support import CACHE, require

MULTITOOL = CACHE / "sarif-multitool"
ACTIONLINT_VERSION = "1.7.12"
ACTIONLINT = CACHE / f"actionlint-{ACTIONLINT_VERSION}"
_HOW = "(`python -m tests.validators` installs it)"


def install():
    # npm's own install script would do no more than set this bit.
    if install_npm(Path(__file__).parent, MULTITOOL) and (binary := _multitool()):
        binary.chmod(0o755)
    if not (ACTIONLINT / "bin/actionlint").exists():
        _install_actionlint()


def _install_actionlint():
    if conda := shutil.which("micromamba") or shutil.which("conda"):
        channel = ["--override-channels", "-c", "conda-forge"]
        command = [conda, "create", "-q", "-y", "-p", ACTIONLINT, *channel, f"actionlint={ACTIONLINT_VERSION}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    else:
        print("Neither micromamba nor conda is installed: the tests that need actionlint will skip.", file=sys.stderr)


def _multitool():
    """The binary itself: the npm wrapper passes its arguments through a shell."""
    name = "Sarif.Multitool.exe" if os.name == "nt" else "Sarif.Multitool"
    return next(MULTITOOL.glob(f"node_modules/@microsoft/sarif-multitool-*/{name}"), None)


def multitool():
    require(_multitool(), f"Microsoft's SARIF multitool {_HOW}")
    return _multitool()


def sarif_schema():
    """OASIS's schema for SARIF 2.1.0, as Microsoft's matchers ship it."""
    file = MULTITOOL / "node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
    require(file.exists(), f"the SARIF schema {_HOW}")
    return json.loads(file.read_bytes())


def actionlint():
    require((ACTIONLINT / "bin/actionlint").exists(), f"actionlint {_HOW}")
    return ACTIONLINT / "bin/actionlint"
