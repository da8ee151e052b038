"""`--online`: what the registries and OSV say of each server's packages."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from mcptrust.checks.config.environment import names_registry
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location
from mcptrust.model.options import Access
from mcptrust.model.target import Observation, Package, Target
from mcptrust.policy.schema import Policy
from mcptrust.registry.inspection import inspect
from mcptrust.registry.lookup import Lookup

_AT_ONCE = 4


def observe(targets: Sequence[Target], policy: Policy, access: Access) -> dict[str, Observation]:
    """By target id. A package that several servers name is looked up once."""
    settings = Settings(protected_packages=tuple(policy.protected_packages))
    packages = list(dict.fromkeys(_unplaced(package) for target in targets for package in _packages(target)))
    lookup = Lookup(access.timeout)
    with ThreadPoolExecutor(_AT_ONCE) as pool:

        def look_up(package: Package) -> Observation:
            if access.progress:
                access.progress(f"looking up {package}")
            return inspect(lookup, package, settings)

        seen = dict(zip(packages, pool.map(look_up, packages), strict=True))
    return {target.id: _for_target(target, seen) for target in targets if _packages(target)}


def _packages(target: Target) -> tuple[Package, ...]:
    return target.launch.packages if target.launch else ()


def _unplaced(package: Package) -> Package:
    return replace(package, pointer=())


def _for_target(target: Target, seen: Mapping[Package, Observation]) -> Observation:
    """The server's own package gives the facts and the tools; its helpers and bridges add their findings."""
    packages = _packages(target)
    own = seen[_unplaced(packages[0])]
    notes = [note for package in packages for note in seen[_unplaced(package)].notes]
    if target.launch and names_registry(target.launch):
        notes.append("looked up in your registry, not in the one that the entry names")
    return replace(
        own,
        facts=own.facts and replace(own.facts, package=packages[0]),
        findings=tuple(_placed(target, seen)),
        notes=tuple(dict.fromkeys(notes)),
    )


def _placed(target: Target, seen: Mapping[Package, Observation]) -> Iterator[Finding]:
    for package in _packages(target):
        location = target.location.at(*package.pointer) if target.path else Location()
        yield from (replace(one, location=location) for one in seen[_unplaced(package)].findings)
