"""The launch rules on configs from public repositories."""

import json
import random
import re

from mcptrust.checks import config, network, supply
from mcptrust.checks.settings import Settings
from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import WorkTree
from tests.checks.launches import passes
from tests.support import SHARED, fake_token, needs_shared, write

pytestmark = needs_shared


def samples():
    return [json.loads(line) for line in (SHARED / "data/configs.jsonl").read_text().splitlines()]


def findings_by_server(root, sample, text):
    files, settings = WorkTree(write(root / sample["id"], {sample["file"]: text})), Settings()
    for one in discover(files, [""], excluded=lambda _: False).targets:
        yield [*supply.detect(one, settings), *network.detect(one, settings), *config.detect(one, settings, ())]


def test_every_real_launch_passes(tmp_path):
    servers = [found for sample in samples() for found in findings_by_server(tmp_path, sample, sample["text"])]
    assert len(servers) > 100
    assert [found for found in servers if not passes(found)] == []


def test_every_labelled_secret_is_found_once_it_looks_real(tmp_path):
    rng = random.Random(1)

    def real(fake):
        return fake_token("", len(fake[0]), rng.random())

    for sample in samples():
        if sample.get("literal_secrets"):
            text = re.sub(r'(?:FAKE|Fake)[FAKEake_-]*|0{4,}(?=[-"])', real, sample["text"])
            found = [one for server in findings_by_server(tmp_path, sample, text) for one in server]
            confirmed = [one for one in found if (one.rule, one.confidence) == ("MTC-CFG-001", "confirmed")]
            assert len(confirmed) == sample["literal_secrets"], sample["id"]
