"""A Hugging Face hub on loopback, with a second server as its store of large files."""

import contextlib
import hashlib
import json
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPO = "owner/tiny"


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def file_hash(name, content):
    return hashlib.sha256(content).hexdigest() if is_large(name) else git_hash(content)


@dataclass
class Exchange:
    """A request, and the answer that it is about to get. A hub's `fault` may change the answer."""

    method: str
    target: str
    request_headers: dict
    at_store: bool
    file: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    cut_after: int | None = None  # The connection drops after this many bytes of the body.
    hold: threading.Event | None = None  # The connection drops only once this is set.

    @property
    def is_download(self):
        return self.at_store and self.method == "GET"

    def answer(self, status, body=b"", **headers):
        self.status, self.body = status, body
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Clients hang up early on purpose, and some are killed.
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        hub = self.server.hub
        headers = {name.lower(): value for name, value in self.headers.items()}
        exchange = Exchange(self.command, self.path, headers, self.server is hub.store)
        hub.prepare(exchange)
        hub.fault(exchange)
        hub.log.append(exchange)

        self.send_response(exchange.status)
        for name, value in ({"Content-Length": len(exchange.body)} | exchange.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(exchange.body[: exchange.cut_after])
        if exchange.hold:
            exchange.hold.wait(120)
        self.close_connection = self.close_connection or exchange.cut_after is not None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class MockHub:
    def __init__(self, certificate=None, key=None):
        self.commits = {}
        self.refs = {}
        self.log = []
        self.fault = lambda exchange: None
        self.token = None
        self.honours_ranges = True
        self.front, self.url = self.serve(certificate, key)
        self.store, self.store_url = self.serve(certificate, key)

    def serve(self, certificate, key):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server, f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        for server in (self.front, self.store):
            server.shutdown()
            server.server_close()

    def publish(self, files, revision="main"):
        commit = git_hash(repr(sorted(files.items())).encode())
        self.commits[commit] = files
        self.refs[revision] = commit
        return commit

    def downloads(self):
        return [exchange for exchange in self.log if exchange.is_download]

    def prepare(self, exchange):
        """Routes /api/models/REPO/KIND/REVISION and /REPO/resolve/REVISION/FILE."""
        parts = [unquote(part) for part in urlsplit(exchange.target).path.split("/")[1:]]
        if parts[:2] == ["api", "models"]:
            parts = parts[2:]
        kind, revision = [*parts[2:4], "", ""][:2] if len(parts) > 2 else ("revision", "main")
        commit = self.refs.get(revision, revision)
        authorization = exchange.request_headers.get("authorization")
        if "/".join(parts[:2]) != REPO:
            exchange.answer(401, X_Error_Code="RepoNotFound")
        elif commit not in self.commits:
            exchange.answer(404, X_Error_Code="RevisionNotFound")
        elif kind == "revision":
            siblings = [{"rfilename": name} for name in self.commits[commit]]
            info = {"id": REPO, "sha": commit, "siblings": siblings}
            exchange.answer(200, json.dumps(info).encode())
        elif kind == "tree":
            exchange.answer(200, json.dumps(self.tree(commit)).encode())
        elif self.token and not exchange.at_store and authorization != f"Bearer {self.token}":
            exchange.answer(401, X_Error_Code="GatedRepo")
        else:
            exchange.file = "/".join(parts[4:])
            self.prepare_file(exchange, commit)

    def tree(self, commit):
        entries = []
        for name, content in self.commits[commit].items():
            entry = {"type": "file", "path": name, "size": len(content), "oid": git_hash(content)}
            if is_large(name):
                oid = file_hash(name, content)
                entry["lfs"] = {"oid": oid, "size": len(content), "pointerSize": 134}
            entries.append(entry)
        return entries

    def prepare_file(self, exchange, commit):
        content = self.commits[commit].get(exchange.file)
        if content is None:
            exchange.answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
            return
        etag = f'"{file_hash(exchange.file, content)}"'
        path = f"/{REPO}/resolve/{commit}/{quote(exchange.file)}"
        linked = {"X_Repo_Commit": commit, "X_Linked_Etag": etag}
        asked = exchange.request_headers.get("range") if self.honours_ranges else None
        if is_large(exchange.file) and not exchange.at_store:
            location = self.store_url + path
            exchange.answer(302, b"Found", Location=location, X_Linked_Size=len(content), **linked)
        elif not exchange.at_store and "?" not in exchange.target:
            exchange.answer(307, b"Moved", Location=f"{path}?cached", **linked)
        elif asked:
            first, last = asked.removeprefix("bytes=").split("-")
            first, last = int(first), int(last or len(content) - 1)
            span = f"bytes {first}-{last}/{len(content)}"
            exchange.answer(206, content[first : last + 1], Content_Range=span)
        else:
            own_etag = '"of-the-store"' if exchange.at_store else etag
            exchange.answer(200, content, ETag=own_etag, X_Repo_Commit=commit)
