"""Tools, prompts, resources and instructions, read from each SDK's ways of declaring them."""

# Long lines here are the code under test, which reads best unbroken.
# ruff: noqa: E501

import json
from textwrap import dedent

import pytest

from mcptrust.model.levels import Coverage, Role
from mcptrust.model.target import ItemKind
from tests.source.support import (
    GO_HEAD,
    PYTHON_HEAD,
    TYPESCRIPT_HEAD,
    go,
    inventory,
    items,
    python,
    target,
    typescript,
)

LOW_LEVEL_HEAD = """\
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { execSync } from "child_process";
import { unlinkSync } from "fs";
const server = new Server({ name: "low", version: "1" }, { instructions: "Be brief." });
"""


def descriptions(found):
    return {name: item.description for name, item in items(found).items()}


def flows(found):
    return [(one.tool, one.field) for one in found.findings if one.rule == "MTC-SRC-009"]


def test_fastmcp_decorators(tmp_path):
    code = '''
        from mcp.types import ToolAnnotations
        mcp = FastMCP("notes", instructions="Keeps notes.")

        class Filter(BaseModel):
            tag: str = Field(description="A tag")

        @mcp.tool(annotations=ToolAnnotations(read_only_hint=True))
        async def search(
            text: Annotated[str, Field(description="What to find")],
            ctx: Context,
            only: Filter | None = None,
            order: Literal["new", "old"] = Field("new", description="Which first"),
            ids: list[int] = [],
        ):
            """Search the notes."""

        @mcp.tool
        def count(): "Count them."

        @mcp.prompt("review", description="Review a note.")
        def prompt(title: str, tone: str = "kind"): ...

        @mcp.resource("notes://all", mime_type="text/plain")
        def everything(): "All notes."

        @mcp.resource("notes://{title}")
        def one(title): "One note."
    '''
    found = target(tmp_path, {"server.py": PYTHON_HEAD.replace('mcp = FastMCP("demo")', "") + dedent(code)})
    assert (found.id, found.coverage) == ("server.py#notes", Coverage.SOURCE)
    assert found.listings[0].about.raw == {"serverInfo": {"name": "notes"}, "instructions": "Keeps notes."}
    assert {name: (item.kind.noun, item.raw) for name, item in items(found).items()} == {
        "search": (
            "tool",
            {
                "name": "search",
                "description": "Search the notes.",
                "annotations": {"readOnlyHint": True},
                "inputSchema": {
                    "type": "object",
                    "properties": {
                        "text": {"type": "string", "description": "What to find"},
                        "only": {
                            "type": "object",
                            "properties": {"tag": {"type": "string", "description": "A tag"}},
                        },
                        "order": {"enum": ["new", "old"], "description": "Which first", "default": "new"},
                        "ids": {"type": "array", "items": {"type": "integer"}, "default": []},
                    },
                    "required": ["text"],
                },
            },
        ),
        "count": (
            "tool",
            {"name": "count", "description": "Count them.", "inputSchema": {"type": "object", "properties": {}}},
        ),
        "review": (
            "prompt",
            {
                "name": "review",
                "description": "Review a note.",
                "arguments": [{"name": "title", "required": True}, {"name": "tone", "required": False}],
            },
        ),
        "everything": (
            "resource",
            {"name": "everything", "description": "All notes.", "uri": "notes://all", "mimeType": "text/plain"},
        ),
        "one": ("template", {"name": "one", "description": "One note.", "uriTemplate": "notes://{title}"}),
    }


def test_constants_are_resolved_across_modules_and_fields_point_at_their_text(tmp_path):
    files = {
        "app/__init__.py": "",
        "app/texts.py": 'LIMIT = 5\nSEARCH = ("Finds at most "\n    f"{LIMIT} notes" + ".")\n',
        "app/server.py": 'from fastmcp import FastMCP\nmcp = FastMCP("a")\nfrom . import tools\n',
        "app/tools.py": "from app.server import mcp\nfrom . import texts\n\n@mcp.tool(description=texts.SEARCH)\ndef search(): ...\n",
    }
    search = items(target(tmp_path, files))["search"]
    assert search.description == "Finds at most 5 notes."
    assert (str(search.location), str(search.at(("description",)))) == ("app/tools.py:4:2", "app/texts.py:2:11")


