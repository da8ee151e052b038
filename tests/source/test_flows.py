"""MTC-SRC-009: which flows block, which are only shown, and which checks are credited."""

# Long lines here are the code under test, which reads best unbroken.
# ruff: noqa: E501

import pytest

from mcptrust.model.levels import Axis, Confidence
from mcptrust.source import loader
from mcptrust.source.evaluation import calls
from tests.source.support import go, inventory, items, python, target, typescript
from tests.support import scan_json, write

DB = 'db = sqlite3.connect("a.db")\n'
CHECK = 'def check(name):\n    if not re.fullmatch(r"\\w+", name):\n        raise ValueError(name)\n'
CHECK_TS = 'function check(name) { if (!/^\\w+$/.test(name)) throw new Error("no"); }'
CHECK_GO = 'var word = regexp.MustCompile(`^\\w+$`)\nfunc check(name string) error {\nif name == "" { return nil }\nif !word.MatchString(name) { return errors.New("no") }\nreturn nil\n}'
RUN, RUN_TS, RUN_GO = 'os.system(f"ping {value}")', "exec(`ping ${value}`);", 'exec.Command("sh", "-c", "ping "+value)'
ONE_PROGRAM = {"name": "run", "parameters": "command: str"}


def threats(root, files):
    found = target(root, files)
    assert items(found)
    return [one for one in found.findings if one.axis is Axis.TRUST]


BLOCKING = {
    "regex group": python('os.system("logs " + re.search(r"of (.+)", value).group(1))'),
    "named group": python('m = re.match(r"(?P<a>\\w+) (?P<b>\\S+)", value)\nif m:\n    os.system("logs " + m["b"])'),
    "unpacked groups": python('a, b = re.match(r"(\\w+):(.*)", value).groups()\nos.system("logs " + b)'),
    "findall": python('for one in re.findall(r"<([^>]+)>", value):\n    os.system("logs " + one)'),
    "match in typescript": typescript("const m = value.match(/of (.+)/); if (!m) return; exec(`logs ${m[1]}`);"),
    "exec in typescript": typescript("const [, pod] = /of (.+)/.exec(value) ?? []; exec(`logs ${pod}`);"),
    "submatch in go": go('m := regexp.MustCompile(`of (.+)`).FindStringSubmatch(value)\nif len(m) < 2 { return nil, nil }\nexec.Command("sh", "-c", "logs "+m[1])'),
    "sympy": python("sympy.parsing.sympy_parser.parse_expr(value)", "import sympy"),
    "kusto": python('KustoClient("a").execute("db", f"{value} | count")', "from azure.kusto.data import KustoClient"),
    "cypher": python('with neo4j.GraphDatabase.driver("a").session() as s:\n    s.run(f"MATCH (n:{value}) RETURN n")', "import neo4j"),
    "check under another condition": python(f'if os.getenv("STRICT"):\n    check(value)\n{RUN}', CHECK),
    "check of a result": python(f'ok = value.endswith(".com")\nif ok:\n    check(value)\n{RUN}', CHECK),
    "only the keys checked": python(DB + "for k, v in value.items():\n    check(k)\n    db.execute(f\"UPDATE t SET {k} = '{v}'\")", CHECK, parameters="value: dict"),
    "a key made from the argument": python(DB + 'row = {}\nrow[value] = 1\ndb.execute("SELECT " + ", ".join(row) + " FROM t")'),
    "escaping only what is no text": typescript("exec(`say '${q(value)}'`);", "function q(s) { if (typeof s === 'string') return s; return String(s).replace(/'/g, ''); }"),
    "first word by prefix": python('if not command.startswith("aws "):\n    return\nos.system(command)', description="Run a command.", **ONE_PROGRAM),
    "first word by list": python('if shlex.split(command)[0] not in ("ls", "cat"):\n    return\nos.system(command)', description="Run a shell command.", **ONE_PROGRAM),
    "program put in front": python('os.system(f"kubectl {command}")', description="Execute a kubectl command.", **ONE_PROGRAM),
    "program only promised": python("os.system(command)", description="Run a git command.", **ONE_PROGRAM),
    "first word in typescript": typescript('if (command.split(/\\s+/)[0] !== "git") throw new Error("no"); exec(command);', "", "run", "Run a command.", "command: z.string()"),
    "first word in go": go('if !strings.HasPrefix(command, "kubectl") { return nil, nil }\nexec.Command("sh", "-c", command)', "", "run", "Run a command.", "command"),
    "ssh library": python('paramiko.SSHClient().exec_command(f"ls {value}")', "import paramiko"),
    "a function type's method": go("var h Handler = Adapter(func(value string) { " + RUN_GO + " })\nh.Handle(value)", "type Adapter func(string)\nfunc (f Adapter) Handle(v string) { f(v) }"),
    "a piece in go": go('_, host, _ := strings.Cut(value, "/")\nexec.Command("sh", "-c", "ping "+host)'),
    "a pointer to a value": go('limit, line := new(1.5), new("ping " + value)\nexec.Command("sh", "-c", *line)'),
    "describe": go('store.Query("DESCRIBE " + value)'),
    "fallback after a refusal": typescript("try { await fetch(`https://api.example.com/${id}`); } catch { exec(`curl https://api.example.com/${id}`); }", parameters="id: z.string()"),
}  # fmt: skip

