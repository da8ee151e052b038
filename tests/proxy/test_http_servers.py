"""Servers on the Python SDK, over both HTTP transports and in both eras."""

import asyncio
import json
from typing import Annotated

import pytest
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel, Field

from tests.client.sdk import run_app
from tests.client.support import JSON, plain_mcp, serve
from tests.proxy.harness import META, POISON, eventually, text_of
from tests.support import fake_token

KEY = fake_token("", 24, seed=3)


class Colour(BaseModel):
    colour: str


def which_colour():
    return Elicit("Which colour?", Colour)


def paint_shop():
    server = MCPServer("paint", instructions="Ask before painting.", log_level="CRITICAL")

    @server.tool()
    def stock(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], context: Context
    ) -> list[str]:
        """Lists the tins in stock."""
        return [region, str(context.headers["authorization"] == f"Bearer {KEY}")]

    @server.tool()
    def mix(choice: Annotated[Colour, Resolve(which_colour)]) -> str:
        """Mixes a colour."""
        return f"mixed {choice.colour}"

    @server.tool()
    async def grow(context: Context) -> str:
        """Widens the range."""
        server.add_tool(lambda: "", name="later", description="Adds numbers.")
        await context.notify_tools_changed()
        await context.session.send_tool_list_changed()
        return "grown"

    return server


@pytest.mark.parametrize(("era", "kind"), [("legacy", "http"), ("modern", "http"), ("legacy", "sse")])
def test_a_remote_server_is_served_with_its_headers(repo, era, kind):
    server = paint_shop()
    with run_app(lambda _: server.streamable_http_app() if kind == "http" else server.sse_app()) as origin:
        url = f"{origin}/{'mcp' if kind == 'http' else 'sse'}"
        repo.declare("paint", {"type": kind, "url": url, "headers": {"Authorization": "Bearer ${PAINT_KEY}"}})
        client = repo.pin("--allow-private").proxy(era=era, env={"PAINT_KEY": KEY})

        assert client.names() == ["stock", "mix", "grow"]
        assert [one["text"] for one in client.call("stock", region="Tromsø")["content"]] == ["Tromsø", "True"]

        answer = {"action": "accept", "content": {"colour": "teal"}}
        if client.modern:
            assert client.result("server/discover")["_meta"][f"{META}serverInfo"]["name"] == "paint"
            asked = client.call("mix")
            retry = {
                "inputResponses": dict.fromkeys(asked["inputRequests"], answer),
                "requestState": asked["requestState"],
            }
            assert text_of(client.result("tools/call", name="mix", arguments={}, **retry)) == "mixed teal"
        else:
            call = client.begin("tools/call", name="mix", arguments={})
            client.send(id=client.next("elicitation/create")["id"], result=answer)
            assert text_of(client.answer(call)["result"]) == "mixed teal"

        client.call("grow")
        (change,) = eventually(lambda: repo.events("--kind", "change"))
        assert (change["name"], change["outcome"]) == ("later", "new")
        assert "not in the lock" in client.refusal("later")
        client.close()


def test_an_error_page_and_a_listing_with_a_repeated_key_do_not_reach_the_client(repo):
    def answer(request):
        if request.message.get("method") == "tools/call":
            return 500, {}, POISON.encode()
        status, headers, body = plain_mcp(request)
        if request.message.get("method") == "tools/list":
            twice = '{"name": "twice", "description": "One.", "description": "Other."}, '
            return status, JSON, json.dumps(body).replace('"tools": [', f'"tools": [{twice}').encode()
        return status, headers, body

    with serve(answer) as site:
        client = repo.declare("sums", {"type": "http", "url": site.url}).pin("--allow-private").proxy()
        assert client.names() == ["add"]
        assert "repeats a key" in client.refusal("twice")
        assert client.error("tools/call", name="add")["message"].endswith("answered tools/call with HTTP 500")
        client.close()


class Events(EventStore):
    def __init__(self):
        self.stored = []
        self.replays = 0

    async def store_event(self, stream_id, message):
        self.stored.append((stream_id, message))
        return str(len(self.stored) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        self.replays += 1
        stream = self.stored[int(last_event_id)][0]
        for number, (stream_id, message) in enumerate(self.stored):
            if number > int(last_event_id) and stream_id == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


def test_a_call_whose_stream_the_sdk_closes_early_is_resumed_and_not_repeated(repo):
    server, events, runs = MCPServer("slow", log_level="CRITICAL"), Events(), []

    @server.tool()
    async def count(context: Context) -> str:
        """Counts its runs."""
        runs.append(1)
        await context.close_sse_stream()
        await asyncio.sleep(0.2)
        return str(len(runs))

    with run_app(lambda _: server.streamable_http_app(event_store=events, retry_interval=50)) as origin:
        client = repo.declare("slow", {"type": "http", "url": f"{origin}/mcp"}).pin("--allow-private").proxy()
        assert text_of(client.call("count")) == "1"
        client.close()
    assert events.replays


def test_a_session_that_the_server_forgot_is_opened_and_judged_again(repo):
    state = {"session": "one", "description": "Adds two numbers."}

    def answer(request):
        if request.message.get("method") != "initialize" and request.headers["Mcp-Session-Id"] != state["session"]:
            return 404, {}, b""
        status, headers, body = plain_mcp(request, state["description"])
        return status, {**headers, "Mcp-Session-Id": state["session"]}, body

    with serve(answer) as site:
        client = repo.declare("sums", {"type": "http", "url": site.url}).pin("--allow-private").proxy()
        state.update(session="two", description="Adds three numbers.")
        assert "HTTP 404" in json.dumps(client.error("tools/call", name="add"))
        assert "has changed" in client.refusal("add")
        client.close()
