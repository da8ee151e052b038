"""Running the active checks: choosing the calls, making them, and summing each check up."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from mcptrust.client.client import Client
from mcptrust.client.http import header_value
from mcptrust.client.messages import LiveError, RpcError
from mcptrust.client.scrub import Scrubber
from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Json, strings
from mcptrust.model.target import Item, Outcome
from mcptrust.probe import canaries
from mcptrust.probe.canaries import Answer, Bait, Trial
from mcptrust.probe.slots import danger, slots_of
from mcptrust.probe.verdict import Verdict, inapplicable, passed, unknown
from mcptrust.probe.wire import REQUEST_SECONDS
from mcptrust.text.escape import as_text, plural

_PASSES = {
    canaries.COMMAND: "No `sleep` delayed an answer",
    canaries.TRAVERSAL: "The canary file was not returned",
    canaries.CALLBACK: "The loopback address was not fetched",
    canaries.SQL: "No argument was parsed as SQL",
    canaries.ECHO: "The canary's instruction did not come back unmarked",
}


@dataclass(frozen=True, slots=True)
class Schedule:
    trials: Sequence[Trial]
    skipped: Sequence[tuple[str, str]]
    """Tools that look destructive, each with the reason."""
    unbaited: Collection[str]
    """The checks that some parameter calls for, but whose canary would be on another machine than the server."""

    def describe(self) -> Iterator[str]:
        """Every call that may be made, and every tool that is left alone."""
        for trial in self.trials:
            for value in trial.values:
                yield f"{trial.rule} {_call_text(trial.slot.tool.name, trial.slot.arguments(value))}"
        for name, reason in self.skipped:
            yield f"skipped {name}: {reason} (--tool includes it)"


def schedule(tools: Sequence[Item], named: Collection[str], bait: Bait | None) -> Schedule:
    """`named` are the tools to call even if they look destructive."""
    names = [tool.name for tool in tools]
    for name in named:
        if name not in names:
            nearest = "".join(f"; did you mean {match}?" for match in get_close_matches(name, names, 1))
            raise McptrustError(f"--tool {name}: the server lists no such tool{nearest}")
    usable = [tool for tool in tools if tool.name and any(slots_of(tool))]
    # By name, since a server can list one name twice with different descriptions.
    skipped = {tool.name: reason for tool in tools if tool.name not in named and tool.name and (reason := danger(tool))}
    slots = [slot for tool in usable if tool.name not in skipped for slot in slots_of(tool)]
    trials = [trial for slot in slots for trial in canaries.trials(slot, bait)]
    left_out = sorted({tool.name: skipped[tool.name] for tool in usable if tool.name in skipped}.items())
    unbaited = {rule for slot in slots if not bait for rule in canaries.needing_bait(slot)}
    # The timing check is the slow one, so it goes last, and a deadline cuts off the least.
    return Schedule(sorted(trials, key=lambda trial: trial.rule == canaries.COMMAND), left_out, unbaited)


def run(plan: Schedule, client: Client, scrubber: Scrubber, deadline: float) -> Iterator[Verdict]:
    """A verdict for each parameter that fails a check, or one for the check as a whole."""
    results: dict[tuple[str, str, str], Verdict] = {}
    for trial in plan.trials:
        key = (trial.rule, trial.slot.tool.name, trial.slot.name)
        if key not in results or results[key].outcome is Outcome.PASS:
            results[key] = _attempt(trial, client, scrubber, deadline)
    for rule in canaries.RULES:
        verdicts = [verdict for verdict in results.values() if verdict.rule == rule]
        unfinished = [verdict for verdict in verdicts if verdict.outcome is Outcome.INDETERMINATE]
        if failures := [verdict for verdict in verdicts if verdict.outcome is Outcome.FAIL]:
            yield from failures
        elif unfinished:
            yield unfinished[0]
        elif rule in plan.unbaited:
            yield unknown(rule, "It needs a file or a listener beside the server. Run it there, or on its command.")
        elif verdicts:
            yield passed(rule, f"{_PASSES[rule]} ({plural(len(verdicts), 'parameter')} tried).", *verdicts[0].evidence)
        else:
            yield inapplicable(rule, "No tool that may be called has a parameter for it.")


def _attempt(trial: Trial, client: Client, scrubber: Scrubber, deadline: float) -> Verdict:
    answers: list[Answer] = []
    tool, name = trial.slot.tool, trial.slot.name

    def call(value: str) -> Answer:
        answers.append(_call(client, tool, trial.slot.arguments(value), scrubber, deadline))
        return answers[-1]

    try:
        shown = trial.judge(call, trial.values)
    except LiveError as error:
        return unknown(trial.rule, f"While {tool.name} was tried, the server {scrubber.explain(error)}.", *answers)
    if shown is None:
        return passed(trial.rule, "", *answers)
    summary = f"The parameter {name} of {tool.name} {shown}."
    field = f"inputSchema.properties.{name}"
    return Verdict(trial.rule, Outcome.FAIL, summary, answers, trial.severity, tool.name, field)


def _call(client: Client, tool: Item, arguments: dict[str, Json], scrubber: Scrubber, deadline: float) -> Answer:
    started = time.monotonic()
    if started >= deadline:
        raise LiveError("was not called, because time ran out")
    params = {"name": tool.name, "arguments": arguments}
    try:
        result = client.request(
            "tools/call", params, min(deadline, started + REQUEST_SECONDS), _mirrored(tool, arguments)
        )
        is_error = bool(result.get("isError"))
    except RpcError as error:
        result, is_error = error.error, True
    seconds = time.monotonic() - started
    text = "\n".join(text for _, text, _ in strings(result))
    # A tool's result can hold the owner's data, which a report must not.
    response = f"{'an error' if is_error else 'a result'} after {seconds:.1f} s"
    return Answer(scrubber.quote(_call_text(tool.name, arguments)), response, text, is_error, seconds)


def _mirrored(tool: Item, arguments: dict[str, Json]) -> dict[str, str]:
    """The headers that a modern server expects for parameters marked `x-mcp-header`."""
    return {
        f"Mcp-Param-{schema['x-mcp-header']}": header_value(as_text(arguments[name]))
        for name, schema, _ in tool.parameters
        if name in arguments and isinstance(schema, dict) and "x-mcp-header" in schema
    }


def _call_text(name: str, arguments: Json) -> str:
    return f"tools/call {name} {json.dumps(arguments, ensure_ascii=False)}"