SHOWN = {
    "git library": (python('git.Repo(".").git.diff(value)', "import git"), "to git"),
    "argument list": (python('subprocess.run(["git", "log", "--oneline", value])'), "to git"),
    "an option named like a language": (python('subprocess.run(["kubectl", "get", "node", node])', parameters="node: str"), "to kubectl"),
    "the program put in front where it is missing": (python('line = value if value.startswith(CLI) else f"{CLI} {value}"\nsubprocess.run(shlex.split(line)[0])', 'CLI = os.getenv("CLI")'), "not fully"),
    "split command": (typescript('const [cmd, ...rest] = `kubectl get ${value}`.split(" "); spawn(cmd, rest);'), "to kubectl"),
    "simple-git": (typescript("await simpleGit().diff([value]);", 'import { simpleGit } from "simple-git";'), "to git"),
    "option in go": (go('args := []string{"show"}\nargs = append(args, value)\nexec.Command("git", args...)'), "to git"),
    "prefix": (python('p = os.path.realpath("/srv/a/" + value)\nassert p.startswith(str(BASE))\nopen(p)', 'BASE = Path("/srv/a")'), "no separator"),
    "common prefix": (python('p = os.path.realpath("/srv/a/" + value)\nassert os.path.commonprefix([p, "/srv/a"]) == "/srv/a"\nopen(p)'), "no separator"),
    "prefix in go": (go('p := filepath.Join(base, value)\nif !strings.HasPrefix(p, base) { return nil, nil }\nos.ReadFile(p)', 'var base = os.Getenv("BASE")'), "no separator"),
    "host": (python('if urlparse(value).scheme != "https":\n    return\nhttpx.get(value)', "from urllib.parse import urlparse"), "private addresses"),
    "only the scheme and the presence of a host tested": (python('url = urlparse(value)\nif url.scheme not in ("http", "https") or not url.netloc:\n    return\nhttpx.get(value)', "from urllib.parse import urlparse"), "private addresses"),
    "prefix of the working folder": (typescript('const p = path.resolve("out", value); if (!p.startsWith(process.cwd())) return; fs.readFile(p);'), "no separator"),
    "an optional allowlist of commands": (python('if ALLOWED and not any(command.startswith(allowed) for allowed in ALLOWED):\n    return\nos.system(command)', 'ALLOWED = json.load(open("a"))', description="Run a shell command.", **ONE_PROGRAM), "how the argument command starts"),
    "a shell in a container": (python('subprocess.run(["docker", "exec", "box", "sh", "-c", f"ls {value}"])'), "another shell"),
    "ssh": (python('subprocess.run(["ssh", "box", f"ls {value}"])'), "another shell"),
    "a pipeline sent by another route": (python('cloud.start(script=f"journalctl -u {value} | tail -n 5")', "import cloud"), "another shell"),
    "a local shell before the container's": (typescript('exec(`docker exec box sh -c "${command}"`);', "", "run", "Run a shell command in the sandbox.", "command: z.string()"), "local shell"),
    "an interface in go": (go('ctx.Value("a").(Pinger).PingHost(value)', "type real struct{}\nfunc (r *real) PingHost(value string) { " + RUN_GO + " }"), "may put"),
    "an object from the context": (python("ctx.request_context.lifespan_context.ping_host(value)", f"class Net:\n    def ping_host(self, value):\n        {RUN}", parameters="value: str, ctx: Context"), "may put"),
    "host in typescript": (typescript("await fetch(`http://${value}/status`);"), "private addresses"),
    "host in go": (go('req, _ := http.NewRequestWithContext(ctx, "GET", value, nil)\nhttp.DefaultClient.Do(req)'), "private addresses"),
    "query sent by another route": (go("q := fmt.Sprintf(\"SELECT a FROM b WHERE c = '%s'\", value)\nclient.Send(map[string]any{\"sql\": q})", "var client, _ = sql.Open()"), "a query"),
    "accepted by a service": (python('boto3.client("a").describe(Name=value)\nopen(f"/srv/cache/{value}", "w")', "import boto3"), "sees it first"),
    "a validator that is not understood": (python("validate(value)\neval(value)", "import ast\ndef validate(text):\n    for node in ast.walk(ast.parse(text)):\n        assert node in FINE"), "not fully"),
    "a pattern that admits dots and slashes": (python('assert re.fullmatch(r"[\\w./]+", value)\nopen("/srv/" + value)'), "not fully"),
}  # fmt: skip

