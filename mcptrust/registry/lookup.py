"""Questions to the user's registries and OSV."""

from dataclasses import replace

from mcptrust.checks.supply.advisories import Advisory
from mcptrust.model.target import Ecosystem, Package
from mcptrust.registry import osv
from mcptrust.registry.configuration import NpmSetup, PipSetup
from mcptrust.registry.npm import Npm
from mcptrust.registry.release import Registry, Release
from mcptrust.registry.service import NotCheckedError, Services
from mcptrust.text.variables import has_variable, with_defaults

ECOSYSTEMS = (Ecosystem.NPM, Ecosystem.PYPI)
"""Those whose registries can be asked."""


class Lookup:
    """Every method raises `NotCheckedError` when it cannot tell."""

    def __init__(self, seconds: float) -> None:
        """Raises `McptrustError` if the user's own settings are broken."""
        npm, self._pip = NpmSetup(), PipSetup()
        self._services = Services(seconds, (*npm.ca_files, *self._pip.ca_files))
        self._npm = Npm(self._services, npm)

    def registry(self, package: Package) -> Registry:
        if package.ecosystem is Ecosystem.NPM:
            return self._npm
        from mcptrust.registry.pypi import PyPI

        return PyPI(self._services, self._pip)

    def release(self, package: Package) -> Release:
        """The release that a package, floating or pinned, stands for now."""
        requested = package.requested and with_defaults(package.requested)
        if has_variable(f"{package.name} {requested}"):
            raise NotCheckedError("a variable chooses its name or version")
        return self.registry(package).release(replace(package, requested=requested))

    def advisories(self, package: Package, version: str) -> list[Advisory]:
        return osv.further_advisories(self._services, package, version)