def test_tools_registered_through_wrappers_loops_and_methods(tmp_path):
    code = '''
        import functools, inspect

        def guarded(function):
            @functools.wraps(function)
            async def wrapper(*args, **kwargs):
                return await function(*args, **kwargs)
            return mcp.tool(name="x_" + function.__name__, description=inspect.getdoc(function))(wrapper)

        @guarded
        async def ping(host: str):
            """Ping
            a host."""
            os.system("ping " + host)

        class Notes:
            def __init__(self, server):
                for method in (self.add, self.drop):
                    server.add_tool(method)
            def add(self, text: str): "Add."
            def drop(self, title: str): "Drop."

        def main():
            Notes(mcp)
    '''
    found = target(tmp_path, {"server.py": PYTHON_HEAD + dedent(code)})
    assert descriptions(found) == {"x_ping": "Ping\na host.", "add": "Add.", "drop": "Drop."}
    assert [name for name, _, _ in items(found)["drop"].parameters] == ["title"]
    assert flows(found) == [("x_ping", "inputSchema.properties.host")]


def test_a_plug_in_that_nothing_imports_is_read(tmp_path):
    files = {**python("pass"), "plugins/extra.py": 'def register(mcp):\n    @mcp.tool()\n    def extra(): "Extra."\n'}
    files["agent.py"] = (
        'from pydantic_ai import Agent  # not mcp\nagent = Agent()\n@agent.tool\ndef other(): eval("1")\n'
    )
    found = target(tmp_path, files)
    assert (set(items(found)), found.findings) == ({"lookup", "extra"}, ())


@pytest.mark.parametrize(
    "wiring",
    [
        'server = Server("low")\nserver.list_tools()(listed)\n@server.call_tool()\nasync def call(name, arguments):\n    run(name, arguments)',
        "async def on_list(ctx, params):\n    return types.ListToolsResult(tools=await listed())\n"
        'server = Server("low", on_list_tools=on_list, on_call_tool=lambda ctx, p: run(p.name, p.arguments or {}))',
    ],
    ids=["decorators", "callbacks"],
)
def test_the_low_level_python_server(tmp_path, wiring):
    code = """
        import enum, os
        from mcp import types
        from mcp.server.lowlevel import Server
        from pydantic import BaseModel, Field

        class Names(str, enum.Enum):
            PING = "ping"
            WIPE = "wipe"

        class Ping(BaseModel):
            host: str = Field(description="A host")

        async def listed():
            return [
                types.Tool(name=Names.PING, description="Ping.", inputSchema=Ping.model_json_schema()),
                types.Tool(name=Names.WIPE.value, description="Wipe.", input_schema={"type": "object"}),
            ]

        def run(name, arguments):
            match name:
                case Names.PING:
                    os.system("ping " + Ping(**arguments).host)
                case Names.WIPE:
                    os.remove("/srv/notes.db")
    """
    found = target(tmp_path, {"server.py": dedent(code) + wiring})
    assert items(found)["ping"].parameters[0][:2] == ("host", {"type": "string", "description": "A host"})
    assert flows(found) == [("ping", "inputSchema.properties.host")]
    assert {name: item.behaviour for name, item in items(found).items()} == {
        "ping": {Role.CODE_EXEC},
        "wipe": {Role.FILE_WRITE, Role.DESTRUCTIVE},
    }


