import os

import pytest

from tests.proxy.harness import Repository


@pytest.fixture(autouse=True)
def no_anthropic_variables(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def repo(tmp_path):
    repository = Repository(tmp_path / "repo")
    yield repository
    repository.close()
