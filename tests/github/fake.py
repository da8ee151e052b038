"""A stateful GitHub on loopback. Its repositories are real git repositories.

Every request is checked against GitHub's OpenAPI description where that is at hand, and against the limits that the
description leaves out. Whatever breaks either is kept in `faults`.
"""

import base64
import gzip
import json
import re
import ssl
import subprocess
import threading
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support import SHARED, fake_token, git

TOKEN = fake_token("ghs_", seed=7)
BOT = "github-actions[bot]"
DENIED = 403, {"message": "Resource not accessible by integration"}
NOT_FOUND = 404, {"message": "Not Found"}

REPO = "/repos/{owner}/{repo}"
ROUTES = {
    "tree": ("GET", REPO + "/git/trees/{tree_sha}", "contents"),
    "blob": ("GET", REPO + "/git/blobs/{file_sha}", "contents"),
    "commit": ("GET", REPO + "/commits/{ref}", "contents"),
    "compare": ("GET", REPO + "/compare/{basehead}", "contents"),
    "pull": ("GET", REPO + "/pulls/{pull_number}", "pull-requests"),
    "list_reviews": ("GET", REPO + "/pulls/{pull_number}/reviews", "pull-requests"),
    "permission": ("GET", REPO + "/collaborators/{username}/permission", None),
    "list_comments": ("GET", REPO + "/issues/{issue_number}/comments", "pull-requests"),
    "create_comment": ("POST", REPO + "/issues/{issue_number}/comments", "pull-requests"),
    "edit_comment": ("PATCH", REPO + "/issues/comments/{comment_id}", "pull-requests"),
    "delete_comment": ("DELETE", REPO + "/issues/comments/{comment_id}", "pull-requests"),
    "upload": ("POST", REPO + "/code-scanning/sarifs", "security-events"),
    "upload_status": ("GET", REPO + "/code-scanning/sarifs/{sarif_id}", "security-events"),
    "tarball": ("GET", REPO + "/tarball/{ref}", "contents"),
    "archive": ("GET", "/_codeload/{owner}/{repo}/{ref}", None),
    "user": ("GET", "/user", None),
    "graphql": ("POST", "/graphql", None),
}
UNDESCRIBED = ("tarball", "archive", "graphql")
"""These are not in the part of the description that is at hand."""


@cache
def description():
    file = SHARED / "data/github-rest-subset.openapi.json"
    return json.loads(file.read_bytes()) if file.exists() else None


def check_request(verb, template, query, body):
    from openapi_schema_validator import OAS30Validator

    components = description()["components"]
    operation = description()["paths"][template][verb.lower()]
    declared = [
        components["parameters"][one["$ref"].split("/")[-1]] if "$ref" in one else one
        for one in operation.get("parameters", [])
    ]
    assert set(query) <= {one["name"] for one in declared if one["in"] == "query"}, query
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        OAS30Validator({**schema, "components": components}).validate(body)
    else:
        assert body is None


def account(login):
    return login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


@dataclass
class Failure:
    """An answer to give in place of a route's own. With `lands`, the request takes effect first."""

    status: int
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    times: int = 1000
    lands: bool = False


