import pytest

from tests.github.fake import FakeGitHub
from tests.github.harness import Repository


@pytest.fixture
def github():
    with FakeGitHub() as fake:
        yield fake


@pytest.fixture
def repo(github, tmp_path, request):
    """Runs the action in its container under the marker `image`, and otherwise as a process."""
    repository = Repository(github, tmp_path)
    repository.mode = "image" if request.node.get_closest_marker("image") else "process"
    return repository


@pytest.fixture
def inline(github, tmp_path):
    """Runs the action in the test's own process, where its waits can be counted and not waited."""
    repository = Repository(github, tmp_path)
    repository.mode = "inline"
    return repository
