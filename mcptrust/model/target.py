"""A target is one thing that an agent loads. The checks read its parts, whichever kind it is.

Everything in a target is already redacted. `Launch.unredacted` and `Launch.former` are the exceptions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from mcptrust.model.finding import Finding
from mcptrust.model.levels import Coverage, Role
from mcptrust.model.location import Json, Location, Pointer


class Transport(StrEnum):
    STDIO = "stdio"
    HTTP = "http"
    SSE = "sse"
    WS = "ws"


class Ecosystem(StrEnum):
    NPM = "npm"
    PYPI = "pypi"
    OCI = "oci"
    NUGET = "nuget"
    GO = "go"
    JSR = "jsr"
    GIT = "git"


class TargetKind(StrEnum):
    SERVER = "server"
    HOOK = "hook"
    SETTINGS = "settings"
    SKILL = "skill"
    INSTRUCTIONS = "instructions"
    """With sub-agents and slash commands."""
    PLUGIN = "plugin"


class Use(StrEnum):
    LOADED = "loaded"
    """A client reads it at its path, or a loaded target names it."""
    PUBLISHED = "published"
    """It describes what this repository ships."""
    EXAMPLE = "example"
    """Documentation or a fixture."""


class ItemKind(StrEnum):
    """What a listing holds. Each value is the protocol's key for that list."""

    TOOL = "tools"
    PROMPT = "prompts"
    RESOURCE = "resources"
    TEMPLATE = "resourceTemplates"

    @property
    def noun(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, slots=True)
class Package:
    """Something that a launcher fetches."""

    ecosystem: Ecosystem
    name: str
    version: str | None = None
    """An exact version, commit or version-like image tag."""
    pinned: bool = False
    requested: str | None = None
    """The version, range, tag or digest as written."""
    pointer: Pointer = ()
    """The string that names it, relative to the server's entry."""

    @property
    def key(self) -> str:
        """How policies name it: `npm:@scope/name`."""
        return f"{self.ecosystem}:{self.name}"

    def __str__(self) -> str:
        return f"{self.key}@{self.version}" if self.version else self.key


@dataclass(frozen=True, slots=True)
class Command:
    """One program that a client would run: a launch, what its wrappers hold, a helper, a hook or a script's line."""

    argv: tuple[str, ...]
    pointers: tuple[Pointer, ...]
    """For each word, the string of the entry that it came from."""
    script: str | None = None
    """For a shell, the text that it is given to run."""
    location: Location | None = None
    """Where the pointers start; None for the target's own entry."""
    automatic: bool = True
    """False for one that prose only quotes."""
    nested: bool = False
    """Whether it is a part of another command or of a file, with which it is judged."""
    packages: tuple[Package, ...] = ()
    """What it fetches. A launch keeps its own."""


@dataclass(frozen=True, slots=True)
class Text:
    """Prose that gives the model orders by design, such as a skill's body. A server's texts are its listings."""

    text: str
    location: Location
    """Of its first line."""
    field: str | None = None
    """The key that holds it; None for a file's body."""


class GrantKind(StrEnum):
    RUNS = "runs"
    """`name` says when (`PreToolUse on Bash`), and `value` is the command as written."""
    ALLOWS = "allows"
    """A tool, command or folder that needs no confirmation."""
    DENIES = "denies"
    ENVIRONMENT = "environment"
    SENDS = "sends"
    """An address that traffic goes to."""
    LOADS = "loads"
    """A plugin or marketplace, with its source and pin."""
    SETTING = "setting"
    """Any other key that decides what the agent may do, such as the sandbox or the permission mode."""


@dataclass(frozen=True, slots=True)
class Grant:
    """One thing that a target lets happen without asking. A change is shown as the grants that come and go."""

    kind: GrantKind
    name: str
    value: str
    location: Location


class FileRole(StrEnum):
    SCRIPT = "script"
    """A launcher's, hook's or skill's script, an npm script, a compose service or a preloaded file."""
    ENV = "env"
    PACKAGE_SETTINGS = "package-settings"
    SOURCE = "source"
    """A server's own code, and what it imports."""
    TEXT = "text"
    """A skill's or instruction file's prose, and what it imports."""