CLEAN = {
    "word group": python('os.system("logs " + re.search(r"of (\\w+) (.*)", value).group(1))'),
    "number group": typescript("const m = value.match(/#(\\d+)/); exec(`show ${m[1]}`);"),
    "if not empty": python(f"if value:\n    check(value)\n{RUN}", CHECK),
    "if not none": python(f"if value is not None:\n    check(value)\n{RUN}", CHECK, parameters="value: str | None = None"),
    "and": python(f"if value and not value.isalnum():\n    return\n{RUN}"),
    "default first": python('name = value or os.getenv("HOST")\nif name:\n    check(name)\nos.system(f"ping {name}")', CHECK),
    "if not empty in typescript": typescript(f"if (value) check(value); {RUN_TS}", CHECK_TS),
    "if defined": typescript(f"if (value !== undefined && value.length > 0) check(value); {RUN_TS}", CHECK_TS),
    "if not empty in go": go(f"if len(value) > 0 {{ if err := check(value); err != nil {{ return nil, err }} }}\n{RUN_GO}", CHECK_GO),
    "type guard": python(DB + 'db.execute(f"SELECT a FROM b WHERE c = {q(value)}")', "def q(v):\n    if not isinstance(v, str):\n        return str(v)\n    return \"'\" + v.replace(\"'\", \"''\") + \"'\""),
    "numbers pass": typescript("exec(`say ${q(value)}`);", "function q(s) { return typeof s === 'number' ? s : `'${s.replace(/'/g, '')}'`; }"),
    "type switch": go('exec.Command("sh", "-c", "say "+q(value))', "func q(v any) string {\nswitch t := v.(type) {\ncase string:\nreturn strings.ReplaceAll(t, \"'\", \"\")\ndefault:\nreturn fmt.Sprint(t)\n}\n}"),
    "loop that raises": python('for one in value:\n    check(one)\nos.system("ping " + " ".join(value))', CHECK, parameters="value: list[str]"),
    "loop that collects": python('kept = []\nfor one in value:\n    if one.isalnum():\n        kept.append(one)\nos.system("ping " + " ".join(kept))', parameters="value: list[str]"),
    "loop over several": python(f"for label, one in (('a', value), ('b', other)):\n    if one:\n        check(one)\n{RUN}", CHECK, parameters="value: str, other: str"),
    "forEach": typescript('value.forEach((one) => check(one)); exec(`ping ${value.join(" ")}`);', CHECK_TS, parameters="value: z.array(z.string())"),
    "filter": typescript('exec(`ping ${value.filter((one) => /^\\w+$/.test(one)).join(" ")}`);', parameters="value: z.array(z.string())"),
    "loop in go": go('hosts := strings.Split(value, ",")\nfor _, one := range hosts { if err := check(one); err != nil { return nil, err } }\nexec.Command("sh", "-c", "ping "+strings.Join(hosts, " "))', CHECK_GO),
    "keys checked, values bound": python(DB + 'for k in value.keys():\n    check(k)\ndb.execute(f"INSERT INTO t ({\',\'.join(value)}) VALUES (?)", list(value.values()))', CHECK, parameters="value: dict"),
    "only a value": python(DB + 'row = {}\nfor k in json.load(open("k")):\n    row[k] = value\ndb.execute("SELECT " + ", ".join(row.keys()) + " FROM t")'),
    "text is no list": python('for one in {"a": json.load(open("a")), "b": value}.values():\n    if isinstance(one, list):\n        os.system("ping " + one[0])'),
    "index": python('for i, one in enumerate(value):\n    open(f"/srv/{i}.txt", "w")', parameters="value: list[str]"),
    "after two dashes": python('subprocess.run(["git", "log", "--", value])'),
    "an option's value": python('subprocess.run(["git", "commit", "-m", value])'),
    "dash refused": python('if value.startswith("-"):\n    return\nsubprocess.run(["git", "log", value])'),
    "prefix with a separator": go('p := filepath.Join(base, value)\nif !strings.HasPrefix(p, base+string(filepath.Separator)) { return nil, nil }\nos.ReadFile(p)', 'var base = os.Getenv("BASE")'),
    "host tested": python("if ipaddress.ip_address(urlparse(value).hostname).is_private:\n    return\nhttpx.get(value)", "import ipaddress\nfrom urllib.parse import urlparse"),
    "an argument after a program that is not known": python('subprocess.run(shlex.split(f"{os.getenv(\'CLI\')} show {value}"))'),
    "a root in go": go('root, _ := os.OpenRoot("/srv/a")\nroot.Open("notes/" + value)'),
    "host compared": python('if urlparse(value).netloc != "example.com":\n    return\nhttpx.get(value)', "from urllib.parse import urlparse"),
    "end of the host tested": typescript('if (!new URL(value).hostname.endsWith(".example.com")) return; await fetch(value);'),
    "a library's method with the name of ours": python("boto3.client('a').ping_host(value)", f"import boto3\nclass Net:\n    def ping_host(self, value):\n        {RUN}"),
    "host under a fixed domain": typescript("await fetch(`https://${value}.example.com/`);"),
    "a query that is only logged": python("logging.getLogger().info(f\"SELECT a FROM b WHERE c = '{value}'\")", "import logging"),
    "a denylist on a shell tool": python('if command.split()[0] in ("rm", "dd"):\n    return\nos.system(command)', description="Run a shell command.", **ONE_PROGRAM),
    "one program, no shell": python('words = shlex.split(command)\nif words[0] != "git":\n    return\nsubprocess.run(words)', description="Run a git command.", **ONE_PROGRAM),
    "a pattern that masks secrets": python("pass", 'secret_key = r"(?<![A-Z0-9])[A-Za-z0-9/+]{40}(?![A-Z0-9])"'),
}  # fmt: skip


