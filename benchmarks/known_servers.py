"""The share of outside servers that the shipped table knows: `python benchmarks/known_servers.py FOLDER`.

FOLDER holds checkouts of application repositories. A server counts if a client loads it, and it is a package, an
image or a URL that is not on the developer's own machine.
"""

import sys
from collections import Counter
from pathlib import Path

import mcptrust

LOCAL = ("//localhost", "//127.0.0.1", "//[::1]", "//0.0.0.0")


def origin(server):
    if server.url:
        return None if any(host in server.url for host in LOCAL) else server.url.partition("?")[0]
    return server.package and server.package.key


def main(folder):
    entries, distinct, unknown = Counter(), Counter(), Counter()
    for checkout in sorted(Path(folder).iterdir()):
        servers = [one for one in mcptrust.scan_path(checkout).servers if one.client and one.use == "loaded"]
        found = [(name, one.capability_source == "known") for one in servers if (name := origin(one))]
        entries.update(is_known for _, is_known in found)
        distinct.update(is_known for _, is_known in set(found))
        unknown.update(name for name, is_known in set(found) if not is_known)
    for label, counts in (("entries", entries), ("once for each repository", distinct)):
        print(f"{label}: {counts[True]} of {counts.total()} known ({counts[True] / counts.total():.0%})")
    for name, count in unknown.most_common():
        print(f"{count:3} {name}")


if __name__ == "__main__":
    main(sys.argv[1])
