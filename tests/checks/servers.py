"""Small servers for the tests of roles, capabilities, flows and collisions."""

from mcptrust.checks.settings import Settings
from mcptrust.checks.stages import analyse_context, analyse_target
from mcptrust.inputs.listing import build_listing
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Location
from mcptrust.model.target import Target
from tests.support import tool

FETCH = tool("fetch", "Fetch a web page.", url="The address")
SEARCH = tool("search_news", "Search recent news articles.", query="Keywords")
READ = tool("read_file", "Read a file.", path="Where it is")
SEND = tool("send_email", "Send an email.", to="The recipient")
SHELL = tool("run_command", "Run a shell command.", command="What to run")
ADD = tool("add", "Add two numbers.", a="One", b="The other")


def server(*tools, name="demo", config=".mcp.json", kind=Coverage.MANIFEST, about=None, **fields):
    listing = build_listing(kind, {"tools": list(tools), **(about or {})}, Location("tools.json"))
    place = Location(config, ("mcpServers", name))
    return Target(f"{config}#{name}", name, place, context=config, **{"listings": (listing,), **fields})


def analyse(target):
    return analyse_target(target, Settings())


def together(*targets, **settings):
    return analyse_context(targets[0].context, [(one, analyse(one)) for one in targets], Settings(**settings))


def found(analysis, rule):
    return [finding for finding in analysis.findings if finding.rule.startswith(rule)]
