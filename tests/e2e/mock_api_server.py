"""The part of Kubernetes' API that lists and watches pods, with faults on demand."""

import json
import ssl
import threading
import time
from http.server import ThreadingHTTPServer
from queue import Queue
from urllib.parse import parse_qsl, urlsplit

from serve_fixtures import make_certificate
from stand_ins import Call


def pod(worker, name, ready=True, phase="Running", **metadata):
    ports = {"smg.ai/worker-ports": str(urlsplit(worker.url).port)}
    own = {"uid": name, "name": name, "labels": {"app": "chat"}, "annotations": ports}
    conditions = [
        {"type": "Initialized", "status": "True"},
        {"type": "Ready", "status": str(ready)},
    ]
    status = {"phase": phase, "podIP": "127.0.0.1", "conditions": conditions}
    return {"metadata": own | metadata, "status": status}


class ApiCall(Call):
    def do_GET(self):
        api = self.server.api
        self.query = dict(parse_qsl(urlsplit(self.path).query))
        api.calls.append(self.query | {"path": self.path, "time": time.monotonic()})
        if self.headers["Authorization"] != f"Bearer {api.token}":
            self.reply(401, {"message": "Unauthorized"})
        elif status := api.refusal(self.query):
            self.reply(
                status, {"message": f"no: {status}"}, {"Retry-After": 2} if status == 429 else None
            )
        elif "watch" in self.query:
            self.watch(api)
        else:
            self.page(api)

    def selects(self, one):
        labels = {f"{key}={value}" for key, value in one["metadata"]["labels"].items()}
        return set(self.query["labelSelector"].split(",")) <= labels

    def page(self, api):
        first = int(self.query.get("continue", "at 0")[3:])
        end = first + int(self.query["limit"])
        pods = list(filter(self.selects, api.pods.values()))
        metadata = {"resourceVersion": str(api.version)}
        if end < len(pods):
            metadata["continue"] = f"at {end}"
        self.reply(200, {"metadata": metadata, "items": pods[first:end]})

    def watch(self, api):
        self.events = Queue()
        api.watches.append(self)
        self.start_stream()
        while isinstance(event := self.events.get(), bytes):
            # An event need not fill one chunk.
            self.send(event[:7])
            self.send(event[7:] + b"\n")
        self.send(b"") if event else self.hang_up()


class MockApiServer:
    """`refusal(query)` may give a status to answer with. `folder` holds a service account."""

    def __init__(self, folder):
        self.folder, self.pods, self.version, self.calls, self.watches = folder, {}, 1, [], []
        self.refusal = lambda query: None
        self.set_token("first")
        certificate, key = make_certificate(folder)
        (folder / "ca.crt").write_bytes(certificate.read_bytes())
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), ApiCall)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.api = self
        port = self._server.server_port
        self.env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT_HTTPS": port}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.end_watches()
        self._server.shutdown()
        self._server.server_close()

    def set_token(self, token):
        self.token = token
        (self.folder / "token").write_text(token + "\n")

    def put(self, one, kind="MODIFIED", heard=True):
        self.version += 1
        one["metadata"]["resourceVersion"] = str(self.version)
        self.pods[one["metadata"]["uid"]] = one
        if kind == "DELETED":
            del self.pods[one["metadata"]["uid"]]
        for watch in self.watches:
            if heard and watch.selects(one):
                watch.events.put(json.dumps({"type": kind, "object": one}).encode())

    def tell(self, event):
        for watch in self.watches:
            watch.events.put(event if isinstance(event, bytes) else json.dumps(event).encode())

    def end_watches(self, cleanly=True):
        for _ in range(len(self.watches)):
            self.watches.pop(0).events.put(cleanly)
