from pathlib import Path

from tests.real_servers import NODE_SERVERS, PYTHON_SERVERS, install_npm, install_python
from tests.source import published
from tests.support import PROJECT

install_npm(Path(__file__).parent, NODE_SERVERS)
install_python(PROJECT / "requirements" / "servers.txt", PYTHON_SERVERS)
published.install()
