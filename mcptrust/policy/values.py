"""The building blocks of the policy's schema: a strict base model, and checks on single values."""

from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

from mcptrust import catalogue
from mcptrust.model.target import Ecosystem
from mcptrust.policy.globs import name_matches
from mcptrust.text.validation import nearest


class Model(BaseModel):
    """Camel-case keys, and none that is unknown: a typo must never switch a gate off."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_unsets(cls, value: Any) -> Any:
        if not isinstance(value, dict) or None not in value.values():
            return value
        optional = (field for field in cls.model_fields.values() if not field.is_required())
        unset = {field.alias: field.get_default(call_default_factory=True) for field in optional}
        return {key: unset.get(key) if given is None else given for key, given in value.items()}


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("must not be empty")
    return value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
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


def _without_nulls(value: Any) -> Any:
    return {key: given for key, given in value.items() if given is not None} if isinstance(value, dict) else value


def _written_date(value: Any) -> Any:
    if not isinstance(value, str | date) or str(value).isdigit():
        raise ValueError("must be a date such as 2027-01-31")
    return value


Day = Annotated[date, BeforeValidator(_written_date)]
WithoutNulls = BeforeValidator(_without_nulls)
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
Text = Annotated[str, AfterValidator(_not_blank)]
Number = Annotated[int, BeforeValidator(_not_boolean)]
RulePattern = Annotated[str, AfterValidator(_rule_pattern)]
ServerPattern = Annotated[Text, AfterValidator(_server_pattern)]
