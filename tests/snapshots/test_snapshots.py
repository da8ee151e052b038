"""Every format of every small repository, against its reviewed text.

After a change of output, run these tests with `UPDATE_SNAPSHOTS=1`, and read the diff.
"""

import os
import re
from pathlib import Path

import pytest

from mcptrust import render
from mcptrust.reports import FORMATS
from tests.snapshots.repositories import REPOSITORIES

EXPECTED = Path(__file__).parent / "expected"
SUFFIXES = {"terminal": "txt", "markdown": "md", "badge": "badge.json", "github": "annotations.txt"}


def without_assets(page):
    """The style sheet and script are the same on every page, and the browser tests cover them."""
    page = re.sub(r"(?s)<(style|script)>.*?</\1>", r"<\1></\1>", page)
    return re.sub(r"sha256-[\w+/=]+", "sha256-HASH", page)


@pytest.mark.parametrize("repository", REPOSITORIES, ids=lambda build: build.__name__)
def test_every_format_is_as_reviewed(tmp_path, repository):
    root = tmp_path / "repository"
    root.mkdir()
    report = repository(root)
    for format in FORMATS:
        text = render(report, format)
        text = without_assets(text) if format == "html" else text
        file = EXPECTED / repository.__name__ / f"report.{SUFFIXES.get(format, format)}"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(text.encode())
        assert text == file.read_bytes().decode(), file.name
