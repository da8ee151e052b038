"""The policy's `runtime` block."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from mcptrust.policy.values import ServerPattern, Text
from mcptrust.text.records import ANY_CASE, Record, key


def _host_pattern(value: str) -> str:
    host = value.strip().lower()
    if re.search(r"[/@\s]", host) or host.count(":") == 1:
        raise ValueError(f"'{value}' is not a host; write one such as 'example.com' or '*.example.com', with no port")
    return host.strip("[]").rstrip(".")


Action = Annotated[Literal["allow", "warn", "block"], ANY_CASE]
HostPattern = Annotated[Text, _host_pattern]


@dataclass(frozen=True, kw_only=True)
class CallRules(Record):
    """The keys that an entry of `runtime.servers` can override."""

    deny_tools: list[Text] = key([], "Globs of tool names that are hidden and refused.")
    allow_recipients: list[Text] | None = key(None, "If set, the only recipients of a call (globs).")
    allow_hosts: list[HostPattern] | None = key(None, "If set, the only hosts that a call may name.")
    sensitive_paths: list[Text] = key([], "Globs of sensitive paths, besides the built-in ones.")
    on_sensitive_path: Action = key("warn", "For a call that names a sensitive path.")
    on_credential: Action = key("block", "For credential material on its way to a server.")
    on_injection: Action = key("warn", "For a result with injected orders or hidden Unicode.")
    on_exfiltration: Action = key(
        "warn", "For a call that can send data out once untrusted input and private data have been read."
    )
    on_new: Action = key("block", "For a server, tool, prompt or resource that the lock does not hold.")


@dataclass(frozen=True, kw_only=True)
class Runtime(CallRules):
    """How `mcptrust proxy` judges calls."""

    mode: Annotated[Literal["enforce", "monitor"], ANY_CASE] = key("enforce", "`monitor` only records.")
    servers: dict[ServerPattern, CallRules] = key({}, "Overrides by id, package or URL.")
    explain_model: Text = key("claude-haiku-5-5", "The Anthropic model that `--explain` asks.")
