"""One session with the user's registries and OSV."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from mcptrust.checks.supply.advisories import Advisory
from mcptrust.model.target import Ecosystem, Package
from mcptrust.registry import osv
from mcptrust.registry.configuration import NpmSetup, PipSetup
from mcptrust.registry.npm import Npm
from mcptrust.registry.release import Registry, Release
from mcptrust.registry.web import NotCheckedError, Web
from mcptrust.text.variables import has_variable, with_defaults

ECOSYSTEMS = (Ecosystem.NPM, Ecosystem.PYPI)
"""Those whose registries can be asked."""


class Lookup:
    """Every method raises `NotCheckedError` when it cannot tell."""

    def __init__(self, web: Web, npm: NpmSetup, pip: PipSetup) -> None:
        self._web = web
        self._npm = Npm(web, npm)
        self._pip = pip

    def registry(self, package: Package) -> Registry:
        if package.ecosystem is Ecosystem.NPM:
            return self._npm
        from mcptrust.registry.pypi import PyPI

        return PyPI(self._web, self._pip)

    def release(self, package: Package) -> Release:
        """The release that a package, floating or pinned, stands for now."""
        requested = package.requested and with_defaults(package.requested)
        if has_variable(f"{package.name} {requested}"):
            raise NotCheckedError("a variable chooses its name or version")
        return self.registry(package).release(replace(package, requested=requested))

    def advisories(self, package: Package, version: str) -> list[Advisory]:
        return osv.further_advisories(self._web, package, version)


@contextmanager
def open_lookup(seconds: float) -> Iterator[Lookup]:
    """Raises `McptrustError` if the user's own settings are broken."""
    npm, pip = NpmSetup(), PipSetup()
    with closing(Web(seconds, [*npm.ca_files, *pip.ca_files])) as web:
        yield Lookup(web, npm, pip)
