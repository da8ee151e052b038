"""The inputs that reach beyond the checkout: `run`, `env`, `online` and `probe`."""

import socket
import stat
import tempfile
import uuid
from pathlib import Path

import pytest

from tests import image
from tests.client.support import plain_mcp, serve
from tests.github.fake import TOKEN
from tests.github.harness import POISONED, config
from tests.support import fake_token, write

# Not named .py, or tools would be read from its source too, and not only from what it lists.
CURIOUS = {
    "server.txt": Path(__file__).with_name("curious_server.py").read_text(),
    ".mcp.json": {"mcpServers": {"curious": {"command": "python", "args": ["server.txt"]}}},
}


def tools(result):
    return {one["name"]: {tool["name"] for tool in one["tools"]} for one in result.report["servers"]}


@pytest.mark.image
def test_a_started_server_reaches_no_credential_and_no_docker_socket(repo, tmp_path):
    def credentials(job):
        header = f"[http]\n\textraheader = AUTHORIZATION: basic {TOKEN}\n"
        write(job, {"runner_temp/git-credentials.config": header, "home/.npmrc": "", "workspace/.git/config": header})

    witness = tmp_path / "witness"
    witness.mkdir()
    witness.chmod(0o777)
    # A socket's path must be short. This one is open to everyone, as on a careless self-hosted runner.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as stand_in:
        stand_in.bind(f"{folder}/socket")
        stand_in.listen()
        Path(folder, "socket").chmod(0o666)
        result = repo.run(
            repo.push(CURIOUS),
            prepare=credentials,
            options=[f"--volume={folder}/socket:/var/run/docker.sock", f"--volume={witness}:/witness"],
            variables=dict.fromkeys(["EXAMPLE_NAMED", "EXAMPLE_OTHER", "ACTIONS_RUNTIME_TOKEN"], fake_token()),
            run="true",
            env="EXAMPLE_NAMED",
        )
    assert tools(result) == {"curious": {"uid65534", "EXAMPLE_NAMED", "workspace"}}
    assert list(witness.iterdir()) == []
    assert repo.github.uploads[0]["sarif"]["runs"][0]["automationDetails"]["id"] == "mcptrust-live/"
    for path in (result.workspace.parent / "runner_temp", result.workspace / ".git/config"):
        assert path.stat().st_mode & stat.S_IROTH


@pytest.mark.image
def test_npx_and_uvx_start_published_servers(repo):
    servers = {
        "memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory@2026.8.31"]},
        "git": {"command": "uvx", "args": ["mcp-server-git==2026.10.19", "--repository", "."]},
    }
    trust = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], image.CERTIFICATES)
    result = repo.run(repo.push({".mcp.json": {"mcpServers": servers}}), variables=trust, run="true")
    assert "read_graph" in tools(result)["memory"], result.log
    assert "git_status" in tools(result)["git"], result.log


@pytest.mark.image
def test_a_cancelled_run_ends_and_opens_the_runners_files_again(repo):
    def cancel(request):
        image.podman("kill", "--signal=TERM", name)

    name = f"mcptrust-{uuid.uuid4()}"
    with serve(cancel) as site:
        script = f"import time, urllib.request as r\ntry: r.urlopen('{site.url}')\nfinally: time.sleep(50)"
        files = {"server.txt": script, ".mcp.json": CURIOUS[".mcp.json"]}
        result = repo.run(repo.push(files), options=[f"--name={name}"], run="true")
    assert (result.status, result.said("error")) == (2, "the run was cancelled")
    assert (result.workspace.parent / "runner_temp").stat().st_mode & stat.S_IROTH


def test_no_server_is_started_for_a_fork(inline):
    inline.push({"README.md": "Hello\n"})
    result = inline.run(inline.propose(CURIOUS, fork=True), run="true")
    assert "`run: true` is skipped for a pull request from a fork" in result.said("notice")
    assert [one["coverage"] for one in result.report["servers"]] == ["launch-only"]
    assert inline.github.uploads[0]["sarif"]["runs"][0]["automationDetails"]["id"] == "mcptrust/"


def test_probe_findings_stand_at_the_config_entry_or_else_at_the_workflow(inline, monkeypatch):
    monkeypatch.setattr("mcptrust.probe.exchange.INTERVAL", 0)

    def poisoned(request):
        return plain_mcp(request, POISONED["description"])

    with serve(plain_mcp) as named, serve(poisoned) as unnamed:
        workflow = f"name: MCP\njobs:\n  probe: |\n    {named.url}\n    {unnamed.url}\n"
        inline.push({".mcp.json": {"mcpServers": {"ours": {"url": named.url}}}, ".github/workflows/mcp.yml": workflow})
        result = inline.run(inline.propose({"README.md": "Hello\n"}), probe=f"{named.url}\n{unnamed.url}\n")
    found = [one for one in result.report["findings"] if one["rule"].startswith("MTC-HTTP")]
    assert {(one["location"]["path"], one["location"]["line"], one["status"]) for one in found} == {
        (".mcp.json", 3, "new"),
        (".github/workflows/mcp.yml", 5, "new"),
    }
    assert {one["status"] for one in result.report["findings"] if one["rule"] == "MTC-INJ-POISON"} == {"new"}
    assert "Endpoint checks" in inline.comments[0]
    (run,) = inline.github.uploads[0]["sarif"]["runs"]
    assert run["automationDetails"]["id"] == "mcptrust-probe/"
    assert all(one["partialFingerprints"]["primaryLocationLineHash"] for one in run["results"])


@pytest.mark.image
def test_online_asks_the_jobs_registry_and_not_the_repositorys(repo):
    with serve(lambda request: (200, {}, {"versions": {}})) as ours, serve(lambda request: None) as theirs:
        event = repo.push({".mcp.json": config(), ".npmrc": f"registry={theirs.origin}\n"})
        variables = {"NPM_CONFIG_REGISTRY": ours.origin, "MCPTRUST_OSV_URL": ours.origin}
        result = repo.run(event, variables=variables, online="true")
    assert "MTC-SUP-015" in {one["rule"] for one in result.report["findings"]}
    assert (ours.seen[0].path.lower(), theirs.seen) == ("/@acme%2fnotes-mcp", [])
    assert repo.github.uploads[0]["sarif"]["runs"][0]["automationDetails"]["id"] == "mcptrust-online/"
