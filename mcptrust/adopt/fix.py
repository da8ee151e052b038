"""`mcptrust fix`: the safe rewrites for a repository's client configs. A waived or disabled finding is left alone."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcptrust.adopt.fix_diff import diff
from mcptrust.adopt.fix_editor import Editing, Editor, value_at
from mcptrust.adopt.fix_secrets import Names, UnfixableError, refer
from mcptrust.adopt.fix_versions import Versions, set_version
from mcptrust.detectors.config.environment import names_registry
from mcptrust.detectors.supply.advisories import advisory_findings
from mcptrust.gate.assess import assess
from mcptrust.gate.files import find_targets
from mcptrust.gate.request import Request
from mcptrust.gate.rules import load_rules
from mcptrust.inputs.files import WorkTree
from mcptrust.model.errors import McptrustError
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import dotted
from mcptrust.model.surface import Ecosystem, Package, Surface
from mcptrust.text.atomic import write_atomically
from mcptrust.text.secrets import UNSURE, entry_secrets


@dataclass(frozen=True, slots=True)
class Rewrite:
    file: Path
    before: bytes = field(repr=False)
    after: bytes = field(repr=False)
    diff: tuple[str, ...]

    def write(self) -> None:
        if WorkTree(self.file.parent).read(self.file.name) != self.before:
            raise McptrustError("it changed meanwhile, and was left as it is; run the command again", str(self.file))
        write_atomically(self.file, self.after)


@dataclass(slots=True)
class Plan:
    """Its texts hold no secret, and are not escaped."""

    rewrites: list[Rewrite] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What needs a person."""
    notes: list[str] = field(default_factory=list)


def plan_fixes(request: Request) -> Plan:
    """Nothing is written."""
    if request.typed:
        raise McptrustError("fix rewrites files; give it a folder or a config file")
    files = WorkTree(request.root)
    rules = load_rules(files, request)
    inventory = find_targets(files, request, rules, {}).inventory
    with ExitStack() as stack:
        lookup = None
        if request.access.online:
            from mcptrust.registry.lookup import open_lookup

            lookup = stack.enter_context(open_lookup(request.access.timeout))
        versions = Versions(lookup)
        configured = [surface for surface in inventory.surfaces if surface.client and surface.launch]
        surfaces = [_with_advisories(surface, versions) for surface in configured]
        report = assess(surfaces, rules, file_findings=inventory.findings)
        fixer = _Fixer(versions, [finding for finding in report.findings if not finding.waiver])
        by_path: dict[str, list[Surface]] = {}
        for surface in surfaces:
            by_path.setdefault(surface.path, []).append(surface)
        # A file that links lead to is rewritten once, for the client that it belongs to.
        real = {path: (request.root / path).resolve() for path in by_path}
        is_link = {path: file != request.root.resolve() / path for path, file in real.items()}
        owners = {real[path]: path for path in sorted(real, key=lambda path: (is_link[path], path), reverse=True)}
        for path in sorted(owners.values()):
            before = files.read(path) or b""
            editor = Editor.open(before, inventory.documents[path])
            if editor is None:
                raise McptrustError("it changed while it was read; run the command again", path)
            original = editor.document
            editor.run(fixer.fix(editor, surface) for surface in by_path[path])
            if editor.content != before:
                fixer.plan.rewrites.append(
                    Rewrite(real[path], before, editor.content, (*diff(original, editor.document),))
                )
    return replace(
        fixer.plan, fixed=sorted(fixer.plan.fixed), notes=[*dict.fromkeys([*fixer.plan.notes, *versions.notes])]
    )


def _with_advisories(surface: Surface, versions: Versions) -> Surface:
    """OSV's findings join the others before the waivers are applied."""
    found = [
        finding
        for one in _packages(surface)
        if one.version
        for finding in advisory_findings(one, one.version, versions.advisories(one, one.version), surface.location)
    ]
    return replace(surface, listings=(), findings=(*surface.findings, *found))


