import subprocess
import sys

from tests.proxy.harness import environment
from tests.support import PROJECT


def test_the_demonstration_shows_each_verdict_and_a_rug_pull(tmp_path):
    command = [sys.executable, PROJECT / "examples" / "proxy" / "demo.py"]
    done = subprocess.run(command, env=environment(TMPDIR=str(tmp_path)), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    recorded = [
        line.split()[2:4] for line in done.stdout.partition("== The record")[2].splitlines() if line[:1].isdigit()
    ]
    assert [" ".join(words) for words in recorded if words[1] == "call"] == [
        "ALLOW call",
        "WARN call",
        "BLOCK call",
        "ALLOW call",
        "BLOCK call",
    ]
    assert ["BLOCK", "change"] in recorded
    assert "The agent sees: read_file, send_email\n" in done.stdout
    assert len(list(tmp_path.glob("*/audit.html"))) == 1