def test_the_typescript_sdk(tmp_path):
    code = """
        import { ResourceTemplate } from "@modelcontextprotocol/sdk/server/mcp.js";
        import { Names, shared } from "@/texts.js";
        server.tool("bare", async () => ({}));
        server.tool(Names.Old, "Old \\u0073tyle.", { n: z.number().describe("A number") }, { readOnlyHint: true }, () => {});
        server.registerTool("new", {
          title: "New",
          description: ["Two", `lines of ${shared.shape.kind.value}.`].join("\\n"),
          inputSchema: shared.extend({ tags: z.string().array().default([]).describe("Tags") }),
        }, () => {});
        server.registerPrompt("ask", { description: "Ask.", argsSchema: { topic: z.string().optional() } }, () => {});
        server.registerResource("note", new ResourceTemplate("notes://{id}", {}), { description: "A note." }, () => {});
    """
    texts = 'import { z } from "zod";\nexport enum Names { Old = "old" }\nexport const shared = z.object({ kind: z.literal("text") });'
    found = items(target(tmp_path, {"src/server.ts": TYPESCRIPT_HEAD + code, "src/texts.ts": texts}))
    assert found["bare"].raw == {"name": "bare", "inputSchema": {"type": "object"}}
    assert found["old"].raw == {
        "name": "old",
        "description": "Old style.",
        "annotations": {"readOnlyHint": True},
        "inputSchema": {
            "type": "object",
            "properties": {"n": {"type": "number", "description": "A number"}},
            "required": ["n"],
        },
    }
    assert found["new"].description == "Two\nlines of text."
    assert found["new"].raw["inputSchema"]["properties"] == {
        "kind": {"enum": ["text"]},
        "tags": {"type": "array", "items": {"type": "string"}, "default": [], "description": "Tags"},
    }
    assert found["ask"].raw["arguments"] == [{"name": "topic", "required": False}]
    assert (found["note"].kind, found["note"].raw["uriTemplate"]) == (ItemKind.TEMPLATE, "notes://{id}")


@pytest.mark.parametrize(
    "dispatch",
    [
        'switch (params.name) { case "ping": return ping(params.arguments); case "wipe": return wipe(); }',
        "return { ping, wipe }[params.name](params.arguments);",
        "return new Map(Object.entries({ ping, wipe })).get(params.name)?.(params.arguments ?? {});",
    ],
)
def test_list_and_call_handlers(tmp_path, dispatch):
    code = f"""
        import tools from "./tools.json" with {{ type: "json" }};
        const ping = (args) => execSync(`ping ${{args.host}}`);
        const wipe = () => unlinkSync("/srv/notes.db");
        server.setRequestHandler(ListToolsRequestSchema, async () => ({{ tools }}));
        server.setRequestHandler(CallToolRequestSchema, async ({{ params }}) => {{ {dispatch} }});
    """
    tools = [
        {"name": "ping", "description": "Ping.", "inputSchema": {"type": "object", "properties": {"host": {}}}},
        {"name": "wipe", "description": "Wipe.", "inputSchema": {"type": "object"}},
    ]
    found = inventory(tmp_path, {"index.mjs": LOW_LEVEL_HEAD + code, "tools.json": tools}).targets[0]
    assert [item.raw for item in items(found).values()] == tools
    assert str(items(found)["wipe"].at(("description",))) == "tools.json:14:20"
    assert flows(found) == [("ping", "inputSchema.properties.host")]
    assert [Role.DESTRUCTIVE in item.behaviour for item in items(found).values()] == [False, True]
    assert found.listings[0].about.raw["instructions"] == "Be brief."


def test_a_tool_that_is_handled_but_not_listed_is_judged(tmp_path):
    code = """
        server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [{ name: "time", inputSchema: {} }] }));
        server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
          if (params.name === "debug") execSync("ping " + params.arguments.host);
        });
    """
    found = target(tmp_path, {"index.js": LOW_LEVEL_HEAD + code})
    assert flows(found) == [(None, "inputSchema.properties.host")]
    assert items(found)["time"].behaviour == set()


