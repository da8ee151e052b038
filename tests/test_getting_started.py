"""The getting-started page is typed into a real shell, and must print what it shows."""

import os
import re
import subprocess
import sys

from tests.support import PROJECT

NEXT = "--- next command ---"
IDENTITY = {f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def test_each_command_prints_what_the_page_shows(tmp_path):
    page = (PROJECT / "docs/getting-started.md").read_text(encoding="utf-8")
    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page)
    script = f'mcptrust() {{ "{sys.executable}" -m mcptrust "$@"; }}\n'
    script += "".join(f"{command}\necho '{NEXT}'\n" for command, _ in steps)
    environment = {**os.environ, **IDENTITY, "PYTHONPATH": str(PROJECT), "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    assert len(steps) > 10
    for (command, shown), printed in zip(steps, done.stdout.split(NEXT + "\n")[:-1], strict=True):
        pattern = "".join(
            "(?s:.*)" if line == "..." else re.escape(line) + "\n+" for line in shown.splitlines() if line
        )
        assert re.fullmatch(pattern, printed), f"$ {command}\n{printed}"
