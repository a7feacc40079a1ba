"""What the tests of `tandem serve` share."""

import json
import socket
import subprocess
from pathlib import Path

import pytest
from fixtures import ROOT
from servers import Server

MINIATURE = ROOT / "tests/data/miniatures/llama"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMPLETIONS = "/v1/completions"
SHORT = {"model": "m", "prompt": "hello", "max_tokens": 4, "ignore_eos": True}
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
# Megabytes from a miniature, so it lasts for as long as its client reads nothing.
TORRENT = SHORT | {"max_tokens": 900, "n": 8, "logprobs": 5, "stream": True}


@pytest.fixture(scope="session")
def serve(tandem):
    """serve(*flags) is a Server of a model called "m", by default a miniature."""

    def make(*flags, model=MINIATURE, **options):
        return Server(tandem, model, "--threads", 1, "--served-model-name", "m", *flags, **options)

    return make


def make_certificate(folder, *options):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=tandem"
    names = ("-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-out", certificate, "-keyout", key)
    arguments = [*command.split(), *names, *files, *(options or ["-nodes"])]
    subprocess.run(arguments, check=True, capture_output=True)
    return certificate, key


@pytest.fixture(scope="session", params=["http", "https"])
def serve_either(request, serve, tmp_path_factory):
    """As `serve`, once without TLS and once with it."""
    if request.param == "http":
        return serve
    certificate, key = make_certificate(tmp_path_factory.mktemp("tls"))
    tls = ("--ssl-certfile", certificate, "--ssl-keyfile", key)
    return lambda *flags, **options: serve(*tls, *flags, certificate=certificate, **options)


def refusal(response):
    """The status and code of a response from httpx or http.client, which must be an API error."""
    error = json.loads(response.read())["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert error["message"] and response.headers["X-Request-Id"]
    assert response.headers["Content-Type"] == "application/json"
    return getattr(response, "status_code", None) or response.status, error["code"]


def posted(server, path, body):
    """The socket of a request that has been sent. Closing it hangs up."""
    content = json.dumps(body).encode()
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    connection.sendall(head.encode() + content)
    return connection


def assert_serves(server):
    assert server.client.chat.completions.create(**CHAT, max_tokens=1).choices


def cpu_ticks(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])
