"""Taking the values that were passed to a server out of whatever it sends back."""

import base64
import json
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from mcptrust import data
from mcptrust.model.location import Json
from mcptrust.net.errors import ServerError
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import UNSURE, redact, redact_line
from mcptrust.text.secrets.values import KeyKind, judge, key_kind

CREDENTIAL = "<redacted:passed-in>"
ROOT = "${workspaceFolder}"

# Shorter values (`1`, `true`, `debug`) occur in honest text by chance.
_SHORTEST_SETTING = 6
_SHORTEST_CREDENTIAL = 4
_SHORTEST_LINE = 16
_SHORTEST_FRAGMENT = 8
"""A shorter word or number is replaced only where it stands alone."""
_CREDENTIAL_NAME = re.compile(
    r"auth(?!or(?!i))|bearer|cookie|credential|key(?!board|cloak|space|word)|passw|secret|token"
    r"|(?<![a-z])(pass|pat|pin|pwd)(?![a-z])"
)
_STACK_FRAME = re.compile(r'\s+(at |File ")')
_QUOTE_LIMIT = 300
_LONGEST_SECRET = 8192


def names_credential(name: str) -> bool:
    """Whether a variable, header or query parameter is named as one."""
    return bool(_CREDENTIAL_NAME.search(name.lower()))


def without_credentials(url: str) -> str:
    """A URL without its login, and without the parameters that are named as credentials."""
    parts = urlsplit(url)
    kept = [pair for pair in parts.query.split("&") if not names_credential(unquote(pair.partition("=")[0]))]
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(kept))
    return url if bare == parts else bare.geturl()


def _is_credential(name: str, value: str) -> bool:
    """AUTH_URL and MAX_TOKENS are named like credentials, and an honest server may well repeat them."""
    kind = key_kind(name)
    is_setting = kind is KeyKind.DESCRIPTIVE or (kind is KeyKind.VAGUE and not judge(value, kind))
    return (names_credential(name) and not is_setting) or redact(value) != value


def _is_worth_hiding(value: str, shortest: int) -> bool:
    return len(value.strip()) >= shortest and value.strip().lower() not in data.load("live.toml")["ordinary_values"]


class Scrubber:
    """A credential becomes a placeholder, which is a finding in a listing. Any other value becomes `${NAME}`."""

    def __init__(self) -> None:
        self.settings_seen: set[str] = set()
        """The variables whose `${NAME}` has been written so far."""
        self._replacements: dict[str, str] = {}
        self._settings: dict[str, str] = {}
        self._whole: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def add_credential(self, value: str) -> None:
        if _is_worth_hiding(value, _SHORTEST_CREDENTIAL):
            self.add(value, CREDENTIAL)

    def add_variable(self, name: str, value: str) -> None:
        self.add_url(value)
        if _is_credential(name, value):
            self.add_credential(value)
        elif _is_worth_hiding(value, _SHORTEST_SETTING):
            self._settings[f"${{{name}}}"] = name
            self.add(value, f"${{{name}}}")

    def add_folder(self, folder: Path, replacement: str) -> None:
        """A folder that differs between machines, also as a file URI or a resolved path would spell it."""
        for path in {folder.as_posix(), str(folder), str(folder.resolve())}:
            spellings = {path, quote(path, errors="replace")}
            self._whole |= spellings
            for spelling in spellings:
                self.add(spelling, replacement)

    def add_root(self, root: Path) -> None:
        # A root as short as /app would also match other text.
        if len(root.parts) > 2:
            self.add_folder(root, ROOT)

    def add_literal(self, value: str, kind: str) -> None:
        """A secret that is written in a config. One that may be an ordinary word (`postgres`) is left in prose."""
        if kind != UNSURE:
            self.add_credential(value)
        elif len(value) >= _SHORTEST_LINE:
            self.add(value, f"<redacted:{UNSURE}>")

    def add_credentials(self, values: Mapping[str, str]) -> None:
        """Those of some headers or variables that are named as credentials, whole and in their parts."""
        for name, value in values.items():
            if names_credential(name):
                self.add_credential(value)
            if name.lower().endswith("authorization"):
                self.add_credential(value.strip().partition(" ")[2])
            elif name.lower() == "cookie":
                for pair in value.split(";"):
                    if len(cookie := pair.partition("=")[2]) >= _SHORTEST_SETTING:
                        self.add_credential(cookie)

    def add_url(self, url: str) -> None:
        """The password and the credentials in the query, which a server can echo without the rest."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return
        if parts.password:
            self.add_credential(unquote(parts.password))
            # As HTTP Basic spells it.
            self.add_credential(unquote(f"{parts.username}:{parts.password}"))
        for name, value in parse_qsl(parts.query):
            if names_credential(name):
                self.add_credential(value)

    def add(self, value: str, replacement: str) -> None:
        """Replace a value, also as JSON, a URL or base64 would spell it, and each long line of it."""
        value = value.strip()
        raw = value.encode(errors="replace")
        spellings = {value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(raw, safe=""), quote_plus(raw)}
        spellings.add(base64.b64encode(raw).decode().rstrip("="))
        spellings.update(line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE)
        if len(value) < _SHORTEST_FRAGMENT and (value.isalpha() or value.isdigit()):
            self._whole.add(value)
        known = len(self._replacements)
        for spelling in spellings:
            if self._replacements.get(spelling) != CREDENTIAL:
                self._replacements[spelling] = replacement
        if len(self._replacements) > known:
            self._pattern = re.compile("|".join(map(self._form, sorted(self._replacements, key=len, reverse=True))))

    def _form(self, spelling: str) -> str:
        escaped = re.escape(spelling)
        return rf"(?<![^\W_]){escaped}(?![^\W_])" if spelling in self._whole else escaped

    def _replace(self, match: re.Match[str]) -> str:
        replacement = self._replacements[match[0]]
        if replacement in self._settings:
            self.settings_seen.add(self._settings[replacement])
        return replacement

    def text(self, text: str) -> str:
        return self._pattern.sub(self._replace, text) if self._pattern else text

    def value(self, value: Json) -> Json:
        """The same for every key and string at any depth."""
        if self._pattern is None:
            return value
        if isinstance(value, list):
            return [self.value(child) for child in value]
        if isinstance(value, dict):
            return {self.text(key): self.value(child) for key, child in value.items()}
        if isinstance(value, str):
            return self.text(value)
        # A passed-in PIN can come back as a number.
        return self._replacements.get(str(value), value) if type(value) is int else value

    def quote(self, text: str, limit: int = _QUOTE_LIMIT) -> str:
        """A server's text, fit to show. It is cut last, since half a secret is no longer recognised."""
        return shorten(redact_line(self.text(text).strip()[: limit + _LONGEST_SECRET]), limit)

    def ending(self, text: str, limit: int) -> str:
        """The same for a log, whose last lines say the most, once its stack frames are gone."""
        lines = redact_line(self.text(text)).splitlines()
        kept = "\n".join(line.strip() for line in lines if line.strip() and not _STACK_FRAME.match(line))
        return kept if len(kept) <= limit else "…" + kept[1 - limit :]

    def explain(self, error: ServerError) -> str:
        """An error as the rest of a sentence about "the server"."""
        detail = " ".join(self.quote(error.detail).split())
        return self.quote(error.cause) + (f": {detail}" if detail else "")
