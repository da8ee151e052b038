"""How a NuGet package's name is really spelt. NuGet ignores letter case, and OSV does not."""

import os
import re
from contextlib import suppress
from urllib.parse import quote

from mcptrust.registry.configuration import nuget_sources, real_home
from mcptrust.registry.service import NotCheckedError, Services, member

_WHO = "the NuGet feed"


def published_name(services: Services, name: str, version: str) -> str | None:
    """From the package's manifest in the first of the user's feeds that has it."""
    for source in nuget_sources(os.environ, real_home()):
        with suppress(NotCheckedError):
            resources = member(services.json(_WHO, source, {}), "resources", list)
            for resource in (one for one in resources if member(one, "@type", str) == "PackageBaseAddress/3.0.0"):
                folder, lower = member(resource, "@id", str).rstrip("/"), quote(name.lower(), safe="")
                url = f"{folder}/{lower}/{quote(version.lower(), safe='')}/{lower}.nuspec"
                manifest = services.document(_WHO, url, {})[0].decode(errors="replace")
                if found := re.search(rf"<id>\s*({re.escape(name)})\s*</id>", manifest, re.IGNORECASE):
                    return found[1]
    return None
