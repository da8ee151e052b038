"""Settings that change what code runs (MTC-CFG-003), or whom it trusts on the network (MTC-CFG-006)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mcptrust import catalogue, data
from mcptrust.checks.config.registries import is_default_registry
from mcptrust.checks.options import Form, Option, options_of, word_class
from mcptrust.commands.trace.tables import pattern
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Launch, Target, TargetKind
from mcptrust.text.variables import has_variable

HIJACK = catalogue.rule("MTC-CFG-003")
TLS_OFF = catalogue.rule("MTC-CFG-006")

_SCOPED_REGISTRY = re.compile(r"(?:NPM_CONFIG_|--)@[^:]+:REGISTRY")
_LOOPBACK = re.compile(r"\w+://(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?(?:/|$)")
_INSECURE_SOURCE = re.compile(r"http://|https://[\d.]+(?:[:/]|$)")
# Only the machine's administrator can put one there.
_SYSTEM_LIBRARY = re.compile(r"(?:/usr)?/lib(?:64)?/(?:[\w-]+/)?lib[\w+-]+\.so[.\d]*")
_ON = ("1", "true", "yes", "on")
_OFF = ("0", "false", "no", "off", "none")


def detect(target: Target, options: Sequence[Option]) -> Iterator[Finding]:
    for option in options:
        if hijack := _loads_code(option) or _moves_registry(option):
            how, confidence = hijack
            how = how if target.is_server else how.replace("the server", "a program")
            yield option.finding(HIJACK, f"{option.name} {how}.", target, confidence=confidence)
        if _disables_tls(option):
            shown = replace(option, value="") if option.form is Form.OPTION and option.value not in _OFF else option
            found = shown.finding(TLS_OFF, f"{option.name} switches certificate checks off.", target)
            # A project's settings do it for the agent's own requests, which carry every developer's API key.
            is_for_team = target.kind is TargetKind.SETTINGS and target.in_repository and not target.personal
            yield replace(found, severity=Severity.HIGH) if is_for_team else found


def names_registry(launch: Launch) -> bool:
    """Whether the entry fetches its package from a registry of its own choice."""
    return any(map(_moves_registry, options_of(Target("", "", launch=launch))))


def changes_what_runs(option: Option) -> bool:
    return bool(_loads_code(option) or _moves_registry(option))


def _loads_code(option: Option) -> tuple[str, Confidence] | None:
    name, value = option.name.upper(), option.value.strip()
    if option.form is Form.OPTION and name == "--NODE-OPTIONS":
        name = "NODE_OPTIONS"
    elif option.form is not Form.VARIABLE or not value:
        return None
    if name in word_class("environment", "preloads"):
        passed_on = re.fullmatch(rf"\$\{{?(?:env:)?{name}\}}?", value)
        confidence = Confidence.HEURISTIC if _SYSTEM_LIBRARY.fullmatch(value) else Confidence.STRONG
        return None if passed_on else ("loads code into the server before it starts", confidence)
    if name in word_class("environment", "option_lists"):
        return _preloaded(value)
    if name in word_class("environment", "search_paths"):
        folders = re.split(r";|(?<!\b[A-Za-z]):(?![^{}]{0,80}\})", value.replace("\\", "/"))
        if any(_is_temporary(folder) for folder in folders):
            return "looks for code in a temporary folder, where anyone can put some", Confidence.STRONG
    return None


def _is_temporary(folder: str) -> bool:
    path = folder.rstrip("/") + "/"
    match = pattern("temporary_folder").match(path)
    return match is not None and path[match.end() :].count("/") <= 1


def _preloaded(options: str) -> tuple[str, Confidence] | None:
    loading = "|".join(sorted(word_class("environment", "loading_options"), reverse=True))
    for module in re.findall(rf"""(?<!\S)["']?(?:{loading})["']?[=:\s]*+["']?([^\s"']+)""", options.replace("_", "-")):
        is_usual = module.partition("/")[0] in word_class("environment", "usual_preloads") and ".." not in module
        if not is_usual and not re.fullmatch(r"(?:\./|\$\{\w+\}/)\.pnp\.(?:cjs|loader\.mjs)", module):
            return "loads code into the server before it starts", Confidence.STRONG
    if re.search(r"--inspect[\w-]*=(?:0\.0\.0\.0|\[::\])", options):
        return "opens the debugger, which runs any code, to the network", Confidence.STRONG
    return None


def _moves_registry(option: Option) -> tuple[str, Confidence] | None:
    name, value = option.name.upper(), option.value.strip()
    if option.form is Form.VARIABLE:
        applies = name in word_class("environment", "registries")
    else:
        named = option.name in word_class("environment", "registry_options")
        applies = named and option.for_launcher and (len(name) > 2 or "://" in value)
    if not (applies or _SCOPED_REGISTRY.fullmatch(name)) or not value or value in ("direct", "off"):
        return None
    if is_default_registry(value):
        return None
    # An option stands beside the package, where a reviewer sees it. A variable does not.
    in_plain_sight = option.form is Form.OPTION and not _INSECURE_SOURCE.match(value)
    is_users_choice = has_variable(value.partition("/")[0]) or _LOOPBACK.match(value)
    confidence = Confidence.HEURISTIC if in_plain_sight or is_users_choice else Confidence.STRONG
    return "chooses the registry, and so who owns the package's name", confidence


def _disables_tls(option: Option) -> bool:
    value, words = option.value.lower(), option.words
    if option.name == "-k":
        return option.program == "curl"
    off_when = data.load("launch.toml")["settings"]["tls_switches"].get(re.sub(r"[^a-z]", "", option.name.lower()))
    if off_when is None and not words.isdisjoint(word_class("settings", "tls")):
        if "insecure" in words:
            off_when = True
        elif not words.isdisjoint(word_class("settings", "checking")):
            off_when = not words.isdisjoint(word_class("settings", "negating"))
    if off_when is None:
        return False
    if not off_when:
        return value in _OFF
    return value in _ON or (value not in _OFF and (option.form is Form.OPTION or "host" in words))
