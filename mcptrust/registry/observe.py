"""`--online`: what the registries and OSV say of each server's packages."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from mcptrust.detectors.config.environment import names_registry
from mcptrust.detectors.settings import Settings
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location
from mcptrust.model.options import Access
from mcptrust.model.surface import Observation, Package, Surface
from mcptrust.policy.schema import Policy
from mcptrust.registry.inspection import inspect
from mcptrust.registry.lookup import open_lookup

_AT_ONCE = 4


def observe(surfaces: Sequence[Surface], policy: Policy, access: Access) -> dict[str, Observation]:
    """By surface id. A package that several servers name is looked up once."""
    settings = Settings(protected_packages=tuple(policy.protected_packages))
    packages = list(dict.fromkeys(_unplaced(package) for surface in surfaces for package in _packages(surface)))
    with open_lookup(access.timeout) as lookup, ThreadPoolExecutor(_AT_ONCE) as pool:

        def look_up(package: Package) -> Observation:
            if access.progress:
                access.progress(f"looking up {package}")
            return inspect(lookup, package, settings)

        seen = dict(zip(packages, pool.map(look_up, packages), strict=True))
    return {surface.id: _for_surface(surface, seen) for surface in surfaces if _packages(surface)}


def _packages(surface: Surface) -> tuple[Package, ...]:
    return surface.launch.packages if surface.launch else ()


def _unplaced(package: Package) -> Package:
    return replace(package, pointer=())


def _for_surface(surface: Surface, seen: Mapping[Package, Observation]) -> Observation:
    """The server's own package gives the facts and the tools; its helpers and bridges add their findings."""
    packages = _packages(surface)
    own = seen[_unplaced(packages[0])]
    notes = [note for package in packages for note in seen[_unplaced(package)].notes]
    if surface.launch and names_registry(surface.launch):
        notes.append("looked up in your registry, not in the one that the entry names")
    return replace(
        own,
        facts=own.facts and replace(own.facts, package=packages[0]),
        findings=tuple(_placed(surface, seen)),
        notes=tuple(dict.fromkeys(notes)),
    )


def _placed(surface: Surface, seen: Mapping[Package, Observation]) -> Iterator[Finding]:
    for package in _packages(surface):
        location = surface.location.at(*package.pointer) if surface.path else Location()
        yield from (replace(one, location=location) for one in seen[_unplaced(package)].findings)