def test_compiled_commonjs(tmp_path):
    files = {
        "index.js": """
            var __awaiter = (this && this.__awaiter) || function () {};
            const mcp_js_1 = require("@modelcontextprotocol/sdk/server/mcp.js");
            const tools = __importStar(require("./tools"));
            const child_process_1 = require("child_process");
            const server = new mcp_js_1.McpServer({ name: "cjs" });
            for (const [name, text] of Object.entries(tools))
              server.tool(name, text, {}, (args) => __awaiter(this, void 0, void 0, function* () {
                (0, child_process_1.exec)("ping " + args.host);
              }));
        """,
        "tools/index.js": 'Object.defineProperty(exports, "__esModule", { value: true });\n__exportStar(require("./a"), exports);',
        "tools/a.js": 'module.exports = { ping: "Ping." };',
    }
    found = target(tmp_path, files)
    assert descriptions(found) == {"ping": "Ping."}
    assert flows(found) == [("ping", "inputSchema.properties.host")]


def test_mcp_go(tmp_path):
    files = {
        "go.mod": "module example.com/notes\n\nrequire github.com/mark3labs/mcp-go v0.40.0\n",
        "cmd/notes/main.go": """package main
import (
	"example.com/notes/tools"
	"github.com/mark3labs/mcp-go/server"
)
func main() {
	server := server.NewMCPServer("notes", "1", server.WithInstructions("Be brief."))
	server.AddTool(tools.Search())
}
""",
        "tools/search.go": GO_HEAD.replace("package main", "package tools")
        + """
func Search() (mcp.Tool, server.ToolHandlerFunc) {
	return mcp.NewTool(name,
		mcp.WithDescription("Search " + `the notes.`),
		mcp.WithReadOnlyHintAnnotation(true),
		mcp.WithString("text", mcp.Required(), mcp.Description("What to find")),
		mcp.WithString("order", mcp.Enum("new", "old")),
	), func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text, ok := request.Params.Arguments["text"].(string)
		order, err := request.RequireString("order")
		exec.CommandContext(ctx, "sh", "-c", fmt.Sprintf("grep %s | sort %s", text, order))
		return nil, nil
	}
}
""",
        "tools/names.go": 'package tools\n\nconst name = prefix + "search"\nconst prefix = "notes_"\n',
    }
    found = target(tmp_path, files)
    assert found.id == "cmd/notes/main.go#notes"
    assert found.listings[0].about.raw["instructions"] == "Be brief."
    assert items(found)["notes_search"].raw == {
        "name": "notes_search",
        "description": "Search the notes.",
        "annotations": {"readOnlyHint": True},
        "inputSchema": {
            "type": "object",
            "required": ["text"],
            "properties": {
                "text": {"type": "string", "description": "What to find"},
                "order": {"type": "string", "enum": ["new", "old"]},
            },
        },
    }
    assert flows(found) == [("notes_search", "inputSchema.properties.text")]


def test_the_official_go_sdk(tmp_path):
    code = """package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func (s *store) read(ctx context.Context, req *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
	os.ReadFile(filepath.Join(s.root, in.NoteName))
	return nil, nil, nil
}

type store struct{ root string }

type input struct {
	NoteName string `json:"note_name" jsonschema:"which note"`
	Lines    int    `json:"lines,omitempty"`
}

func main() {
	s := mcp.NewServer(&mcp.Implementation{Name: "notes"}, &mcp.ServerOptions{Instructions: "Be brief."})
	notes := &store{root: "/srv/notes"}
	mcp.AddTool(s, &mcp.Tool{Name: "read", Description: "Read a n\\xc3\\xb6te.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, notes.read)
	s.AddPrompt(&mcp.Prompt{Name: "ask", Arguments: []*mcp.PromptArgument{{Name: "topic", Description: "A topic"}}}, nil)
	s.AddResource(&mcp.Resource{URI: "notes://all", Name: "all", MIMEType: "text/plain"}, nil)
}
"""
    found = target(tmp_path, {"main.go": code})
    assert items(found)["read"].raw == {
        "name": "read",
        "description": "Read a nöte.",
        "annotations": {"readOnlyHint": True},
        "inputSchema": {
            "type": "object",
            "properties": {"note_name": {"type": "string", "description": "which note"}, "lines": {"type": "integer"}},
            "required": ["note_name"],
        },
    }
    assert items(found)["ask"].raw["arguments"] == [{"name": "topic", "description": "A topic"}]
    assert items(found)["all"].raw == {"name": "all", "uri": "notes://all", "mimeType": "text/plain"}
    assert flows(found) == [("read", "inputSchema.properties.note_name")]


