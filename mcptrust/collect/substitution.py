"""Whether a launch that names a package would run something else, so that facts about that package do not apply."""

import re

from mcptrust.checks.config.environment import changes_what_runs
from mcptrust.checks.options import options_of
from mcptrust.commands.launchers import read_call
from mcptrust.commands.words import Word, program
from mcptrust.model.target import Ecosystem, FileRole, Launch, Package, Target, TargetFile
from mcptrust.text.identifiers import words_of

_SOURCE_SETTING = re.compile(r"(?i)(?!//)[^=:\s]*(?:registr|index|find-links|source|node.options)|\"?@[\w.-]+:registry")
_SETS_UP = frozenset({".", "cd", "export", "set", "source"})
_PASSES_ON = frozenset({"command", "line", "script", "tools"})
"""The kinds of launcher that only start what they are given."""
_SCOPE = re.compile(r'"?(@[\w.-]+):')


def substitution(target: Target) -> str | None:
    """The reason, as a clause. A remote server behind a bridge has one if the bridge has."""
    launch = target.launch
    if not (launch and (package := launch.package)):
        return None
    if launch.doubt or len(launch.packages) > 1 or _runs_another_program(target, launch, package):
        return "the launch runs more than that package, or another program"
    if any(map(changes_what_runs, options_of(target))):
        return "the launch chooses the registry, or loads other code"
    for file in target.files:
        if file.role in (FileRole.SCRIPT, FileRole.SOURCE):
            return f"{file.path} runs in its place, or beside it"
        if file.role is FileRole.PACKAGE_SETTINGS and _redirects(file, package):
            return f"{file.path} decides where the package comes from"
    return None


def _runs_another_program(target: Target, launch: Launch, package: Package) -> bool:
    if package.ecosystem is Ecosystem.OCI:
        return any(option.name == "--entrypoint" for option in options_of(target))
    own_words = set(words_of(package.name)) - {"mcp", "server"}
    for command in (one for one in launch.commands if one.argv):
        name, call = program(command.argv[0]), read_call([Word(word) for word in command.argv])
        kind = call.launcher.then if call else None
        is_wrapper = command is not launch.commands[-1] and (name in _SETS_UP or kind in _PASSES_ON)
        if not is_wrapper and kind != "package" and own_words.isdisjoint(words_of(name)):
            return True
    return False


def _redirects(file: TargetFile, package: Package) -> bool:
    """A registry for another npm scope does not."""
    for line in (file.text or "").splitlines():
        if f".{package.name} = " in line or line == f"name = {package.name}":
            return True
        scope = _SCOPE.match(line)
        if _SOURCE_SETTING.match(line) and (not scope or package.name.startswith(f"{scope[1]}/")):
            return True
    return False