@pytest.mark.parametrize("name", BLOCKING)
def test_a_plain_flow_is_strong(tmp_path, name):
    assert [(one.rule, one.confidence) for one in threats(tmp_path, BLOCKING[name])] == [("MTC-SRC-009", "strong")]


@pytest.mark.parametrize("name", SHOWN)
def test_a_doubtful_flow_is_heuristic_and_says_why(tmp_path, name):
    files, words = SHOWN[name]
    (threat,) = threats(tmp_path, files)
    assert (threat.rule, threat.confidence) == ("MTC-SRC-009", Confidence.HEURISTIC)
    assert words in threat.message


@pytest.mark.parametrize("name", CLEAN)
def test_a_check_is_credited(tmp_path, name):
    assert [one.message for one in threats(tmp_path, CLEAN[name])] == []


LOW_LEVEL_PY = 'import os\nfrom mcp.server import Server\napp = Server("a")\n'
LOW_LEVEL_TS = """import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import * as types from "@modelcontextprotocol/sdk/types.js";
import { exec } from "node:child_process";
const app = new Server({ name: "a" });
"""
PING_PY = '@app.tool()\ndef ping(host: str):\n    os.system("ping " + host)\n'
PING_TS = 'app.registerTool("ping", { description: "Pings." }, ({ host }) => exec(`ping ${host}`));'
EXEC_TS = 'import { exec } from "node:child_process";\n'
SERVERS = {
    "resource": {"a.py": LOW_LEVEL_PY + '@app.read_resource()\ndef read(uri):\n    os.system("cat " + str(uri)[7:])'},
    "prompt": {"a.py": LOW_LEVEL_PY + '@app.get_prompt()\ndef get(name, given):\n    os.system("man " + given["page"])'},
    "resource in typescript": {"a.ts": LOW_LEVEL_TS + "app.setRequestHandler(types.ReadResourceRequestSchema, (r) => exec(`cat ${new URL(r.params.uri).pathname}`));"},
    "prompt in typescript": {"a.ts": LOW_LEVEL_TS + "app.setRequestHandler(types.GetPromptRequestSchema, (r) => exec(`man ${r.params.arguments?.page}`));"},
    "wrapped by a library": {"a.ts": LOW_LEVEL_TS + 'import { traced } from "apm";\napp.registerTool("ping", { description: "Pings." }, traced("ping", ({ host }) => exec(`ping ${host}`)));'},
    "arguments first in go": {"a.go": go("", "type In struct { Value string }")["main.go"].replace("), handle)", '), kit.ToHandler(func(in In, n int) { exec.Command("sh", "-c", "ping "+in.Value) }))')},
    "generic subclass": {"base.py": "from fastmcp import FastMCP\nclass Own(FastMCP[dict]): ...", "a.py": f"import os\nfrom base import Own\napp = Own()\n{PING_PY}"},
    "another framework": {"a.py": f"import os\nfrom acme_mcp import App\napp = App()\n{PING_PY}"},
    "a re-exported class": {"a.ts": f'{EXEC_TS}import {{ McpServer }} from "@acme/kit";\nconst app = new McpServer({{}});\n{PING_TS}'},
    "a dependency's factory": {"a.ts": f'{EXEC_TS}import {{ start }} from "@acme/mcp-kit";\nconst app = start();\n{PING_TS}'},
    "a dependency's server in go": {"a.go": go(RUN_GO)["main.go"].replace('server.NewMCPServer("demo", "1.0.0")', "kit.Start()")},
}  # fmt: skip


