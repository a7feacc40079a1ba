"""Workers that a test scripts, for the gateway."""

import copy
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        worker = self.server.worker
        if self.path.endswith("/v1/models"):
            entry = {"owned_by": worker.owner, "fingerprint": worker.fingerprint}
            if worker.context:
                entry["max_model_len"] = worker.context
            self.reply(200, {"data": [{"id": id} | entry for id in worker.models]})
        else:
            worker.checks += 1
            self.reply(worker.health, {})

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        # The connection's next request will overwrite this handler's members.
        self.server.worker.calls.append(copy.copy(self))
        self.server.worker.script(self)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body, headers=None):
        data = json.dumps(body).encode()
        own = {"Content-Type": "application/json", "Content-Length": len(data)}
        self.begin(status, own | (headers or {}))
        self.wfile.write(data)

    def start_stream(self):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})

    def send(self, data):
        """An empty piece ends the stream."""
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def await_hang_up(self):
        self.close_connection = True
        with suppress(ConnectionError):
            self.rfile.read()
        self.server.worker.hang_ups += 1


class StandIn:
    """`script(call)` answers each POST. By default the answer is {"from": the worker's URL}."""

    def __init__(self, script=None, models=("m",), owner="someone", fingerprint=None, context=None):
        self.context = context
        self.script = script or (lambda call: call.reply(200, {"from": self.url}))
        self.models, self.owner, self.fingerprint = models, owner, fingerprint
        self.health, self.checks, self.hang_ups, self.calls = 200, 0, 0, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Call)
        self._server.socket.listen(256)
        self._server.worker = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def refusing(status, headers=None):
    return lambda call: call.reply(status, {"error": {"message": f"no: {status}"}}, headers)


def breaking(worker, events):
    """A real worker that seems to die halfway through the next event, after passing `events`."""

    def script(call):
        headers = {"X-Request-Id": call.headers["X-Request-Id"]}
        with client.stream("POST", worker.url + call.path, content=call.body, headers=headers) as r:
            if r.status_code != 200:
                call.reply(r.status_code, json.loads(r.read()))
                return
            stream = [event + b"\n\n" for event in r.read().split(b"\n\n")[:-1]]
        ticket, *rest = [event for event in stream if event != b": keep-alive\n\n"]
        call.start_stream()
        call.send(ticket + b"".join(rest[:events]))
        if len(rest) <= max(events, 2):
            call.send(b"".join(rest[events:]) or b"\n")
            call.send(b"")
            return
        call.send(rest[events][: len(rest[events]) // 2])
        call.hang_up()

    client = httpx.Client(trust_env=False, verify=worker.tls, timeout=300)
    return StandIn(script, owner="tandem")
