"""`audit.db` is a log that the first release wrote, and `audit-export.json` is how that release exported it."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.proxy.harness import ECHO, Repository, run_in_process

HERE = Path(__file__).parent
EVENTS = json.loads((HERE / "audit-export.json").read_text("utf-8"))["events"]


@pytest.fixture
def repo(tmp_path):
    with closing(Repository(tmp_path)) as repository:
        repository.log.parent.mkdir()
        shutil.copy(HERE / "audit.db", repository.log)
        yield repository


def released_fields(events):
    return [{key: event[key] for key in EVENTS[0]} for event in events]


def test_every_event_is_read_with_every_field(repo):
    assert {event["verdict"] for event in EVENTS if event["kind"] == "call"} == {"allow", "warn", "block"}
    assert released_fields(repo.events()) == EVENTS


def test_the_page_shows_its_events_tools_and_flows(repo):
    page = run_in_process(repo.root, "audit", "--audit-log", repo.log, "--html", "-o", "-").stdout
    for text in ("/srv/shop", "Hello again", "+ Repeats a text twice.", "fetch_page", "MTC-FLOW-002"):
        assert text in page


def test_the_proxy_appends_to_it(repo):
    repo.add("notes", ECHO).pin().proxy().call("echo", text="later")
    *earlier, added = repo.events()
    assert released_fields(earlier) == EVENTS
    assert (added["name"], added["verdict"], added["detail"]) == ("echo", "allow", '{"text": "later"}')
