"""GitHub's API through PyGithub, with waits that are bounded and errors that name their cause."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, TypeVar

from mcptrust.model.location import Json
from mcptrust.text.escape import shorten
from mcptrust.version import VERSION

if TYPE_CHECKING:
    from github import Github
    from github.Repository import Repository

T = TypeVar("T")

WAIT_BUDGET = 75.0
"""Seconds that one run may spend waiting out failures and rate limits."""
BACKOFF = (0.5, 1.5)
SECONDARY_LIMIT_WAIT = 60.0
MAX_PAGES = 100
DOWNLOAD_SECONDS = 120


class ApiError(Exception):
    """A request that failed. `wait` is set if it may succeed later: the least number of seconds to leave."""

    def __init__(self, cause: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.wait = wait

    @property
    def refused(self) -> bool:
        """GitHub answers 404, too, for what a token may not see."""
        return self.status in (403, 404) and self.wait is None

    def explain(self, permission: str) -> str:
        return f"{self}. The token needs the permission `{permission}`" if self.refused else str(self)


class Client:
    def __init__(self, api_url: str, token: str) -> None:
        self._api_url = api_url.rstrip("/")
        self._token = token
        self._budget = WAIT_BUDGET

    @cached_property
    def _github(self) -> "Github":
        from github import Auth, Github

        # PyGithub's own retries repeat a POST ten times and sleep through a whole rate-limit window.
        return Github(
            auth=Auth.Token(self._token) if self._token else None,
            base_url=self._api_url,
            user_agent=f"mcptrust/{VERSION}",
            retry=None,
            seconds_between_requests=None,
            lazy=True,
        )

    def read(self, repository: str, question: "Callable[[Repository], T]") -> T:
        """Ask PyGithub's objects. They load on first use, so `question` must take from them all that it needs."""
        return self._retried(lambda: question(self._github.get_repo(repository)))

    def get(self, path: str) -> Json:
        """For what PyGithub has no object for: an upload's state, and a pull request's stack."""
        return self._retried(lambda: self._request("GET", path))[1]

    def send(self, verb: str, path: str, body: Json = None) -> Json:
        """A write that does no harm when it is repeated."""
        return self._retried(lambda: self._request(verb, path, body=body))[1]

    def send_once(self, verb: str, path: str, body: Json) -> Json:
        return self._once(lambda: self._request(verb, path, body=body))[1]

    def pages(self, path: str) -> Iterator[Json]:
        """Every page of a list. Unlike PyGithub's lists, it has a limit, and never ends early without an error."""
        for page in range(1, MAX_PAGES + 1):
            headers, data = self._retried(partial(self._request, "GET", path, {"per_page": 100, "page": page}))
            yield data
            if 'rel="next"' not in headers.get("link", ""):
                return
        raise ApiError(f"the list has more than {MAX_PAGES} pages")

    def download(self, path: str, target: IO[bytes]) -> None:
        """Not through PyGithub, which refuses the address that an Enterprise Server redirects to."""
        from mcptrust.net.errors import ServerError
        from mcptrust.net.guard import ANY_ADDRESS
        from mcptrust.net.http import Reply, fetch

        def save(reply: Reply) -> None:
            if reply.status != 200:
                raise ApiError(f"GitHub answered {reply.status}", reply.status)
            target.writelines(reply.chunks)

        headers = {"Authorization": f"token {self._token}"} if self._token else {}
        # PyGithub's requests trust these, so the download must too.
        ca_files = (os.environ.get("REQUESTS_CA_BUNDLE"), os.environ.get("CURL_CA_BUNDLE"))
        deadline = time.monotonic() + DOWNLOAD_SECONDS
        try:
            fetch(ANY_ADDRESS, "GET", self._api_url + path, headers, read=save, deadline=deadline, ca_files=ca_files)
        except ServerError as error:
            raise ApiError(f"the download failed: GitHub {error.cause}") from None

    def viewer(self) -> str:
        """The login that the token acts as."""
        try:
            return self._retried(lambda: self._github.get_user().login)
        except ApiError as error:
            if not error.refused:
                raise
        # An app's token, which the default one is, has no user. GraphQL names it, not always with the suffix.
        answer = self.send("POST", self._github.requester.graphql_url, {"query": "query { viewer { login } }"})
        if login := ((answer.get("data") or {}).get("viewer") or {}).get("login"):
            return f"{login.removesuffix('[bot]')}[bot]"
        raise ApiError("GitHub does not say whose token this is", 403)

    def wait_out(self, error: ApiError, attempt: int) -> None:
        """Sleep until a further attempt is worth making, or raise the error. Attempts count from 0."""
        if error.wait is None or attempt >= len(BACKOFF):
            raise error
        seconds = max(error.wait, BACKOFF[attempt])
        if seconds > self._budget:
            raise error
        self._budget -= seconds
        time.sleep(seconds)

    def _retried(self, call: Callable[[], T]) -> T:
        attempt = 0
        while True:
            try:
                return self._once(call)
            except ApiError as error:
                self.wait_out(error, attempt)
            attempt += 1

    def _once(self, call: Callable[[], T]) -> T:
        from github import GithubException

        try:
            return call()
        except GithubException as error:
            raise _refusal(error.status, error.headers or {}, error.data) from None
        # requests raises OSErrors; PyGithub a ValueError for a cut-off body and a RuntimeError for a stray redirect.
        # Its objects hold None for whatever an answer lacks, which leads to the last three.
        except (OSError, ValueError, RuntimeError, AttributeError, KeyError, TypeError) as error:
            raise ApiError(f"no usable answer from {self._api_url} ({type(error).__name__})", wait=0) from None

    def _request(
        self, verb: str, path: str, query: dict[str, int] | None = None, body: Json = None
    ) -> tuple[dict[str, str], Json]:
        headers, data = self._github.requester.requestJsonAndCheck(verb, path, query, input=body)
        if verb != "DELETE" and (data is None or "json" not in headers.get("content-type", "")):
            raise ApiError(f"the answer from {self._api_url} is not JSON", wait=0)
        return headers, data


def _refusal(status: int, headers: Mapping[str, str], data: Json) -> ApiError:
    message = shorten(str(data.get("message") or ""), 200).rstrip(".") if isinstance(data, dict) else ""
    answer = f"{status} {message}".rstrip()
    asked = float(headers["retry-after"]) if headers.get("retry-after", "").isdecimal() else None
    spent = headers.get("x-ratelimit-remaining") == "0"
    if status == 429 or (status == 403 and (spent or asked is not None or "rate limit" in message.lower())):
        if asked is None and spent and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
            asked = int(reset) - time.time()
        wait = SECONDARY_LIMIT_WAIT if asked is None else asked
        return ApiError(f"GitHub's rate limit was reached ({answer})", status, wait)
    return ApiError(f"GitHub answered {answer}", status, (asked or 0) if status >= 500 else None)
