"""The policy and waivers in force, and a change's edits to them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mcptrust.checks.settings import Judge, Settings
from mcptrust.collect.request import Request
from mcptrust.inputs.files import FileSource
from mcptrust.inputs.loose import holder, read_if_there
from mcptrust.model.finding import Waiver
from mcptrust.model.location import Json
from mcptrust.model.report import RuleEdit
from mcptrust.policy.load import MissingFileError, PolicyChain, load_chain
from mcptrust.policy.schema import Policy
from mcptrust.policy.waivers import IGNORE_FILE, inline_waivers, read_waivers
from mcptrust.text.records import to_json
from mcptrust.text.secrets import redact_entry


@dataclass(frozen=True)
class Rules:
    policy: Policy
    waivers: tuple[Waiver, ...] = ()
    policy_paths: tuple[str, ...] = ()

    @classmethod
    def of(cls, policy: Policy) -> "Rules":
        """A policy that stands alone, with its own waivers only."""
        return cls(policy, inline_waivers(PolicyChain(policy, ())))

    def check_settings(self, judge: Judge | None = None) -> Settings:
        """All that the checks may know of the policy."""
        policy = self.policy
        return Settings(
            tuple(policy.protected_packages), policy.include_builtins, policy.invisible_char_threshold, judge
        )


def load_rules(files: FileSource, request: Request, *, is_base: bool = False) -> Rules:
    """Raises `UnreadableError`. A base may lack a named file, since the change may be the one that adds it."""
    try:
        chain = load_chain(files, request.policy)
    except MissingFileError:
        if not is_base:
            raise
        chain = load_chain(files, None)
    source, path = holder(files, request.ignore_file or IGNORE_FILE)
    content = read_if_there(source, path)
    if content is None and request.ignore_file and not is_base:
        raise MissingFileError("there is no such waiver file", path)
    waivers = inline_waivers(chain) + (read_waivers(path, content) if content else ())
    return Rules(with_flags(chain.policy, request), waivers, tuple(document.path for document in chain.documents))


def with_flags(policy: Policy, request: Request) -> Policy:
    flags = {name: getattr(request, name) for name in ("min_grade", "fail_under", "include_builtins")}
    return replace(policy, **{name: value for name, value in flags.items() if value is not None})


def policy_edits(before: Rules, after: Rules) -> Iterator[RuleEdit]:
    """Differences in effect, whichever file of the chain makes them."""
    old, new = (_settings(rules.policy) for rules in (before, after))
    path = next(iter(after.policy_paths + before.policy_paths), "mcptrust.yml")
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            shown = redact_entry({"before": old.get(key), "after": new.get(key)})
            yield RuleEdit(path, key, shown["before"], shown["after"], applied=False)


def waiver_edits(before: Rules, after: Rules) -> Iterator[RuleEdit]:
    old, new = ({tuple(waiver.terms.items()): waiver for waiver in rules.waivers} for rules in (before, after))
    for side, other in ((old, new), (new, old)):
        for terms, waiver in side.items():
            if terms not in other:
                was, now = (None, waiver.terms) if side is new else (waiver.terms, None)
                yield RuleEdit(waiver.location.path if waiver.location else "", "waiver", was, now, applied=False)


def _settings(policy: Policy) -> dict[str, Json]:
    settings = {
        name: value for name, value in to_json(policy).items() if name not in ("$schema", "extends", "suppress")
    }
    # As a list, because a later override wins over an earlier one.
    settings["servers"] = [
        {pattern: to_json(override, only_given=True)} for pattern, override in policy.servers.items()
    ]
    return settings
