"""Code that is broken, oddly saved or built to exhaust the analysis."""

# Long lines here are the code under test, which reads best unbroken.
# ruff: noqa: E501

import errno
import os

import pytest

from mcptrust.model.report import FileStatus
from mcptrust.source import loader, program
from mcptrust.source.archive import analyse_archive
from mcptrust.source.evaluation import machine
from mcptrust.source.imports import MAX_CODE_BYTES
from tests.source.support import go, inventory, items, python, target, typescript

SERVERS = [
    python('os.system("é " + value)'),
    typescript("exec(`é\n${value}`);"),
    go('exec.Command("sh", "-c", "é "+value)'),
]


@pytest.mark.parametrize("files", SERVERS, ids=["python", "typescript", "go"])
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_as_people_save_it_gives_the_same_result(tmp_path, files, encoding, line_end):
    saved = {name: text.replace("\n", line_end).encode(encoding) for name, text in files.items()}
    clean = target(tmp_path / "clean", files)
    assert clean.findings
    assert target(tmp_path / "saved", saved) == clean


def test_a_declared_python_encoding_is_honoured(tmp_path):
    text = "# coding: latin-1\n" + python("pass", description="Café.")["server.py"]
    assert items(target(tmp_path, {"server.py": text.encode("latin-1")}))["lookup"].description == "Café."