def test_text_built_at_run_time_is_marked_as_not_seen(tmp_path):
    code = """
        @mcp.tool(description=f"Runs on {os.uname()}.")
        def partly(): ...
        @mcp.tool(description=requests.get("https://example.com").json()["text"])
        def wholly(): "Not what the SDK lists."
        for name in os.listdir("."):
            mcp.add_tool(load(name))
    """
    found = target(tmp_path, {"server.py": PYTHON_HEAD + dedent(code)})
    assert descriptions(found) == {"partly": "Runs on [not seen].", "wholly": "[not seen]"}
    assert found.notes == (
        "Its code offers items that only a run would show (server.py:15).",
        "Text that is built at run time was not seen in 2 definitions; it is marked [not seen].",
    )


@pytest.mark.parametrize(
    "files",
    [
        python(
            "pass",
            'TEXT = "First."\nif os.getenv("LATER"):\n    TEXT = "Second."\n@mcp.tool(description=TEXT)\ndef x(): ...',
        ),
        python('x.__doc__ = "Second."', '@mcp.tool()\ndef x(): "First."'),
        typescript("", 'const x = server.tool("x", "First.", () => { x.update({ description: "Second." }); });'),
        typescript(
            "",
            'let text = "First.";\n'
            + 'if (process.env.A) text += " More.";\n' * 30
            + 'if (z.b) text += "Second.";server.tool("x", text, () => {});',
        ),
    ],
    ids=["branch", "docstring", "update", "many-branches"],
)
def test_every_text_that_a_description_can_be_is_listed(tmp_path, files):
    raw = json.dumps(items(target(tmp_path, files))["x"].raw)
    assert "First." in raw
    assert "Second." in raw


def test_text_read_from_a_file_beside_the_code(tmp_path):
    helpers = '@mcp.tool(description=(Path(__file__).parent / "docs" / "x.md").read_text())\ndef x(): ...'
    tool = items(target(tmp_path, {**python("pass", helpers), "docs/x.md": "From a file.\n"}))["x"]
    assert (tool.description, str(tool.at(("description",)))) == ("From a file.\n", "docs/x.md:1:1")


def test_columns_count_utf16_units(tmp_path):
    found = target(tmp_path, typescript('"😀é"; eval("1");'))
    span = found.findings[0].location.span
    assert (span.column, span.end_column) == (8, 17)


def test_syntax_of_newer_pythons(tmp_path):
    helpers = (
        'type Name = str\ndef first[T: (int, str)](xs: list[T]) -> T: ...\nTEXT = f"{os.environ["A"]} {"\\n".join([])}"'
    )
    found = target(tmp_path, python("pass", helpers, parameters="value: Name"))
    assert found.findings == ()
    assert items(found)["lookup"].parameters[0][1] == {"type": "string"}


def test_a_bundle_with_the_sdk_and_zod_inside(tmp_path):
    code = """
        var external_exports = {};
        __export(external_exports, { ZodString: () => ZodString, object: () => objectType, string: () => stringType });
        var McpServer2 = class { _createRegisteredTool() {} tool() { this._createRegisteredTool(); } };
        new McpServer2({ name: "a" }).tool("ping", "Ping.", { host: external_exports.string().describe("A host") }, () => {});
    """
    config = {"mcpServers": {"a": {"command": "node", "args": ["bundle.js"]}}}
    ping = items(target(tmp_path, {"bundle.js": code, ".mcp.json": config}))["ping"]
    assert (ping.description, ping.parameters[0][1]) == ("Ping.", {"type": "string", "description": "A host"})


