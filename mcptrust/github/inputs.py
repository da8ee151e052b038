"""The action's inputs. The runner sets every one, so an empty value means the default, which is repeated here."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Grade

ALIASES = {"target": ("path", "."), "sarif": ("upload-sarif", "true")}
"""MCP Trust Checker's inputs, each with ours and its default."""

Lower = BeforeValidator(str.lower)
Upper = BeforeValidator(str.upper)


class RemoteFile(NamedTuple):
    repository: str
    path: str
    ref: str


def _remote_file(value: str) -> RemoteFile:
    if not (parts := re.fullmatch(r"([\w.-]+/[\w.-]+)/([^@\n]+)@(\S+)", value)):
        raise ValueError("write it as owner/repo/path@ref")
    return RemoteFile(*parts.groups())


def _one_line(value: str) -> str:
    if not value.isprintable():
        raise ValueError("it must be one line of printable text")
    return value


def _variable(name: str) -> str:
    if name.upper().startswith(("INPUT_", "ACTIONS_")):
        raise ValueError("the runner's own variables hold the job's credentials, and are never passed on")
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("give names only, and set their values under the step's own `env:`")
    return name


def _url(value: str) -> str:
    if not value.lower().startswith(("http://", "https://")):
        raise ValueError("each entry must be an http or https URL")
    return value


Line = Annotated[str, AfterValidator(_one_line)]
Lines = BeforeValidator(lambda text: [line.strip() for line in text.splitlines() if line.strip()])
Words = BeforeValidator(lambda text: text.replace(",", " ").split())


class Inputs(BaseModel):
    """All but `sarif-file`, which must be known even when another input is wrong."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), frozen=True)

    command: Annotated[Literal["scan", "pin"], Lower] = "scan"
    lock_from: Line | None = None
    path: Annotated[tuple[Line, ...], Lines] = (".",)
    policy: Line | None = None
    ignore_file: Line | None = None
    lockfile: Line | None = None
    min_grade: Annotated[Grade, Upper] | None = None
    fail_under: int | None = Field(None, ge=0, le=100)
    scope: Annotated[Literal["new", "all"], Lower] = "new"
    rules_from: Annotated[Literal["base", "head"], Lower] = "base"
    org_policy: Annotated[RemoteFile, BeforeValidator(_remote_file)] | None = None
    include_builtins: bool | None = None
    run: bool = False
    env: Annotated[tuple[Annotated[str, AfterValidator(_variable)], ...], Words] = ()
    online: bool = False
    probe: Annotated[tuple[Annotated[str, AfterValidator(_url)], ...], BeforeValidator(str.split)] = ()
    comment: bool = True
    upload_sarif: bool = True
    category: Line | None = Field(None, max_length=200)
    github_token: Line = Field("", repr=False)


def given_inputs(environ: Mapping[str, str]) -> dict[str, str]:
    """By name. The spelling with underscores is for runs from a shell, which cannot set the other."""
    pairs = sorted((key, value.strip()) for key, value in environ.items() if key.startswith("INPUT_"))
    return {key.removeprefix("INPUT_").lower().replace("_", "-"): value for key, value in reversed(pairs) if value}


def read_inputs(given: Mapping[str, str]) -> Inputs:
    """An error never repeats the value, which may be a secret in the wrong place."""
    try:
        inputs = Inputs.model_validate(_without_aliases(given))
    except ValidationError as invalid:
        causes = (f"input `{one['loc'][0]}`: {_cause(one['type'], one['msg'])}" for one in invalid.errors())
        raise McptrustError("; ".join(causes)) from None
    if inputs.lock_from and (inputs.command != "pin" or inputs.run or inputs.online):
        raise McptrustError("input `lock-from`: it needs `command: pin`, without `run` or `online`")
    return inputs


def _without_aliases(given: Mapping[str, str]) -> dict[str, str]:
    values = dict(given)
    for alias, (name, default) in ALIASES.items():
        if alias in given:
            if given.get(name, default) not in (default, given[alias]):
                raise McptrustError(f"input `{alias}`: it is another name for `{name}`, so give only one of them")
            values[name] = given[alias]
    return values


def _cause(kind: str, message: str) -> str:
    if kind == "bool_parsing":
        return "it must be true or false"
    return message.removeprefix("Value error, ").replace("Input should", "it must")