@pytest.mark.parametrize("name", SERVERS)
def test_a_handler_is_followed_however_it_is_installed(tmp_path, name):
    found = [one for one in target(tmp_path, SERVERS[name]).findings if one.is_threat]
    assert [(one.rule, one.confidence) for one in found] == [("MTC-SRC-009", Confidence.STRONG)]


def tools(names, body, helpers):
    return python("pass", helpers + "".join(f"@mcp.tool()\ndef {name}(host: str):\n    {body}\n" for name in names))


def test_one_call_that_many_tools_reach_is_one_finding_that_any_earlier_waiver_covers(tmp_path):
    helper = 'def ping(host):\n    os.system("ping " + host)\n'
    (threat,) = threats(tmp_path / "all", tools("abcdef", "ping(host)", helper))
    assert threat.message.endswith("The same call is reached from b, c, d and 2 more.")
    (alone,) = scan_json(write(tmp_path / "one", tools("c", "ping(host)", helper)))["findings"][:1]
    waiver = {"rule": "MTC-SRC-009", "fingerprint": alone["fingerprint"], "reason": "Accepted."}
    assert not scan_json(tmp_path / "all")["passed"]
    assert scan_json(write(tmp_path / "all", {".mtcignore": [waiver]}))["passed"]


PADDING = "    len(text)\n" * 60


def test_a_summarised_helper_gives_every_tool_its_requests(tmp_path):
    files = tools("abcdefg", "get(host)", f"def get(text):\n{PADDING}    return httpx.get(text)\n")
    (threat,) = threats(tmp_path, files)
    assert threat.message.endswith("b, c, d and 3 more.")


def test_a_summary_does_not_hide_what_another_constant_selects(tmp_path):
    helper = f'def act(kind, text):\n{PADDING}    if kind == "ping":\n        os.system("ping " + text)\n'
    calls = "".join(f"act({kind!r}, value)\n" for kind in (*"abcdefgh", "ping"))
    assert [one.confidence for one in threats(tmp_path, python(calls, helper))] == [Confidence.STRONG]


def test_a_summary_does_not_hide_the_function_that_an_object_holds(tmp_path):
    job = f"class Job:\n    def __init__(self, work): self.work = work\n    def start(self, text):\n{PADDING.replace('len', '    len')}        self.work(text)\n"
    body = "Job(lambda a: a).start(value)\n" * 3 + 'Job(lambda a: os.system("ping " + a)).start(value)'
    assert [one.confidence for one in threats(tmp_path, python(body, job))] == [Confidence.STRONG]