def _packages(surface: Surface) -> tuple[Package, ...]:
    return surface.launch.packages if surface.launch else ()


class _Fixer:
    def __init__(self, versions: Versions, findings: Sequence[Finding]) -> None:
        self.plan = Plan()
        self._versions = versions
        self._names = Names()
        self._open = {(one.server, one.rule, one.field) for one in findings}
        self._with_secrets = {one.server for one in findings if one.rule == "MTC-CFG-001"}
        self._suspect = {(one.server, one.field) for one in findings if _is_squat(one)}
        for one in findings:
            if one.rule == "MTC-META-002":
                self.plan.left.append(f"{one.server or one.location}: {one.message}")

    def fix(self, editor: Editor, surface: Surface) -> Editing[None]:
        yield from self._secrets(editor, surface)
        for package in _packages(surface):
            try:
                if done := (yield from self._version(editor, surface, package)):
                    self.plan.fixed.append(f"{surface.id}: {done}")
            except UnfixableError as error:
                self.plan.left.append(f"{surface.id}: {package.name}: {error}.")

    def _secrets(self, editor: Editor, surface: Surface) -> Editing[None]:
        entry = value_at(editor.document.value, surface.location.pointer)
        if entry is None:
            if surface.id in self._with_secrets:
                self.plan.left.append(f"{surface.id}: it is written inside a string; replace its secrets by hand.")
            return
        # From the right, so that the offsets of the others hold.
        for secret in sorted(entry_secrets(entry), key=lambda one: -one.start):
            place = dotted(secret.pointer)
            still_there = str(value_at(editor.document.value, (*surface.location.pointer, *secret.pointer)))
            if (surface.id, "MTC-CFG-001", place) not in self._open or not still_there.startswith(
                secret.text, secret.start
            ):
                continue
            if secret.kind == UNSURE:
                self.plan.notes.append(f"{surface.id}: {place} may be a secret. If it is, replace it by hand.")
                continue
            try:
                name = yield from refer(editor, surface, secret, self._names)
            except UnfixableError as error:
                self.plan.left.append(f"{surface.id}: {place}: {error}, and rotate it.")
            else:
                advice = f"Rotate the old secret, and set {name} to the new one."
                self.plan.fixed.append(f"{surface.id}: {place} now comes from {name}. {advice}")

    def _version(self, editor: Editor, surface: Surface, package: Package) -> Editing[str | None]:
        place = dotted(package.pointer) or None
        is_vulnerable = (surface.id, "MTC-NET-001", place) in self._open
        if (surface.id, place) in self._suspect:
            raise UnfixableError("it is malware or imitates another package; `mcptrust scan` says which")
        if package.version and is_vulnerable:
            current = package.version
        elif (surface.id, "MTC-SUP-013", place) not in self._open:
            return None
        elif self._versions.can_resolve(package):
            if surface.launch and names_registry(surface.launch):
                raise UnfixableError("the entry names its own registry, which is never asked; pin it by hand")
            current = self._versions.published(package)
        else:
            offline = package.ecosystem in (Ecosystem.NPM, Ecosystem.PYPI)
            by_hand = f"{surface.id}: pin {package.name} by hand; only npm and PyPI are looked up."
            self.plan.notes.append("Floating versions are pinned only with --online." if offline else by_hand)
            return None
        version = self._versions.clear(package, current)
        yield from set_version(editor, surface, package, version)
        if version == current:
            return f"{package.name} is pinned to {version}."
        return f"{package.name} is raised from {current} to {version}, the lowest version with no known advisory."


def _is_squat(finding: Finding) -> bool:
    """Pinning such a package would make it look approved."""
    is_sure = finding.severity is Severity.HIGH and finding.confidence is not Confidence.HEURISTIC
    return is_sure and "MTC-SUP-001" <= finding.rule <= "MTC-SUP-004"
