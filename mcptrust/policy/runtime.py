"""The policy's `runtime` block."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mcptrust.policy.values import Lower, Model, ServerPattern, Text


def _host_pattern(value: str) -> str:
    host = value.strip().lower()
    if re.search(r"[/@\s]", host) or host.count(":") == 1:
        raise ValueError(f"'{value}' is not a host; write one such as 'example.com' or '*.example.com', with no port")
    return host.strip("[]").rstrip(".")


Action = Annotated[Literal["allow", "warn", "block"], Lower]
HostPattern = Annotated[Text, AfterValidator(_host_pattern)]


class CallRules(Model):
    """The keys that an entry of `runtime.servers` can override."""

    deny_tools: list[Text] = Field([], description="Globs of tool names that are hidden and refused.")
    allow_recipients: list[Text] | None = Field(None, description="If set, the only recipients of a call (globs).")
    allow_hosts: list[HostPattern] | None = Field(None, description="If set, the only hosts that a call may name.")
    sensitive_paths: list[Text] = Field([], description="Globs of sensitive paths, besides the built-in ones.")
    on_sensitive_path: Action = Field("warn", description="For a call that names a sensitive path.")
    on_credential: Action = Field("block", description="For credential material on its way to a server.")
    on_injection: Action = Field("warn", description="For a result with injected orders or hidden Unicode.")
    on_exfiltration: Action = Field(
        "warn", description="For a call that can send data out once untrusted input and private data have been read."
    )
    on_new: Action = Field("block", description="For a server, tool, prompt or resource that the lock does not hold.")


class Runtime(CallRules):
    """How `mcptrust proxy` judges calls."""

    mode: Annotated[Literal["enforce", "monitor"], Lower] = Field("enforce", description="`monitor` only records.")
    servers: dict[ServerPattern, CallRules] = Field({}, description="Overrides by id, package or URL.")
    explain_model: Text = Field("claude-haiku-5-5", description="The Anthropic model that `--explain` asks.")