@dataclass(frozen=True, slots=True)
class TargetFile:
    """A file of the repository that decides what a target runs or says."""

    path: str
    role: FileRole
    text: str | None = field(default=None, repr=False)
    """The part of it that matters, not redacted; None if it is not read yet, binary or too large."""
    automatic: bool = False
    """Whether a client runs it by itself."""
    language: str | None = None
    """Of a script whose whole text is here: `posix`, `cmd`, `powershell`, `python`, `javascript` and so on."""


@dataclass(frozen=True, slots=True)
class Launch:
    """How a client starts or reaches a server, in one spelling for all clients."""

    transport: Transport | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    """The entry's own URL or, with a `command`, the one behind a bridge."""
    headers: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Json] = field(default_factory=dict)
    """The entry's other keys, as written: approvals, filters, helpers, off switches, unknown keys."""
    packages: tuple[Package, ...] = ()
    """The server's own package first."""
    commands: tuple[Command, ...] = ()
    """Outermost first."""
    proxy: tuple[str, ...] = ()
    """The words of an `mcptrust proxy ... --` in front of the command. They are no part of `identity`."""
    doubt: str | None = None
    """Why the package could not be told for sure."""
    entry: Json = None
    """The whole entry as written, for rules that read every string."""
    pointers: Mapping[str, Pointer] = field(default_factory=dict)
    """Where this client keeps `command`, `args`, `env`, `cwd`, `url` and `headers` in the entry."""
    unredacted: "Launch | None" = field(default=None, repr=False, compare=False)
    """The same with its literal secrets, where it had any. Only code that starts or calls the server may read it."""
    former: "Launch | None" = field(default=None, repr=False, compare=False)
    """The same as release 1.0.0 redacted it, where that hid less. Only for matching its locks and waivers."""

    @property
    def package(self) -> Package | None:
        return self.packages[0] if self.packages else None

    @property
    def program(self) -> str:
        """Which server this is, whatever its name, version and settings."""
        return self.url or (self.package.key if self.package else " ".join((self.command or "", *self.args)))

    @property
    def identity(self) -> dict[str, Json]:
        """What decides which server answers. A listing is stale once this has changed."""
        parts: dict[str, Json] = {
            "transport": self.transport and self.transport.value,
            "command": self.command,
            "args": list(self.args),
            "env": dict(sorted(self.env.items())),
            "cwd": self.cwd,
            "url": self.url,
            "headers": dict(sorted(self.headers.items())),
            # A manifest can name a package without saying how to run it.
            "packages": None if self.command else [str(package) for package in self.packages],
        }
        return {key: value for key, value in parts.items() if value}


@dataclass(frozen=True, slots=True)
class Item:
    """A tool, prompt, resource or template, with every field that its server sent."""

    kind: ItemKind
    name: str
    raw: Json
    location: Location
    places: Mapping[Pointer, Location] | None = None
    """For an item read from source code, where each field was written."""
    behaviour: frozenset[Role] = frozenset()
    """The roles that its handler's code shows."""

    @property
    def description(self) -> str:
        text = self.raw.get("description") if isinstance(self.raw, dict) else None
        return text if isinstance(text, str) else ""

    @property
    def parameters(self) -> list[tuple[str, Json, Pointer]]:
        """The top-level parameters as (name, schema, pointer), whichever dialect declares them."""
        if not isinstance(self.raw, dict):
            return []
        for key in ("inputSchema", "input_schema", "parameters"):
            schema = self.raw.get(key)
            if isinstance(schema, dict) and isinstance(properties := schema.get("properties"), dict):
                return [(name, value, (key, "properties", name)) for name, value in properties.items()]
        arguments = self.raw.get("arguments")
        listed = enumerate(arguments) if isinstance(arguments, list) else ()
        return [(str(one.get("name")), one, ("arguments", index)) for index, one in listed if isinstance(one, dict)]

    def at(self, pointer: Pointer, on_key: bool = False) -> Location:
        if self.places is None:
            return self.location.at(*pointer, on_key=on_key)
        known = (self.places.get(pointer[:length]) for length in range(len(pointer), 0, -1))
        return next((place for place in known if place), self.location)


