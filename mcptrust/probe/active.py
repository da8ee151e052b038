"""Running the active checks: choosing the calls, making them, and summing each check up."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from mcptrust.client.client import Client
from mcptrust.client.http import parameter_headers
from mcptrust.client.messages import RpcError
from mcptrust.client.scrub import Scrubber
from mcptrust.model.errors import McptrustError
from mcptrust.model.finding import Rule
from mcptrust.model.location import Json, strings
from mcptrust.model.target import Item, Outcome
from mcptrust.net.errors import ServerError
from mcptrust.probe import canaries
from mcptrust.probe.canaries import Answer, Decoy, Trial
from mcptrust.probe.exchange import REQUEST_SECONDS
from mcptrust.probe.parameters import text_parameters, why_unsafe
from mcptrust.probe.results import Result, inapplicable, passed, unknown
from mcptrust.text.escape import plural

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
    needs_decoy: Collection[Rule]
    """The checks that some parameter calls for, but whose canary would be on another machine than the server."""

    def describe(self) -> Iterator[str]:
        """Every call that may be made, and every tool that is left alone."""
        for trial in self.trials:
            for value in trial.values:
                yield f"{trial.rule.id} {_call_text(trial.parameter.tool.name, trial.parameter.arguments(value))}"
        for name, reason in self.skipped:
            yield f"skipped {name}: {reason} (--tool includes it)"


def schedule(tools: Sequence[Item], named: Collection[str], decoy: Decoy | None) -> Schedule:
    """`named` are the tools to call even if they look destructive."""
    names = [tool.name for tool in tools]
    for name in named:
        if name not in names:
            nearest = "".join(f"; did you mean {match}?" for match in get_close_matches(name, names, 1))
            raise McptrustError(f"--tool {name}: the server lists no such tool{nearest}")
    usable = [tool for tool in tools if tool.name and any(text_parameters(tool))]
    # By name, since a server can list one name twice with different descriptions.
    skipped = {
        tool.name: reason for tool in tools if tool.name not in named and tool.name and (reason := why_unsafe(tool))
    }
    parameters = [parameter for tool in usable if tool.name not in skipped for parameter in text_parameters(tool)]
    trials = [trial for parameter in parameters for trial in canaries.trials(parameter, decoy)]
    left_out = sorted({tool.name: skipped[tool.name] for tool in usable if tool.name in skipped}.items())
    needs_decoy = {rule for parameter in parameters if not decoy for rule in canaries.checks_needing_decoy(parameter)}
    # The timing check is the slow one, so it goes last, and a deadline cuts off the least.
    return Schedule(sorted(trials, key=lambda trial: trial.rule == canaries.COMMAND), left_out, needs_decoy)


def run(plan: Schedule, client: Client, scrubber: Scrubber, deadline: float) -> Iterator[Result]:
    """A result for each parameter that fails a check, or one for the check as a whole."""
    by_parameter: dict[tuple[Rule, str, str], Result] = {}
    for trial in plan.trials:
        key = (trial.rule, trial.parameter.tool.name, trial.parameter.name)
        if key not in by_parameter or by_parameter[key].outcome is Outcome.PASS:
            by_parameter[key] = _attempt(trial, client, scrubber, deadline)
    for rule in canaries.RULES:
        results = [result for result in by_parameter.values() if result.rule == rule]
        unfinished = [result for result in results if result.outcome is Outcome.INDETERMINATE]
        if failures := [result for result in results if result.outcome is Outcome.FAIL]:
            yield from failures
        elif unfinished:
            yield unfinished[0]
        elif rule in plan.needs_decoy:
            yield unknown(rule, "It needs a file or a listener beside the server. Run it there, or on its command.")
        elif results:
            yield passed(rule, f"{_PASSES[rule]} ({plural(len(results), 'parameter')} tried).", *results[0].evidence)
        else:
            yield inapplicable(rule, "No tool that may be called has a parameter for it.")


def _attempt(trial: Trial, client: Client, scrubber: Scrubber, deadline: float) -> Result:
    answers: list[Answer] = []
    tool, name = trial.parameter.tool, trial.parameter.name

    def call(value: str) -> Answer:
        answers.append(_call(client, tool, trial.parameter.arguments(value), scrubber, deadline))
        return answers[-1]

    try:
        shown = trial.judge(call, trial.values)
    except ServerError as error:
        return unknown(trial.rule, f"While {tool.name} was tried, the server {scrubber.explain(error)}.", *answers)
    if shown is None:
        return passed(trial.rule, "", *answers)
    summary = f"The parameter {name} of {tool.name} {shown}."
    field = f"inputSchema.properties.{name}"
    return Result(trial.rule, Outcome.FAIL, summary, answers, trial.severity, tool.name, field)


def _call(client: Client, tool: Item, arguments: dict[str, Json], scrubber: Scrubber, deadline: float) -> Answer:
    started = time.monotonic()
    if started >= deadline:
        raise ServerError("was not called, because time ran out")
    headers = parameter_headers(tool.raw.get("inputSchema"), arguments)
    params = {"name": tool.name, "arguments": arguments}
    try:
        result = client.request("tools/call", params, min(deadline, started + REQUEST_SECONDS), headers)
        is_error = bool(result.get("isError"))
    except RpcError as error:
        result, is_error = error.error, True
    seconds = time.monotonic() - started
    text = "\n".join(text for _, text, _ in strings(result))
    # A tool's result can hold the owner's data, which a report must not.
    response = f"{'an error' if is_error else 'a result'} after {seconds:.1f} s"
    return Answer(scrubber.quote(_call_text(tool.name, arguments)), response, text, is_error, seconds)


def _call_text(name: str, arguments: Json) -> str:
    return f"tools/call {name} {json.dumps(arguments, ensure_ascii=False)}"
