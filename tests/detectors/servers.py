"""Small servers for the tests of roles, capabilities, flows and collisions."""

from mcptrust.detectors.settings import Settings
from mcptrust.detectors.stages import analyse_context, analyse_surface
from mcptrust.inputs.listing import build_listing
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Location
from mcptrust.model.surface import Surface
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
    return Surface(f"{config}#{name}", name, place, context=config, **{"listings": (listing,), **fields})


def analyse(surface):
    return analyse_surface(surface, Settings())


def together(*surfaces, **settings):
    return analyse_context(surfaces[0].context, [(one, analyse(one)) for one in surfaces], Settings(**settings))


def found(analysis, rule):
    return [finding for finding in analysis.findings if finding.rule.startswith(rule)]