@pytest.mark.parametrize(
    ("files", "path", "line", "cause"),
    [
        ({**python("pass", "import more"), "more.py": "x = 1\ndef (:"}, "more.py", 2, "not valid Python"),
        ({**python("pass", "import more"), "more.py": "x = 1\0"}, "more.py", 1, ""),
        ({**python("pass", "import more"), "more.py": "x = " + "-" * 5000 + "1"}, "more.py", 1, ""),
        ({**python("pass", "import more"), "more.py": "#" * (MAX_CODE_BYTES + 1)}, "more.py", 1, "over 2 MiB"),
        ({**typescript("", 'import "./more";'), "more.ts": "\nconst = ;"}, "more.ts", 2, "not valid TypeScript"),
        ({**typescript("", 'import "./more";'), "more.js": "var a=()=>{};" * 9000}, "more.js", 1, "minified"),
        ({**typescript("", 'import "./more";'), "more.js": "[" * 9000 + "]" * 9000}, "more.js", 1, "nested"),
        ({**go(""), "more.go": "package main\nfunc {"}, "more.go", 2, "not valid Go"),
        ({**typescript(""), "package.json": "{"}, "package.json", 1, ""),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_analysed_is_reported_and_the_rest_is_scanned(tmp_path, files, path, line, cause):
    found = inventory(tmp_path, files)
    (server,) = found.targets
    (finding,) = server.findings
    assert (finding.rule, finding.location.path, finding.location.line) == ("MTC-META-002", path, line)
    assert cause in finding.message
    assert list(items(server)) == ["lookup"]
    assert [one.path for one in found.files if one.status is FileStatus.UNREADABLE] == [path]


def test_a_broken_server_is_still_a_server(tmp_path):
    found = target(tmp_path, python("def (:"))
    assert (found.id, [one.rule for one in found.findings]) == ("server.py#server", ["MTC-META-002"])


def test_a_long_string_is_not_minified_code(tmp_path):
    assert (
        len(items(target(tmp_path, typescript("", description="Words; more. " * 2000)))["lookup"].description) == 26000
    )


def test_a_link_out_of_the_repository_is_not_followed(tmp_path):
    (tmp_path / "outside.py").write_text('TEXT = "private"')
    (tmp_path / "repository").mkdir()
    (tmp_path / "repository" / "texts.py").symlink_to(tmp_path / "outside.py")
    found = target(
        tmp_path / "repository", python("pass", "import texts\n@mcp.tool(description=texts.TEXT)\ndef x(): ...")
    )
    assert items(found)["x"].description == "[not seen]"
    assert [(one.rule, one.location.path) for one in found.findings] == [("MTC-META-002", "texts.py")]


BOMBS = {
    "string": 'a = "x" * 9 + "xx"\n' + "a = a + a\n" * 80,
    "constant": 'a = "xx"\n' + 'a = a.replace("x", "xxxxxxxxxxxxxxxx")\n' * 40,
    "list": "a = [1]\n" + "a = [*a, *a]\na.extend(a)\na = a + a\n" * 40,
    "loops": "a = [1, 2, 3, 4, 5, 6, 7, 8, 9]\n"
    + "".join(" " * n + "for b in a:\n" for n in range(18))
    + " " * 18
    + "pass",
    "calls": "def f0(x): return [x]\n"
    + "".join(f"def f{n + 1}(x): return [f{n}([x]), f{n}([x])]\n" for n in range(60))
    + "f60(1)",
    "recursion": "def f(x): return lambda: f(x)()\nf(1)()\nclass A:\n    @property\n    def b(self): return self.b\nA().b",
    "choices": 'a = "x"\n' + "".join(f'a = a + "{n}" if os.a else "{n}" + a\n' for n in range(80)),
    "schema": "a = {}\n"
    + 'a = {"l": a, "r": a}\n' * 60
    + 'a["a"] = a\n@mcp.tool(meta=a, output_schema={"properties": a})\ndef x(): ...',
    "chain": 'a = "x"'
    + ' + "y"' * 2000
    + "\nif a == 0: pass\n"
    + "".join(f"elif a == {n}: pass\n" for n in range(400)),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_work_is_bounded_and_hides_nothing_that_follows(tmp_path, monkeypatch, bomb):
    monkeypatch.setattr(machine, "MAX_STEPS", 60_000)
    monkeypatch.setattr(loader, "_STEPS_FOR_MODULE", 20_000)
    found = target(tmp_path, python('os.system("ping " + value)', BOMBS[bomb]))
    assert items(found)["lookup"].description == "Look a thing up."
    cut = {"MTC-META-002"} if bomb == "schema" else set()
    assert {one.rule for one in found.findings} - {"MTC-SRC-013"} == {"MTC-SRC-002", "MTC-SRC-009", *cut}


def padded(sink):
    return python(
        'for a in "abcdefghijklmnopqrstuvwxyz":\n    b = "x"' + " + a" * 900 + "\nhelp(value)", f"def help(x): {sink}"
    )


def chained(sink):
    links = "".join(f"def f{n}(x): f{n + 1}(x)\n" for n in range(50))
    return python("f0(value)", f"{links}def f50(x): {sink}")


@pytest.mark.parametrize("server", [padded, chained])
def test_a_dangerous_call_beyond_a_limit_fails_the_gate(tmp_path, monkeypatch, server):
    monkeypatch.setattr(program, "_STEPS_FOR_HANDLER", 2000)
    files = server('os.system("ping " + x)')
    sink, cut = target(tmp_path, files).findings
    assert (sink.rule, cut.rule, cut.location) == ("MTC-SRC-002", "MTC-META-002", sink.location)
    assert "behind lookup, so it cannot tell whether an argument reaches this call" in cut.message
    published = analyse_archive({name: text.encode() for name, text in files.items()})
    assert [one.rule for one in published.findings] == ["MTC-SRC-002", "MTC-SRC-013"]


@pytest.mark.parametrize("server", [padded, chained])
def test_a_limit_with_nothing_dangerous_beyond_it_is_only_stated(tmp_path, monkeypatch, server):
    monkeypatch.setattr(program, "_STEPS_FOR_HANDLER", 2000)
    (cut,) = target(tmp_path, server('open("notes.txt"); open(x)')).findings
    assert cut.rule == "MTC-SRC-013"
    assert "behind lookup. Arguments were not followed" in cut.message


def test_a_server_that_spends_the_whole_budget_does_not_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "MAX_STEPS", 60_000)
    bomb = 'a = "' + "a," * 50_000 + '"\n' + 'for b in a.split(","): a.lower()\n' * 500
    assert "MTC-META-002" in {one.rule for one in target(tmp_path, python("pass", bomb)).findings}


def test_a_long_chain_of_imports_is_followed(tmp_path):
    chain = {f"m{number}.py": f"import m{number + 1}" for number in range(500)}
    found = target(tmp_path, {**python("pass", "import m0"), **chain, "m500.py": 'eval("1")'})
    assert ("MTC-SRC-001", "m500.py") in {(one.rule, one.location.path) for one in found.findings}


@pytest.mark.parametrize("imported", [False, True])
def test_a_code_file_that_cannot_be_opened_is_reported_once(tmp_path, monkeypatch, imported):
    opened = os.open

    def refuse(path, *args):
        if str(path).endswith("more.py"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return opened(path, *args)

    files = {"more.py": "x = 1", "tests/more.py": "x = 1", **(python("pass", "import more") if imported else {})}
    monkeypatch.setattr(os, "open", refuse)
    found = inventory(tmp_path, files)
    (finding,) = [*found.findings, *(one for server in found.targets for one in server.findings)]
    assert (finding.rule, finding.location.path) == ("MTC-META-002", "more.py")
    assert "cannot be opened (permission denied)" in finding.message
    assert [one.path for one in found.files if one.status is FileStatus.UNREADABLE] == ["more.py"]