class FakeGitHub:
    def __init__(self):
        self.repositories = {}
        self.pulls = {}
        self.reviews = {}
        self.comments = []
        self.uploads = []
        self.requests = []
        self.faults = []
        self.failures = {}
        self.roles = {}
        self.permissions = {"contents": "read", "pull-requests": "write", "security-events": "write"}
        self.identity = BOT
        self.prefix = ""
        self.tree_limit = 100_000
        self.commit_limit = 10_000
        self.processing = ["complete"]
        self._scheme = "http"
        self._ids = iter(range(1000, 10**6))
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.github = self

    def use_tls(self, pem):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._scheme = "https"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self):
        return f"{self._scheme}://127.0.0.1:{self._server.server_port}{self.prefix}"

    def add_comment(self, number, login, body):
        self.comments.append({"id": next(self._ids), "issue": number, "user": account(login), "body": body})
        return self.comments[-1]

    def add_review(self, number, login, state="APPROVED"):
        review = {"user": account(login), "state": state, "commit_id": self.pulls[number]["head"]["sha"]}
        self.reviews.setdefault(number, []).append(review)
        return review

    def answer(self, verb, target, authorization, body):
        """(status, body) or (status, body, headers)."""
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        for name, (method, template, scope) in ROUTES.items():
            prefix = self.prefix.removesuffix("/v3") if name == "graphql" else self.prefix
            match = re.fullmatch(
                prefix + re.sub(r"\{\w+\}", "([^/]+)", template.replace("{basehead}", "(.+)")), url.path
            )
            if method != verb or not match:
                continue
            self.requests.append(name)
            if description() and name not in UNDESCRIBED:
                check_request(verb, template, query, body)
            if authorization != f"token {TOKEN}":
                return 401, {"message": "Bad credentials"}
            if scope and self.permissions.get(scope) not in (("read", "write") if verb == "GET" else ("write",)):
                return DENIED
            return self._route(name, list(map(unquote, match.groups())), query, body)
        raise AssertionError(f"no such operation: {verb} {target}")

    def _route(self, name, parts, query, body):
        failure = self.failures.get(name)
        failing = failure and failure.times > 0
        if not failing or failure.lands:
            try:
                folder = parts and self.repositories["/".join(parts[:2])]
            except KeyError:
                return NOT_FOUND
            try:
                result = getattr(self, f"_{name}")(folder, *parts[2:], query=query, body=body)
            except subprocess.CalledProcessError:
                return NOT_FOUND
        if failing:
            failure.times -= 1
            return failure.status, {"message": failure.message}, failure.headers
        return result

    def _page(self, items, query, wrap=list):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        more = {"Link": f'<{self.url}/next?page={page + 1}>; rel="next"'} if len(items) > size * page else {}
        return 200, wrap(items[size * (page - 1) : size * page]), more

    def _tree(self, folder, ref, query, body):
        listed = git(folder, "ls-tree", "-z", "-l", *(["-r", "-t"] if "recursive" in query else []), ref)
        entries = []
        for line in filter(None, listed.split("\0")):
            facts, _, path = line.partition("\t")
            mode, kind, sha, size = facts.split()
            entries.append({"path": path, "mode": mode, "type": kind, "sha": sha})
            if kind == "blob":
                entries[-1]["size"] = int(size)
        return 200, {"sha": ref, "tree": entries[: self.tree_limit], "truncated": len(entries) > self.tree_limit}

    def _blob(self, folder, sha, query, body):
        content = subprocess.run(["git", "cat-file", "blob", sha], cwd=folder, check=True, capture_output=True).stdout
        return 200, {"sha": sha, "encoding": "base64", "content": base64.encodebytes(content).decode()}

    def _tarball(self, folder, ref, query, body):
        name = next(name for name, one in self.repositories.items() if one == folder)
        return 302, None, {"Location": f"{self.url}/_codeload/{name}/{ref}"}

    def _archive(self, folder, ref, query, body):
        command = ["git", "archive", "--format=tar.gz", "--prefix=top/", ref]
        return 200, subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout

    def _log(self, folder, *revisions):
        """A commit's author and committer have the login that is their name."""
        lines = git(folder, "log", "--reverse", "--format=%H|%P|%an|%cn|%s", *revisions, "--").splitlines()
        return [
            {
                "sha": sha,
                "parents": [{"sha": one} for one in parents.split()],
                "author": account(author),
                "committer": account(committer),
                "commit": {"message": message},
            }
            for sha, parents, author, committer, message in (line.split("|") for line in lines)
        ]

    def _commit(self, folder, ref, query, body):
        return 200, self._log(folder, "-1", ref)[0]

    def _compare(self, folder, basehead, query, body):
        commits = self._log(folder, basehead.replace("...", ".."))
        listed = commits[-self.commit_limit :]
        fork_point = {"sha": git(folder, "merge-base", *basehead.split("..."))}
        facts = {"total_commits": len(commits), "merge_base_commit": fork_point}
        return self._page(listed, query, lambda page: facts | {"commits": page})

    def _pull(self, folder, number, query, body):
        return (200, self.pulls[int(number)]) if int(number) in self.pulls else NOT_FOUND

    def _list_reviews(self, folder, number, query, body):
        return self._page(self.reviews.get(int(number), []), query)

    def _permission(self, folder, login, query, body):
        return (200, {"permission": self.roles[login]}) if login in self.roles else NOT_FOUND

    def _list_comments(self, folder, number, query, body):
        return self._page([one for one in self.comments if one["issue"] == int(number)], query)

    def _create_comment(self, folder, number, query, body):
        assert len(body["body"]) <= 65_536
        return 201, self.add_comment(int(number), self.identity, body["body"])

    def _own_comment(self, identifier):
        """Write access is enough to change anybody's comment, so only the caller can get this right."""
        comment = next(one for one in self.comments if one["id"] == int(identifier))
        assert comment["user"] == account(self.identity), "somebody else's comment was changed"
        return comment

    def _edit_comment(self, folder, identifier, query, body):
        assert len(body["body"]) <= 65_536
        self._own_comment(identifier)["body"] = body["body"]
        return 200, self._own_comment(identifier)

    def _delete_comment(self, folder, identifier, query, body):
        self.comments.remove(self._own_comment(identifier))
        return 204, None

    def _upload(self, folder, query, body):
        sarif = json.loads(gzip.decompress(base64.b64decode(body["sarif"], validate=True)))
        assert git(folder, "rev-parse", body["ref"]) == body["commit_sha"], "the commit is not that of the ref"
        self.uploads.append({**body, "sarif": sarif})
        return 202, {"id": f"upload-{len(self.uploads)}"}

    def _upload_status(self, folder, identifier, query, body):
        state = self.processing.pop(0) if len(self.processing) > 1 else self.processing[0]
        errors = ["an invalid URI was provided"] if state == "failed" else None
        return NOT_FOUND if state is None else (200, {"processing_status": state, "errors": errors})

    def _user(self, folder, query, body):
        return DENIED if self.identity.endswith("[bot]") else (200, account(self.identity))

    def _graphql(self, folder, query, body):
        assert body == {"query": "query { viewer { login } }"}
        return 200, {"data": {"viewer": {"login": self.identity.removesuffix("[bot]")}}}


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        github = self.server.github
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        try:
            status, answer, *headers = github.answer(self.command, self.path, self.headers["Authorization"], body)
        except Exception as fault:
            github.faults.append(f"{self.command} {self.path}: {fault!r}")
            status, answer, headers = 422, {"message": "Validation Failed"}, []
        content = (answer or b"") if isinstance(answer, bytes | None) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(*headers)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = serve  # noqa: N815

    def log_message(self, *_):
        pass