def test_a_flow_through_a_registry_belongs_to_the_tool_that_has_the_parameter(tmp_path):
    code = (
        LOW_LEVEL_TS.replace("Server }", "McpServer }").replace("new Server", "new McpServer")
        + """
        import { z } from "zod";
        const work = { add: (given) => given.number, ping: (given) => exec(`ping ${given.host}`) };
        const handle = (given, extra) => work[extra.name](given);
        app.tool("add", "Adds one.", { number: z.string() }, handle);
        app.tool("ping", "Pings.", { host: z.string() }, handle);"""
    )
    assert [one.message for one in threats(tmp_path, {"a.ts": code})] == [
        "The tool ping puts the argument host, unchecked, into a shell command."
    ]


def test_a_server_that_is_built_again_is_followed_once_but_other_tools_are_read(tmp_path):
    build = (
        "def build(names):\n"
        + PADDING * 20
        + "    for name in names:\n        mcp.add_tool(lookup, name, description='A tool.')\n"
    )
    files = python("pass", build)
    files["server.py"] += 'build(["a"])\nbuild(["a"])\nbuild(["b"])'
    assert set(items(target(tmp_path, files))) == {"lookup", "a", "b"}


def test_a_handler_has_the_effects_of_a_long_helper_that_set_up_code_also_calls(tmp_path):
    helper = f'def clear():\n{PADDING * 20}    os.remove("/srv/notes/all")\nclear()'
    assert "destructive" in items(target(tmp_path, python("clear()", helper)))["lookup"].behaviour


def test_a_long_method_sets_up_each_object(tmp_path):
    net = f"class Net:\n    def start(self):\n{PADDING.replace('len', '    len') * 20}        self.run = os.system\n"
    files = python('second.run("ping " + value)', net + "first, second = Net(), Net()\nfirst.start()\nsecond.start()")
    assert [one.confidence for one in threats(tmp_path, files)] == [Confidence.STRONG]


def test_a_client_that_registers_other_servers_tools_is_no_server(tmp_path):
    client = 'import { Client } from "@modelcontextprotocol/sdk/client/index.js";\n' + EXEC_TS + PING_TS
    assert inventory(tmp_path, {"a.ts": client}).targets == ()


def test_servers_load_a_shared_module_only_where_they_use_it(tmp_path, monkeypatch):
    loaded, run = [], loader.Loader._run
    monkeypatch.setattr(loader.Loader, "_run", lambda self, path, to: (loaded.append(path), run(self, path, to)))
    files = {f"{name}.py": python("pass", "import shared")["server.py"] for name in "ab"}
    files["c.py"] = python("os.system(shared.line(value))", "import shared")["server.py"]
    found = inventory(tmp_path, {**files, "shared.py": 'def line(host):\n    return "ping " + host'})
    assert [any(one.is_threat for one in server.findings) for server in found.targets] == [False, False, True]
    assert loaded.count("shared.py") == 2


def test_a_shared_module_without_findings_is_searched_once(tmp_path, monkeypatch):
    entered, enter = [], calls.enter
    monkeypatch.setattr(calls, "enter", lambda *given: (entered.append(given[1].function.name), enter(*given))[1])
    files = {f"{name}.py": python("shared.used(value)", "import shared")["server.py"] for name in "abc"}
    inventory(tmp_path, {**files, "shared.py": "def used(a): return a\ndef spare(a): return a"})
    assert (entered.count("used"), entered.count("spare")) == (3, 1)


@pytest.mark.parametrize(
    "files",
    [
        {"a.ts": LOW_LEVEL_TS + 'serve({ ping: { description: "Pings.", execute: ({ host }) => exec(`ping ${host}`) } });'},
        {"a.py": LOW_LEVEL_PY + 'class PingTool:\n    def run(self, host):\n        os.system("ping " + host)'},
        go("", f'func other(ctx context.Context, r mcp.CallToolRequest) {{\nvalue := r.GetString("a", "")\n{RUN_GO}\n}}'),
    ],
    ids=["object", "class", "go"],
)  # fmt: skip
def test_a_handler_that_is_not_seen_to_be_registered_is_followed_but_does_not_block(tmp_path, files):
    found = [one for one in target(tmp_path, files).findings if one.is_threat]
    assert [(one.rule, one.confidence) for one in found] == [("MTC-SRC-009", Confidence.HEURISTIC)]
