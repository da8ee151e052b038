"""The record of a call that reaches outside the program."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from mcptrust.source.evaluation.taint import NO_CHECKS, Attempts, Checks, Taints
from mcptrust.source.evaluation.values import Value
from mcptrust.source.syntax.code import Place

Callers: TypeAlias = tuple[tuple[str, Place], ...]
"""Each helper on the way from the handler, with where it was called."""


class Action(StrEnum):
    SHELL = "shell"
    PROCESS = "process"
    OPTION = "option"
    """A word is given to a program at a place where that takes options."""
    COMMAND_LINE = "command line"
    """Text for a shell is given to a program or a library that runs it elsewhere, as in a container."""
    EVAL = "eval"
    IMPORT = "import"
    SQL = "sql"
    STATEMENT = "statement"
    """Text that reads as a query is given to a library that has no model."""
    READ = "read"
    LIST = "list"
    WRITE = "write"
    DELETE = "delete"
    REQUEST = "request"
    KEYCHAIN = "keychain"
    DESERIALISE = "deserialise"
    ANSWER = "answer"
    """A handler's result holds the whole environment."""


@dataclass(slots=True, eq=False)
class Effect:
    action: Action
    at: Place
    operand: Value
    """The command, program, code, statement, path or URL, with the checks that it had passed."""
    run: int = 0
    """The handler run that it happened in; 0 outside any."""
    callers: Callers = ()
    checks: Checks = NO_CHECKS
    attempts: Attempts = NO_CHECKS
    schema_holds: bool = True
    program: str = ""
    hosts: tuple[str, ...] = ()
    payload: Taints = ()
    """What a request carries, or a write stores."""
    authentication: Taints = ()
    sends: bool = False
