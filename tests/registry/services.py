"""An npm registry, a Python index, a download counter and OSV on loopback, as their documentation describes them."""

import base64
import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def tarball(files, top="package"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def wheel(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def sri(content, algorithm="sha512"):
    return f"{algorithm}-{base64.b64encode(hashlib.new(algorithm, content).digest()).decode()}"


class Services:
    """`routes` maps a path to a JSON object, bytes, a status, or (status, headers, bytes)."""

    def __init__(self, url):
        self.url = url
        self.routes = {}
        self.requests = []
        self.records = {}

    @property
    def environment(self):
        """Every address that a look-up can use, so that none leaves this machine."""
        return {
            "npm_config_registry": f"{self.url}/npm/",
            "NPM_CONFIG_REGISTRY": f"{self.url}/npm/",
            "NPM_CONFIG_USERCONFIG": os.devnull,
            "UV_DEFAULT_INDEX": "",
            "UV_INDEX_URL": "",
            "PIP_INDEX_URL": f"{self.url}/simple",
            "PIP_CONFIG_FILE": os.devnull,
            "MCPTRUST_OSV_URL": f"{self.url}/osv",
            "MCPTRUST_NPM_DOWNLOADS_URL": "",
            "NO_PROXY": "127.0.0.1",
        }

    def npm(self, name, version, files=None, listed=None, tag="latest", content=None, **manifest):
        """Publish a version, and return its archive's path."""
        manifest = {"name": name, "version": version, "license": "MIT", "repository": "example/repo", **manifest}
        content = content or tarball({"package.json": json.dumps(manifest), **(files or {})})
        path = f"/npm/{name}/-/{version}.tgz"
        self.routes[path] = content
        dist = {"tarball": self.url + path, "integrity": sri(content), "shasum": hashlib.sha1(content).hexdigest()}
        document = self.routes.setdefault(f"/npm/{name}", {"name": name, "dist-tags": {}, "versions": {}})
        document["versions"][version] = {"name": name, "version": version, "dist": dist, **(listed or {})}
        document["dist-tags"][tag] = version
        return path

    def pypi(self, name, version, metadata="License: MIT\n", sdist=False, **listed):
        stem = f"{name.replace('-', '_')}-{version}"
        text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
        filename = f"{stem}.tar.gz" if sdist else f"{stem}-py3-none-any.whl"
        content = tarball({"PKG-INFO": text}, stem) if sdist else wheel({f"{stem}.dist-info/METADATA": text})
        self.routes[f"/files/{filename}"] = content
        page = self.routes.setdefault(f"/simple/{name}/", {"meta": {"api-version": "1.0"}, "name": name, "files": []})
        hashes = {"sha256": hashlib.sha256(content).hexdigest()}
        page["files"].append({"filename": filename, "url": f"../../files/{filename}", "hashes": hashes, **listed})
        return f"/files/{filename}"

    def advisory(self, name, version, id, fixed=None, ecosystem="npm", **fields):
        events = [{"introduced": "0"}, *([{"fixed": fixed}] if fixed else [])]
        affected = {"package": {"ecosystem": ecosystem, "name": name}, "ranges": [{"type": "SEMVER", "events": events}]}
        record = {"id": id, "modified": "2026-01-01T00:00:00Z", "summary": "A flaw", "affected": [affected], **fields}
        self.records.setdefault((ecosystem, name, version), []).append(record)

    def query(self, body):
        """One record a page, and `{}` for none."""
        if body["package"]["ecosystem"] not in ("npm", "PyPI", "Go", "NuGet"):
            return 400
        records = self.records.get((body["package"]["ecosystem"], body["package"]["name"], body["version"]), [])
        index = int(body.get("page_token", 0))
        more = {"next_page_token": str(index + 1)} if index + 1 < len(records) else {}
        return {"vulns": [records[index]], **more} if records else {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self, fallback=404):
        services = self.server.services
        services.requests.append((self.path, self.headers.get("Authorization")))
        answer = services.routes.get(unquote(self.path), fallback)
        if isinstance(answer, dict):
            kind = "application/vnd.pypi.simple.v1+json" if "files" in answer else "application/json"
            answer = 200, {"Content-Type": kind}, json.dumps(answer).encode()
        elif not isinstance(answer, tuple):
            answer = (answer, {}, b"") if isinstance(answer, int) else (200, {}, answer)
        status, headers, content = answer
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET(self.server.services.query(body) if self.path == "/osv/v1/query" else 404)

    def log_message(self, *_):
        pass


@contextmanager
def serve(monkeypatch=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.services = Services(f"http://127.0.0.1:{server.server_port}")
        for name, value in server.services.environment.items() if monkeypatch else ():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.services
        finally:
            server.shutdown()
