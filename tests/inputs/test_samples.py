"""Files from public repositories, against their model-labelled answers."""

import json

from tests.inputs.helpers import found, statuses
from tests.support import SHARED, needs_shared

# The labels leave out a shadowed entry, and a Smithery file because it gives its server no name. We judge both.
UNLABELLED = {"59-goose": {"pdfreader (duplicate 1)"}, "69-smithery": {"smithery"}, "70-smithery": {"smithery"}}


def as_label(target):
    launch, package = target.launch, target.launch.package
    return {
        "transport": launch.transport,
        "package": package and package.name,
        "ecosystem": package and package.ecosystem,
        "version": package and package.version,
        "pinned": package and package.pinned,
        "url": launch.url,
        "disabled": target.disabled,
    }


@needs_shared
def test_every_sample_gives_its_labelled_servers(tmp_path):
    samples = [json.loads(line) for line in (SHARED / "data/configs.jsonl").read_bytes().splitlines()]
    assert len(samples) == 75
    for sample in samples:
        name, path = sample["id"], sample["file"]
        inventory = found(tmp_path / name, {path: sample["text"]})
        servers = {target.name: as_label(target) for target in inventory.targets if target.launch}
        assert servers.keys() - sample["servers"].keys() == UNLABELLED.get(name, set()), name
        assert {key: servers.get(key) for key in sample["servers"]} == sample["servers"], name
        tools = [item for target in inventory.targets for listing in target.listings for item in listing.tools]
        assert len(tools) == sample.get("tools", 0), name
        status = "unreadable" if sample.get("parse_error") else "scanned"
        assert statuses(inventory) == ({} if sample["kind"] == "not-mcp" else {path: status}), name
