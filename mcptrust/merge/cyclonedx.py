"""An inventory as a CycloneDX 1.6 bill of materials. It holds no time or serial number, so it is reproducible."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from mcptrust.merge.actions import Repository, repositories
from mcptrust.model.location import Json
from mcptrust.model.report import AgentFileReport, Report, ServerReport
from mcptrust.model.target import Ecosystem, Package, Use
from mcptrust.reports import tables
from mcptrust.text.escape import harden_json
from mcptrust.version import VERSION

_PURL_TYPES = {Ecosystem.NPM: "npm", Ecosystem.PYPI: "pypi", Ecosystem.NUGET: "nuget", Ecosystem.GO: "golang"}
_MAX_VERSION = 1024
_ENDPOINT = re.compile(r"(?:https?|wss?)://[\w.-]+(?::\d+)?(?:/[\w.~/-]*)?", re.ASCII)


def render(report: Report) -> str:
    """A repository depends on the packages, services and agent files that it uses. Examples are left out."""
    components: dict[str, dict[str, Json]] = {}
    services: dict[str, dict[str, Json]] = {}
    dependencies = []
    for repository in sorted(repositories(report), key=lambda one: one.name):
        own = _repository(repository)
        components[own["bom-ref"]], used = own, set()
        for target in tables.targets(repository.report).values():
            for item in _items(target) if target.use is not Use.EXAMPLE else ():
                shared = (components if "type" in item else services).setdefault(item["bom-ref"], item)
                about = "; ".join([target.id, f"grade {target.score.grade}", *tables.traits(target)])
                shared.setdefault("properties", []).append({"name": "mcptrust:entry", "value": about})
                used.add(item["bom-ref"])
        dependencies.append({"ref": own["bom-ref"], "dependsOn": sorted(used)})
    bom = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [{"type": "application", "name": "mcptrust", "version": VERSION}]}},
        "components": [components[key] for key in sorted(components)],
        "services": [services[key] for key in sorted(services)],
        "dependencies": dependencies,
    }
    return harden_json(json.dumps(bom, indent=2, ensure_ascii=False)) + "\n"


def _repository(repository: Repository) -> Json:
    return {
        "bom-ref": f"repository:{repository.name}",
        "type": "application",
        "name": repository.name,
        "properties": [{"name": "mcptrust:verdict", "value": repository.verdict}],
    }


def _items(target: ServerReport | AgentFileReport) -> Iterable[dict[str, Json]]:
    """A server behind a bridge is both a package and a service."""
    if isinstance(target, AgentFileReport):
        yield {"bom-ref": f"file:{target.id}", "type": "file", "name": target.location.path, "description": target.kind}
        return
    if target.package:
        yield _package(target.package, target.package.version or (target.facts.version if target.facts else None))
    if target.url:
        yield _service(re.split("[?#]", target.url)[0])
    if not (target.package or target.url):
        yield {"bom-ref": f"server:{target.id}", "type": "application", "name": target.name}


def _service(url: str) -> Json:
    service = {"bom-ref": f"service:{url}", "name": url}
    # One with a variable or a placeholder in it is no valid address.
    return service | {"name": urlsplit(url).netloc, "endpoints": [url]} if _ENDPOINT.fullmatch(url) else service


def _package(package: Package, version: str | None) -> Json:
    component = {
        "bom-ref": f"package:{package.key}" + f"@{version}" * bool(version),
        "type": "container" if package.ecosystem is Ecosystem.OCI else "application",
        "name": package.name,
        "version": version and version[:_MAX_VERSION],
        "purl": _purl(package, version),
    }
    return {key: value for key, value in component.items() if value}


def _purl(package: Package, version: str | None) -> str | None:
    at = f"@{quote(version, safe='', errors='replace')}" if version else ""
    name = quote(package.name, errors="replace")
    if package.ecosystem is Ecosystem.OCI:
        host, slash, rest = name.partition("/")
        has_host = slash and ("." in host or "%3A" in host or host == "localhost")
        return f"pkg:docker/{rest}{at}?repository_url={host}" if has_host else f"pkg:docker/{name}{at}"
    return f"pkg:{_PURL_TYPES[package.ecosystem]}/{name}{at}" if package.ecosystem in _PURL_TYPES else None
