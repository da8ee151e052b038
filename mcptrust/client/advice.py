"""What to tell a user to do about a server that was not listed. The action has inputs, and none of the flags."""

from collections.abc import Iterable
from dataclasses import dataclass

from mcptrust.model.options import Access

SKIP = "leave it out with `live.skip` in the policy"


@dataclass(frozen=True, slots=True)
class Advice:
    any_command: str
    private_address: str
    credentials: str
    """For a server in a config."""
    typed_credentials: str
    """For a URL that the user gave."""
    more_time: str
    """Completes "If it needs more time, ..."."""
    env_option: str
    env_form: str
    """How variables are passed, for the `{names}` in a list and for `{flags}`."""

    def pass_variables(self, names: Iterable[str]) -> str:
        names = sorted(names)
        return self.env_form.format(names=", ".join(names), flags=" ".join(f"--env {name}" for name in names))


_COMMAND_LINE = Advice(
    any_command="If you trust it, pass --allow-any-command.",
    private_address="To allow that, pass --allow-private or set `live.allowPrivate` in the policy.",
    credentials="Give it credentials, with --login or `live.headers` in the policy.",
    typed_credentials="Give it credentials, with --login or --header.",
    more_time="raise --timeout",
    env_option="--env",
    env_form="Set {names}, and pass {flags}.",
)
_ACTION = Advice(
    any_command=f"The action starts no other command: start it through one of these, or {SKIP}.",
    private_address="To allow that, set `live.allowPrivate` in the policy.",
    credentials="Give it credentials, with `live.headers` in the policy.",
    typed_credentials="The action sends it no credentials: use `mcptrust probe --header` in a step of its own.",
    more_time="check it in a step of its own, with `mcptrust scan --run --timeout` or `mcptrust probe --timeout`",
    env_option="the action's `env` input",
    env_form="Set {names} in the step's environment, and add the same to the action's `env` input.",
)


def advice_for(access: Access) -> Advice:
    return _ACTION if access.in_action else _COMMAND_LINE
