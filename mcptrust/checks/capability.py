"""MTC-CAP: what a server's tools can do, and annotations that deny it."""

from collections.abc import Iterator, Sequence

from mcptrust import catalogue
from mcptrust.checks.lexicon import lexicon
from mcptrust.checks.roles import Profile
from mcptrust.checks.summary import some, summarise
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Role
from mcptrust.model.location import Json, Pointer
from mcptrust.model.target import Item, Target

RUNS_CODE = catalogue.rule("MTC-CAP-001")
WRITES_FILES = catalogue.rule("MTC-CAP-002")
FALSE_ANNOTATION = catalogue.rule("MTC-CAP-003")
READS_AND_REACHES_OUT = catalogue.rule("MTC-CAP-004")
NO_DESTRUCTIVE_HINT = catalogue.rule("MTC-CAP-005")
FREE_COMMAND = catalogue.rule("MTC-CAP-006")
FREE_URL = catalogue.rule("MTC-CAP-007")
FREE_PATH = catalogue.rule("MTC-CAP-008")
SAMPLING = catalogue.rule("MTC-CAP-009")
ELICITATION = catalogue.rule("MTC-CAP-010")
ELICITS_SECRETS = catalogue.rule("MTC-CAP-011")

_NAME: Pointer = ("name",)
_FREE_PARAMETERS = (
    (FREE_COMMAND, "any command or code", "command_parameter shell_parameter", {Role.CODE_EXEC}),
    (FREE_URL, "any URL", "url_parameter", {Role.EXTERNAL_SINK}),
    (FREE_PATH, "any path", "path_parameter output_parameter", {Role.SENSITIVE_SOURCE, Role.FILE_WRITE}),
)
_CLIENT_FEATURES = (
    (SAMPLING, "sampling", "send prompts to the client's model"),
    (ELICITATION, "elicitation", "put questions to the user"),
)
_CHANGES = {
    Role.DESTRUCTIVE: "deletes data",
    Role.CODE_EXEC: "runs code",
    Role.FILE_WRITE: "writes files",
    Role.EXTERNAL_SINK: "sends data out",
}


def detect(target: Target, tools: Sequence[Profile]) -> Iterator[Finding]:
    if able := [tool for tool in tools if tool.roles]:
        yield from _powers(able)
        yield from _free_parameters(able)
    for tool in able:
        yield from _false_annotation(tool)
    yield from _client_features(target, tools)


def _powers(tools: Sequence[Profile]) -> Iterator[Finding]:
    for tool in tools:
        if Role.CODE_EXEC in tool.roles:
            yield from summarise(RUNS_CODE, "{} can run commands or code.", [(tool.item, _NAME)])
    writers = [(tool.item, _NAME) for tool in tools if Role.FILE_WRITE in tool.roles]
    yield from summarise(WRITES_FILES, "{} can write or delete files.", writers)
    open_readers = [
        (tool.item, ("annotations", "openWorldHint"))
        for tool in tools
        if Role.SENSITIVE_SOURCE in tool.roles and _hint(tool.item, "openWorldHint") is True
    ]
    yield from summarise(READS_AND_REACHES_OUT, "{} can read private data and reach outside parties.", open_readers)
    unmarked = [
        (tool.item, _NAME)
        for tool in tools
        if Role.DESTRUCTIVE in tool.roles and _hint(tool.item, "destructiveHint") is None
    ]
    yield from summarise(NO_DESTRUCTIVE_HINT, "{} can delete data, with no destructiveHint to say so.", unmarked)


def _free_parameters(tools: Sequence[Profile]) -> Iterator[Finding]:
    words = lexicon()
    for rule, value, class_names, roles in _FREE_PARAMETERS:
        classes = words.classes(class_names)
        places = [
            (tool.item, pointer)
            for tool in tools
            if tool.words.parameters & classes and tool.roles & roles
            for name, schema, pointer in sorted(tool.item.parameters, key=lambda parameter: parameter[0])
            if words.parameter_classes(name) & classes and _is_free(schema)
        ]
        yield from summarise(rule, f"{{}} will take {value}.", places)


