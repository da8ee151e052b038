"""Which programs and versions run where: a report's servers, regrouped."""

from collections import defaultdict
from dataclasses import dataclass

from mcptrust.model.report import Report, ServerReport


@dataclass(frozen=True, slots=True)
class Deployment:
    """One version of one program, and every entry that runs it. Its texts are not escaped."""

    program: str
    version: str
    servers: tuple[ServerReport, ...]

    @property
    def worst(self) -> ServerReport:
        return min(self.servers, key=lambda server: (server.score.grade, server.score.value))


def deployments(report: Report) -> list[Deployment]:
    groups: dict[tuple[str, str], list[ServerReport]] = defaultdict(list)
    for server in report.servers:
        groups[identify(server)].append(server)
    order = sorted(groups, key=lambda key: (key[1] == "local", key))
    return [Deployment(program, version, tuple(groups[program, version])) for program, version in order]


def identify(server: ServerReport) -> tuple[str, str]:
    """A server's URL, package or name, and its version. Behind a bridge, the URL is the server."""
    if server.url:
        return server.url.partition("?")[0], "remote"
    package = server.package
    if package is None:
        return server.name, "local"
    if package.pinned:
        return package.key, package.version or "digest"
    version = package.version or (server.facts and server.facts.version)
    return package.key, f"{version} (unpinned)" if version else "unpinned"
