"""An HTTP client that sends exactly the bytes that it is given, and reads only when asked."""

import http.client
import json
import socket
import struct
from urllib.parse import urlsplit


def post(path, body, *headers, version="1.1"):
    """Returns the bytes of a request. `body` is bytes, or else becomes JSON."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head("POST", path, f"Content-Length: {len(body)}", *headers, version=version) + body


def head(method, path, *headers, version="1.1"):
    return "\r\n".join(
        [f"{method} {path} HTTP/{version}", "Host: localhost", *headers, "", ""]
    ).encode()


class Connection:
    """Connects to a Server, over TLS if it uses that.

    A small receive `window` makes the server notice an idle reader sooner."""

    def __init__(self, server, first_bytes=b"", window=None):
        url = urlsplit(server.url)
        self.socket = socket.socket(socket.AF_INET6 if ":" in url.hostname else socket.AF_INET)
        self.socket.settimeout(120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if window:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        self.socket.connect((url.hostname, url.port))
        if url.scheme == "https":
            self.socket = server.tls.wrap_socket(self.socket, server_hostname=url.hostname)
        self.send(first_bytes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, data):
        if data:
            self.socket.sendall(data)

    def response(self, method="POST"):
        """Returns the next response, read as far as its headers."""
        self._response = http.client.HTTPResponse(self.socket, method=method)
        self._response.begin()
        return self._response

    def read_to_close(self):
        return b"".join(iter(lambda: self.socket.recv(1 << 16), b""))

    def close(self, reset=False):
        if reset:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if hasattr(self, "_response"):
            self._response.close()
        self.socket.close()