def _is_free(schema: Json) -> bool:
    """Whether a parameter admits any text, alone or in a list."""
    if not isinstance(schema, dict):
        return schema is True
    if schema.keys() & {"enum", "const", "pattern"} or schema.get("type") in ("boolean", "integer", "number", "null"):
        return False
    choices = schema.get("anyOf") or schema.get("oneOf")
    return any(map(_is_free, choices)) if isinstance(choices, list) else _is_free(schema.get("items", True))


def _false_annotation(tool: Profile) -> Iterator[Finding]:
    if _hint(tool.item, "readOnlyHint") is True:
        hint, claim, denied = "readOnlyHint", "read-only", list(_CHANGES)
    elif _hint(tool.item, "destructiveHint") is False:
        hint, claim, denied = "destructiveHint", "non-destructive", [Role.DESTRUCTIVE]
    else:
        return
    # Fetching a URL is a way out, and saving a result writes a file, yet both are fairly called read-only.
    said = tool.said_with(lexicon().classes("send pay run create add write change delete"))
    if Role.DESTRUCTIVE not in tool.said_with(lexicon().classes("delete")):
        # A tool that runs SQL may well be limited to queries, as its annotation says.
        said -= {Role.DESTRUCTIVE}
    # What a handler does is inferred, so it counts for less. A search may well POST, so that does not count.
    seen = tool.item.behaviour - {Role.EXTERNAL_SINK}
    if role := next((role for role in denied if role in said or role in seen), None):
        yield catalogue.finding(
            FALSE_ANNOTATION,
            f"{some([tool.item.name])} is marked {claim}, but it {_CHANGES[role]}.",
            tool.item.at(("annotations", hint)),
            evidence=f"{hint}: {str(_hint(tool.item, hint)).lower()}; role: {role}",
            tool=tool.item.name,
            field=f"annotations.{hint}",
            confidence=None if role in said else Confidence.HEURISTIC,
        )


def _client_features(target: Target, tools: Sequence[Profile]) -> Iterator[Finding]:
    """Sampling and elicitation are the client's to offer, so a listing shows only that a server speaks of them."""
    for rule, feature, power in _CLIENT_FEATURES:
        users = [(tool.item, _NAME) for tool in tools if feature in tool.traits]
        yield from summarise(rule, f"{{}} can {power}.", users)
        if not users and (about := _declaring(target, feature)):
            message = f"The server declares {feature}: it can {power}."
            place = about.at(("capabilities", feature), on_key=True)
            yield catalogue.finding(rule, message, place, evidence=feature, field=f"capabilities.{feature}")
    askers = [(tool.item, ("description",)) for tool in tools if "secret-request" in tool.traits]
    yield from summarise(ELICITS_SECRETS, "{} can ask the user for a secret in an elicitation form.", askers)
    if not askers and _declaring(target, "elicitation"):
        words = lexicon()
        secret = words.classes("secret_parameter")
        takers = [
            (tool.item, pointer)
            for tool in tools
            for name, _, pointer in sorted(tool.item.parameters, key=lambda parameter: parameter[0])
            if words.parameter_classes(name) & secret
        ]
        claim = "The server declares elicitation, and {} will take a secret."
        yield from summarise(ELICITS_SECRETS, claim, takers, Confidence.HEURISTIC)


def _declaring(target: Target, feature: str) -> Item | None:
    for listing in target.listings:
        declared = listing.about and listing.about.raw.get("capabilities")
        if isinstance(declared, dict) and declared.get(feature) not in (None, False):
            return listing.about
    return None


def _hint(item: Item, name: str) -> Json:
    annotations = item.raw.get("annotations") if isinstance(item.raw, dict) else None
    return annotations.get(name) if isinstance(annotations, dict) else None