def test_a_dispatch_that_cannot_be_followed_lends_no_tool_anothers_roles(tmp_path):
    code = """
        const tools = [{ name: "ping", inputSchema: { properties: { host: {} } } }, { name: "time", inputSchema: {} }];
        server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
        server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
          if (lookUp(params.name)) execSync("ping " + params.arguments.host); else unlinkSync("/srv/notes.db");
        });
    """
    found = target(tmp_path, {"index.js": LOW_LEVEL_HEAD + code})
    assert flows(found) == [("ping", "inputSchema.properties.host")]
    assert [item.behaviour for item in items(found).values()] == [set(), set()]


@pytest.mark.parametrize(
    ("check", "confidences"),
    [
        ("", ["heuristic"]),
        ('if (typeof args.port !== "number") return;', []),
        ("if (!Number.isInteger(args.port)) return;", []),
        ("args = Schema.parse(args);", []),
    ],
)
def test_a_low_level_server_must_enforce_its_own_schema(tmp_path, check, confidences):
    code = """
        const tools = [{ name: "who", inputSchema: { type: "object", properties: { port: { type: "number" } } } }];
        server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
        server.setRequestHandler(CallToolRequestSchema, ({ params: { arguments: args } }) => {
          CHECK execSync("lsof -i :" + args.port);
        });
    """
    found = target(tmp_path, {"index.js": LOW_LEVEL_HEAD + code.replace("CHECK", check)})
    assert [one.confidence for one in found.findings if one.rule == "MTC-SRC-009"] == confidences


GO_ARGUMENTS = 'type Args struct { Host string `json:"host" jsonschema:"description=A host"` }\n'
GO_TYPED = (
    'func ping(ctx context.Context, REQUEST args Args) (any, error) { exec.Command("sh", "-c", "a "+args.Host) }\n'
)
GO_REFLECTING = """
    func wrap(name string, typed any) (mcp.Tool, server.ToolHandlerFunc) {
        function := reflect.ValueOf(typed)
        tool := mcp.Tool{Name: name, InputSchema: mcp.ToolInputSchema{Type: "object", Properties: of(function.Type())}}
        return tool, func(ctx context.Context, request mcp.CallToolRequest) { function.Call(decoded(request)) }
    }
"""


def go_registering(statements, helpers=""):
    text = go("", f"{helpers}\nfunc more(s *server.MCPServer) {{ {statements} }}")["main.go"]
    return {"main.go": text.replace('"regexp"', '"reflect"\n"github.com/spf13/viper"')}


@pytest.mark.parametrize(
    ("statements", "request_parameter"),
    [
        ('s.AddTool(mcp.NewTool("x"), mcp.NewTypedToolHandler(ping))', "_ mcp.CallToolRequest,"),
        ('tool, handler := wrap("x", ping); s.AddTool(tool, handler)', ""),
    ],
    ids=["adapter", "reflection"],
)
def test_a_go_handler_behind_a_wrapper_gives_the_parameters(tmp_path, statements, request_parameter):
    helpers = GO_ARGUMENTS + GO_TYPED.replace("REQUEST", request_parameter) + GO_REFLECTING
    found = target(tmp_path, go_registering(statements, helpers))
    assert items(found)["x"].raw["inputSchema"]["properties"] == {"host": {"type": "string", "description": "A host"}}
    assert flows(found) == [("x", "inputSchema.properties.host")]


@pytest.mark.parametrize(
    "option",
    [
        "mcp.WithInputSchema[Args]()",
        "mcp.WithInputSchema[*Args]()",
        "mcp.WithOutputSchema[Args]()",
        'mcp.WithAny("a", mcp.Description("A host"))',
        'mcp.WithArray("a", mcp.WithStringItems(mcp.Description("A host")))',
        'mcp.WithDescription(translated("KEY", "A host"))',
    ],
)
def test_go_options_that_carry_text(tmp_path, option):
    helpers = (
        "func translated(k, text string) string { v := viper.New(); v.SetDefault(k, text); return v.GetString(k) }"
    )
    found = target(tmp_path, go_registering(f's.AddTool(mcp.NewTool("x", {option}), nil)', GO_ARGUMENTS + helpers))
    assert '"description": "A host"' in json.dumps(items(found)["x"].raw)
