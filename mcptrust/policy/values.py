"""Checks on single values of a policy."""

from typing import Annotated

from mcptrust import catalogue
from mcptrust.model.target import Ecosystem
from mcptrust.policy.globs import name_matches
from mcptrust.text.validation import nearest


def not_empty(values: list[object]) -> list[object]:
    if not values:
        raise ValueError("must not be empty")
    return values


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("must not be empty")
    return value


def _rule_pattern(value: str) -> str:
    pattern = value.strip().upper()
    try:
        return catalogue.rule(pattern).id
    except KeyError:
        ids = [rule.id for rule in catalogue.all_rules()]
    if not any(name_matches(pattern, rule_id) for rule_id in ids):
        raise ValueError(f"unknown rule '{value}'; did you mean '{nearest(pattern, ids)}'?")
    return pattern


def _server_pattern(value: str) -> str:
    prefix, colon, rest = value.partition(":")
    if value == "*" or "#" in value or rest.startswith("//"):
        return value
    if not colon:
        raise ValueError(
            f"'{value}' is a bare name, which anyone can reuse; write an id ('.mcp.json#{value}'), "
            f"a package ('npm:{value}') or a URL ('https://host/*')"
        )
    if prefix.lower() not in list(Ecosystem):
        raise ValueError(f"unknown ecosystem '{prefix}'; did you mean '{nearest(prefix, Ecosystem)}'?")
    return f"{prefix.lower()}:{rest}"


Text = Annotated[str, _not_blank]
RulePattern = Annotated[str, _rule_pattern]
ServerPattern = Annotated[Text, _server_pattern]
