"""The protocol and its limits, as clients of every kind and speed meet them."""

import json
import os
import re
import resource
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from raw_http import Connection, head, post
from serve_fixtures import (
    COMPLETIONS,
    SHORT,
    TORRENT,
    assert_serves,
    cpu_ticks,
    make_certificate,
    refusal,
)
from servers import wait_until

BODY = json.dumps(SHORT).encode()
CHUNKED = head("POST", COMPLETIONS, "Transfer-Encoding: chunked")
KIB = 1024


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@pytest.fixture(scope="module")
def server(serve_either):
    limits = ("--max-header-size", "2K", "--max-body-size", "64K", "--max-body-memory", "100K")
    with serve_either(*limits) as server:
        yield server
        assert_serves(server)


def test_one_connection_carries_whole_streamed_and_failed_requests(server):
    with Connection(server) as connection:
        for body, status in ((SHORT, 200), (SHORT | {"stream": True}, 200), (b"{", 400)) * 2:
            connection.send(post(COMPLETIONS, body) + b"\r\n")
            response = connection.response()
            assert (response.status, response.will_close) == (status, False)
            assert response.read().endswith((b"}", b"data: [DONE]\n\n"))


def test_pipelined_requests_are_answered_in_order(server):
    requests = post(COMPLETIONS, SHORT, "X-Request-Id: a") + head("GET", "/no", "X-Request-Id: b")
    requests += head("GET", "/health", "X-Request-Id: c", "Connection: close")
    with Connection(server, requests) as connection:
        assert re.findall(rb"X-Request-Id: (\w+)", connection.read_to_close()) == [b"a", b"b", b"c"]


def test_http_1_0_gets_a_stream_without_chunks_and_keep_alive_if_it_asks(server):
    ask = head("GET", "/health", "Connection: keep-alive", version="1.0")
    with Connection(server, ask) as connection:
        response = connection.response()
        assert response.read() and response.headers["Connection"] == "keep-alive"
        connection.send(post(COMPLETIONS, SHORT | {"stream": True}, version="1.0"))
        body = connection.read_to_close().partition(b"\r\n\r\n")[2]
    assert body.startswith(b"data: {") and body.endswith(b"data: [DONE]\n\n")


def test_head_gets_the_length_and_no_body(server):
    length = len(server.request("GET", "/v1/models").content)
    with Connection(server, head("HEAD", "/v1/models", "Connection: close")) as connection:
        answer = connection.read_to_close()
    assert answer.endswith(b"\r\n\r\n") and b"Content-Length: %d\r\n" % length in answer


def test_a_chunked_body_is_read(server):
    with Connection(server, CHUNKED + chunk(BODY[:9])) as connection:
        connection.send(chunk(BODY[9:]) + chunk(b""))
        assert json.load(connection.response())["usage"]["completion_tokens"] == 4


def test_a_client_that_expects_100_is_told_to_go_on_or_is_spared_the_upload(server):
    def ask(length):
        return head("POST", COMPLETIONS, "Expect: 100-continue", f"Content-Length: {length}")

    with Connection(server, ask(len(BODY))) as connection:
        assert connection.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.send(BODY)
        assert connection.response().status == 200
    with Connection(server, ask(1 << 40)) as connection:
        assert connection.read_to_close().startswith(b"HTTP/1.1 413 ")


@pytest.mark.parametrize("garbage", [b"hello\r\n\r\n", b"\0\1\2", b"GET / HTTP/2.0\r\n\r\n"])
def test_what_is_not_http_gets_400(server, garbage):
    with Connection(server, garbage) as connection:
        assert refusal(connection.response()) == (400, "malformed_request")


def test_a_compressed_body_is_refused_by_name(server):
    response = server.request("POST", COMPLETIONS, b"x", {"Content-Encoding": "gzip"})
    assert refusal(response) == (415, "unsupported_encoding")


def test_long_headers_get_431(server):
    assert server.request("GET", "/health", headers={"A": "a" * KIB}).status_code == 200
    response = server.request("GET", "/health", headers={"A": "a" * 2 * KIB})
    assert refusal(response) == (431, "headers_too_large")


def test_a_large_body_gets_413_even_if_it_is_all_sent_before_anything_is_read(server):
    assert server.request("POST", COMPLETIONS, BODY.ljust(64 * KIB)).status_code == 200
    for request in (
        post(COMPLETIONS, BODY.ljust(64 * KIB + 1)),
        post(COMPLETIONS, BODY.ljust(20 * KIB * KIB)),
        CHUNKED + chunk(b" " * KIB) * 5000,
    ):
        with Connection(server, request) as connection:
            assert refusal(connection.response()) == (413, "body_too_large")


def test_bodies_share_one_budget_and_give_it_back(server):
    large = BODY.ljust(60 * KIB)

    def await_held(count):
        wait_until(lambda: server.metric("tandem:http_body_bytes") == count)

    for _ in range(2):
        with Connection(server, head("POST", COMPLETIONS, f"Content-Length: {len(large)}")) as slow:
            slow.send(large[:1])
            await_held(1)
            # A length that is only claimed takes nothing.
            assert server.request("POST", COMPLETIONS, large).status_code == 200
            slow.send(large[1:-1])
            await_held(len(large) - 1)
            assert_serves(server)
            response = server.request("POST", COMPLETIONS, large)
            assert refusal(response) == (503, "body_memory_full")
            assert response.headers["Retry-After"] == "1"
        await_held(0)