@dataclass(frozen=True, slots=True)
class Listing:
    """Everything that one source says a server offers."""

    kind: Coverage
    items: tuple[Item, ...] = ()
    about: Item | None = None
    """The server's own fields (`instructions`, `serverInfo` and any other text), as an item with no name."""
    central: bool = False
    """Whether it comes from the organisation's lock, and not the repository's."""

    @property
    def tools(self) -> list[Item]:
        return [item for item in self.items if item.kind is ItemKind.TOOL]


@dataclass(frozen=True, slots=True)
class PackageFacts:
    """What a registry says of a package. None means that it did not say."""

    package: Package
    version: str | None = None
    """The version that the launch resolves to."""
    integrity: str | None = None
    """The archive's digest (`sha512-<base64>` or `sha256-<base64>`), computed from its bytes."""
    licence: str | None = None
    repository: str | None = None
    deprecated: str | None = None
    provenance: bool | None = None
    weekly_downloads: int | None = None
    install_scripts: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_APPLICABLE = "not-applicable"
    INDETERMINATE = "indeterminate"


@dataclass(frozen=True, slots=True)
class Check:
    """The result of one probe of a running server."""

    rule: str
    outcome: Outcome
    summary: str
    request: str = ""
    response: str = ""


@dataclass(frozen=True, slots=True)
class Observation:
    """What contacting a server or a registry showed. Findings with no path are anchored at the server's entry."""

    listings: tuple[Listing, ...] = ()
    findings: tuple[Finding, ...] = ()
    facts: PackageFacts | None = None
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences that reports show beside the server, such as why it was not verified."""


@dataclass(frozen=True, slots=True)
class Target:
    """A server, hook, settings file, skill, instruction file or plugin."""

    id: str
    name: str
    location: Location = Location()
    """Its entry in a config, or the top of its manifest."""
    client: str | None = None
    """The client whose config declares it; None for a manifest, source code or a typed target."""
    context: str | None = None
    """The agent context that it shares with others; None if it is its own."""
    disabled: bool = False
    launch: Launch | None = None
    listings: tuple[Listing, ...] = ()
    findings: tuple[Finding, ...] = ()
    """What was found while obtaining it."""
    approvals: tuple[tuple[str, Location], ...] = ()
    """Tool names or globs that run without confirmation (`*` for all), each with the setting that says so."""
    facts: PackageFacts | None = None
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    in_repository: bool = True
    """False for per-user configs and typed targets, which are never held to the lock."""
    use: Use = Use.LOADED
    personal: bool = False
    """Whether git ignores its file and does not track it. It is scanned, but it is not the team's to approve."""
    kind: TargetKind = TargetKind.SERVER
    texts: tuple[Text, ...] = ()
    commands: tuple[Command, ...] = ()
    grants: tuple[Grant, ...] = ()
    files: tuple[TargetFile, ...] = ()
    own_packages: tuple[str, ...] = ()
    """For a published manifest, the keys of its packages that are built from this repository."""
    known_tools: tuple[Item, ...] = ()
    """Where no listing was seen, the names and roles (`behaviour`) that the shipped table has for this server."""
    approved_text: Mapping[str, str] = field(default_factory=dict)
    """For each tool that differs from the lock's, the text that was approved. A change is held to its base's lock."""

    @property
    def all_commands(self) -> tuple[Command, ...]:
        """Those of its launch, and all others."""
        return (*self.launch.commands, *self.commands) if self.launch else self.commands

    @property
    def is_server(self) -> bool:
        return self.kind is TargetKind.SERVER

    @property
    def gaps(self) -> list[Finding]:
        """What could not be seen of it, and why."""
        return [finding for finding in self.findings if finding.gap]

    @property
    def path(self) -> str:
        return self.location.path

    @property
    def coverage(self) -> Coverage:
        """Code that shows prompts or instructions but no tool may still have tools, so it does not count."""
        kinds = (one.kind for one in self.listings if one.kind is not Coverage.SOURCE or one.tools)
        return max(kinds, default=Coverage.LAUNCH_ONLY)
