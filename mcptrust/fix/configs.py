"""`mcptrust fix`: the safe rewrites for a repository's client configs. A waived or disabled finding is left alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcptrust.checks.config import LITERAL_SECRET
from mcptrust.checks.config.environment import names_registry
from mcptrust.checks.supply import UNPINNED
from mcptrust.checks.supply.advisories import MALWARE, VULNERABLE, advisory_findings
from mcptrust.checks.supply.names import FAKE_SCOPE, HOMOGLYPH, UNSCOPED
from mcptrust.collect.request import Request
from mcptrust.collect.rules import load_rules
from mcptrust.collect.targets import find_targets
from mcptrust.enforce.assess import assess
from mcptrust.fix.diff import diff
from mcptrust.fix.editor import Editing, Editor
from mcptrust.fix.secrets import Names, UnfixableError, refer
from mcptrust.fix.versions import Versions, set_version
from mcptrust.inputs.files import WorkTree
from mcptrust.model.errors import McptrustError
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Gap, Severity
from mcptrust.model.location import dotted, value_at
from mcptrust.model.target import Ecosystem, Package, Target
from mcptrust.reports.common import needs_rotation
from mcptrust.text.atomic import write_atomically
from mcptrust.text.secrets import UNSURE, entry_secrets

FIXABLE = (LITERAL_SECRET, VULNERABLE, UNPINNED)
_IMITATIONS = {rule.id for rule in (MALWARE, FAKE_SCOPE, UNSCOPED, HOMOGLYPH)}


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
    lookup = None
    if request.access.online:
        from mcptrust.registry.lookup import Lookup

        lookup = Lookup(request.access.timeout)
    versions = Versions(lookup)
    configured = [target for target in inventory.targets if target.is_server and target.client and target.launch]
    targets = [_with_advisories(target, versions) for target in configured]
    report = assess(targets, rules, file_findings=inventory.findings)
    fixer = _Fixer(versions, [finding for finding in report.findings if not finding.waiver or needs_rotation(finding)])
    fixer.plan.notes += _postponed(report.findings)
    by_path: dict[str, list[Target]] = {}
    for target in targets:
        by_path.setdefault(target.path, []).append(target)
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
        editor.run(fixer.fix(editor, target) for target in by_path[path])
        if editor.content != before:
            fixer.plan.rewrites.append(Rewrite(real[path], before, editor.content, (*diff(original, editor.document),)))
    return replace(
        fixer.plan, fixed=sorted(fixer.plan.fixed), notes=[*dict.fromkeys([*fixer.plan.notes, *versions.notes])]
    )


def _postponed(findings: Sequence[Finding]) -> Iterator[str]:
    """A baseline waives a vulnerable version without anyone having chosen to keep it."""
    for one in findings:
        if one.rule == VULNERABLE.id and one.waiver and one.waiver.expires:
            advice = f"Remove the waiver at {one.waiver.location} to have it raised."
            yield f"{one.server}: a vulnerable version is waived until {one.waiver.expires}. {advice}"


def _with_advisories(target: Target, versions: Versions) -> Target:
    """OSV's findings join the others before the waivers are applied."""
    found = [
        finding
        for one in _packages(target)
        if one.version
        for finding in advisory_findings(one, one.version, versions.advisories(one, one.version), target.location)
    ]
    return replace(target, listings=(), findings=(*target.findings, *found))


def _packages(target: Target) -> tuple[Package, ...]:
    return target.launch.packages if target.launch else ()


class _Fixer:
    def __init__(self, versions: Versions, findings: Sequence[Finding]) -> None:
        self.plan = Plan()
        self._versions = versions
        self._names = Names()
        self._open = {(one.server, one.rule, one.field) for one in findings}
        self._with_secrets = {one.server for one in findings if one.rule == LITERAL_SECRET.id}
        self._suspect = {(one.server, one.field) for one in findings if _is_squat(one)}
        for one in findings:
            if one.gap is Gap.UNREADABLE:
                self.plan.left.append(f"{one.server or one.location}: {one.message}")

    def fix(self, editor: Editor, target: Target) -> Editing[None]:
        yield from self._secrets(editor, target)
        for package in _packages(target):
            try:
                if done := (yield from self._version(editor, target, package)):
                    self.plan.fixed.append(f"{target.id}: {done}")
            except UnfixableError as error:
                self.plan.left.append(f"{target.id}: {package.name}: {error}.")

    def _secrets(self, editor: Editor, target: Target) -> Editing[None]:
        entry = value_at(editor.document.value, target.location.pointer)
        if entry is None:
            if target.id in self._with_secrets:
                self.plan.left.append(f"{target.id}: it is written inside a string; replace its secrets by hand.")
            return
        # From the right, so that the offsets of the others hold.
        for secret in sorted(entry_secrets(entry), key=lambda one: -one.start):
            place = dotted(secret.pointer)
            still_there = str(value_at(editor.document.value, (*target.location.pointer, *secret.pointer)))
            if (target.id, LITERAL_SECRET.id, place) not in self._open or not still_there.startswith(
                secret.text, secret.start
            ):
                continue
            if secret.kind == UNSURE:
                self.plan.notes.append(f"{target.id}: {place} may be a secret. If it is, replace it by hand.")
                continue
            try:
                name = yield from refer(editor, target, secret, self._names)
            except UnfixableError as error:
                self.plan.left.append(f"{target.id}: {place}: {error}, and rotate it.")
            else:
                advice = f"Rotate the old secret, and set {name} to the new one."
                self.plan.fixed.append(f"{target.id}: {place} now comes from {name}. {advice}")

    def _version(self, editor: Editor, target: Target, package: Package) -> Editing[str | None]:
        place = dotted(package.pointer) or None
        is_vulnerable = (target.id, VULNERABLE.id, place) in self._open
        if (target.id, place) in self._suspect:
            raise UnfixableError("it is malware or imitates another package; `mcptrust scan` says which")
        if package.version and is_vulnerable:
            current = package.version
        elif (target.id, UNPINNED.id, place) not in self._open:
            return None
        elif self._versions.can_resolve(package):
            if target.launch and names_registry(target.launch):
                raise UnfixableError("the entry names its own registry, which is never asked; pin it by hand")
            current = self._versions.published(package)
        else:
            offline = package.ecosystem in (Ecosystem.NPM, Ecosystem.PYPI)
            by_hand = f"{target.id}: pin {package.name} by hand; only npm and PyPI are looked up."
            self.plan.notes.append("Floating versions are pinned only with --online." if offline else by_hand)
            return None
        version = self._versions.clear(package, current)
        yield from set_version(editor, target, package, version)
        if version == current:
            return f"{package.name} is pinned to {version}."
        return f"{package.name} is raised from {current} to {version}, the lowest version with no known advisory."


def _is_squat(finding: Finding) -> bool:
    """Pinning such a package would make it look approved."""
    is_sure = finding.severity is Severity.HIGH and finding.confidence is not Confidence.HEURISTIC
    return is_sure and finding.rule in _IMITATIONS