def test_connections_beyond_the_limit_get_503_but_probes_are_answered(serve_either):
    with serve_either("--max-connections", 2) as server:
        with Connection(server), Connection(server), Connection(server) as silent:
            for _ in range(70):  # More than may be refused at once.
                response = server.request("POST", COMPLETIONS, SHORT)
                assert refusal(response) == (503, "too_many_connections")
            assert response.headers["Retry-After"] == "1"
            assert server.request("GET", "/health").status_code == 200
            assert refusal(silent.response()) == (503, "too_many_connections")
        wait_until(lambda: server.metric("tandem:http_open_connections") == 1)
        assert_serves(server)


def test_a_crowd_beyond_the_limit_waits_its_turn_to_be_refused(serve):
    with serve("--max-connections", 1) as server, ExitStack() as stack:
        crowd = [stack.enter_context(Connection(server)) for _ in range(200)]
        for connection in crowd[1:]:
            connection.send(head("GET", "/v1/models"))
            assert refusal(connection.response()) == (503, "too_many_connections")
            connection.close()


def test_a_slow_request_gets_408_and_a_silent_connection_is_closed(serve_either):
    with serve_either("--read-timeout", 0.5) as server, ExitStack() as stack:
        request = post(COMPLETIONS, BODY.ljust(10_000))
        silent, in_head, trickling = (
            stack.enter_context(Connection(server, first))
            for first in (b"", request[:20], request[:200])
        )
        url = urlsplit(server.url)
        no_handshake = stack.enter_context(socket.create_connection((url.hostname, url.port), 120))

        def both_refused():
            with suppress(OSError):
                trickling.send(b" ")
            return server.log().count("status=408") == 2

        wait_until(both_refused)
        assert refusal(trickling.response()) == (408, "request_timeout")
        assert refusal(in_head.response()) == (408, "request_timeout")
        assert silent.read_to_close() == no_handshake.recv(1) == b""
        assert_serves(server)


def test_an_idle_connection_is_closed_but_a_working_one_outlasts_the_timeouts(serve):
    with (
        serve("--keep-alive-timeout", 0.1, "--read-timeout", 0.5) as server,
        Connection(server, post(COMPLETIONS, TORRENT), window=4 * KIB) as working,
        Connection(server) as later,
    ):
        assert later.read_to_close() == b""
        assert working.response().read().endswith(b"data: [DONE]\n\n")
        working.socket.settimeout(30)  # Less than the default --keep-alive-timeout.
        assert working.read_to_close() == b""


def test_a_client_that_stops_reading_pauses_only_itself_and_loses_nothing(server):
    def drawn():
        return server.metric("vllm:generation_tokens_total")

    def only_the_others_advance():
        before = drawn()
        assert server.request("POST", COMPLETIONS, SHORT).status_code == 200
        return drawn() == before + 4

    with Connection(server, post(COMPLETIONS, TORRENT), window=4 * KIB) as connection:
        ended = server.metric("vllm:request_success_total")
        start, response = drawn(), connection.response()
        wait_until(only_the_others_advance)
        others = server.metric("vllm:request_success_total") - ended
        assert drawn() - start - 4 * others < 8 * 900
        events = [json.loads(event[6:]) for event in response.read().split(b"\n\n")[:-2]]
    scores = [choice["logprobs"] for event in events for choice in event["choices"]]
    assert sum(len(score["tokens"]) for score in scores if score) == 8 * 900


def test_a_client_that_never_reads_is_dropped(serve_either):
    with serve_either("--write-timeout", 0.2) as server:
        with Connection(server, post(COMPLETIONS, TORRENT), window=4 * KIB):
            server.await_log("end=write_timeout")
            wait_until(lambda: server.metric("tandem:kv_pages", state="held") == 0)
        assert_serves(server)


def test_the_soft_limit_on_descriptors_is_raised_as_far_as_the_hard_one(serve):
    with serve(launcher=("prlimit", "--nofile=100:500")) as server:
        assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (500, 500)
        assert "500 open files allows 372 connections, not 4096" in server.log()


def test_running_out_of_descriptors_neither_spins_nor_lasts(serve):
    with serve() as server:
        assert_serves(server)
        pid = server.process.pid
        few = len(list(Path(f"/proc/{pid}/fd").iterdir())) + 3
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (few, few))
        with ExitStack() as stack:
            crowd = [Connection(server, head("GET", "/health")) for _ in range(6)]
            for connection in crowd:
                stack.enter_context(connection)
            server.await_log("cannot accept connections: Too many open files")
            before = cpu_ticks(server)
            time.sleep(1)
            assert cpu_ticks(server) - before < os.sysconf("SC_CLK_TCK") / 10
            for connection in crowd:
                assert connection.response().status == 200
                connection.close()
        assert server.log().count("cannot accept") == 1


@pytest.mark.parametrize(("host", "shown"), [("localhost", "localhost"), ("::1", "[::1]")])
def test_it_listens_on_a_name_or_an_ipv6_address(serve, host, shown):
    try:
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
    except OSError as error:
        pytest.skip(f"this machine cannot listen on {host}: {error}")
    with serve("--host", host) as server:
        assert re.fullmatch(rf"http://{re.escape(shown)}:[1-9]\d*", server.url)
        assert "anyone who can reach" not in server.log()
        assert_serves(server)


def test_the_wrong_scheme_fails_at_once(server):
    plain = server.url.startswith("http:")
    other = ("https:" if plain else "http:") + server.url.partition(":")[2]
    with httpx.Client(trust_env=False, verify=server.tls) as client:
        if plain:
            with pytest.raises(httpx.ConnectError):
                client.get(f"{other}/health")
        else:
            assert refusal(client.get(f"{other}/health")) == (400, "tls_required")


def test_one_file_may_hold_the_certificate_and_its_key(serve, tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "both.pem").write_bytes(key.read_bytes() + certificate.read_bytes())
    with serve("--ssl-certfile", tmp_path / "both.pem", certificate=certificate) as server:
        assert server.url.startswith("https://")
        assert_serves(server)
