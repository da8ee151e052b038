"""Checking a saved report against its pydantic model, with errors that name the line."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from mcptrust.model.location import Json, dotted
from mcptrust.text.document import Document
from mcptrust.text.validation import invalid

M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], document: Document, value: Json) -> M:
    """Raises `UnreadableError` for the first fault. No person writes a report, so there are no typos to guess at."""
    try:
        return model.model_validate(value)
    except ValidationError as failure:
        error = failure.errors()[0]
    pointer = tuple(step for step in error["loc"] if step != "[key]")
    problem = error["msg"].replace("Input should", "must").replace("a valid ", "a ")
    if error["type"] == "missing":
        problem = "is required"
    elif error["type"] in ("enum", "literal_error"):
        problem = f"unknown value '{error['input']}'; it {problem}"
    raise invalid(document, pointer, f"{dotted(pointer)}: {problem}")
