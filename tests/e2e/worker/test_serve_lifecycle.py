"""Starting, idling and stopping."""

import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import openai
import pytest
from raw_http import Connection, post
from serve_fixtures import (
    CHAT,
    COMPLETIONS,
    MINIATURE,
    REAL_MODEL,
    SHORT,
    TORRENT,
    assert_serves,
    cpu_ticks,
    make_certificate,
    refusal,
)
from servers import Server, wait_until

ABSENT = "./no-such-model"  # Any other complaint shows that it came before the loading.


def complaint(tandem, *flags, status=2, env=None):
    env = {"TANDEM_API_KEY": None} | (env or {})
    done = tandem("serve", ABSENT, *flags, env=env, check=False, timeout=60)
    assert done.returncode == status, done.stderr
    assert "listening" not in done.stderr
    (error,) = re.findall("^error: (.*)", done.stderr, re.M)
    return error


def isolated(*options):
    """A launcher that makes new namespaces."""
    launcher = ("unshare", "--map-root-user", *options)
    if subprocess.run([*launcher, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not make namespaces")
    return launcher


@pytest.mark.parametrize(
    "flags",
    [
        ("--port", 65536),
        ("--max-num-seqs", 0),
        ("--max-num-seqs", 257),
        ("--max-queued-requests", -1),
        ("--max-connections", 0),
        ("--max-header-size", "2M"),
        ("--max-body-size", "big"),
        ("--max-body-memory", "1M"),
        ("--read-timeout", 0),
        ("--sse-ping-interval", "nan"),
        ("--shutdown-timeout", -1),
        ("--cache-dir", ""),
        ("--cache-dir-size", "1G"),
        ("--ssl-keyfile", "key.pem"),
        ("--api-key", ""),
        ("--api-key", "two words"),
        ("--served-model-name", ""),
        ("--allowed-origins", "https://app.example/"),
        ("--override-generation-config", "{"),
        ("--default-chat-template-kwargs", "[]"),
    ],
    ids=str,
)
def test_a_wrong_flag_is_named_before_anything_loads(tandem, flags):
    assert flags[0] in complaint(tandem, *flags)


def test_a_pool_without_any_model_that_opens_does_not_start(tandem):
    done = tandem("serve", ABSENT, "./second", "--port", 0, check=False, timeout=60)
    assert done.returncode == 1 and "none of the models" in done.stderr


def test_a_key_that_went_missing_does_not_leave_the_server_open(tandem, tmp_path):
    assert "TANDEM_API_KEY is empty" in complaint(tandem, env={"TANDEM_API_KEY": ""})
    keys = tmp_path / "keys"
    assert str(keys) in complaint(tandem, "--api-key-file", keys, status=1)
    keys.write_bytes(b"\xef\xbb\xbf\r\n \n")
    assert "holds no key" in complaint(tandem, "--api-key-file", keys)
    keys.write_text("key\nnot a key\n")
    assert "line 2 of" in complaint(tandem, "--api-key-file", keys)


def test_a_bad_certificate_or_path_is_named_before_anything_loads(tandem, tmp_path_factory):
    certificate, key = make_certificate(tmp_path_factory.mktemp("tls"))
    _, other_key = make_certificate(tmp_path_factory.mktemp("tls"))
    locked = make_certificate(tmp_path_factory.mktemp("tls"), "-passout", "pass:phrase")
    for files, cause in (
        (("absent.pem", key), "certificate absent.pem: No such file"),
        ((key, key), "takes a PEM file"),
        ((certificate, other_key), "mismatch"),
        (locked, "no passphrase"),
    ):
        flags = ("--ssl-certfile", files[0], "--ssl-keyfile", files[1])
        assert cause in complaint(tandem, *flags, status=1)
    assert "absent.jinja" in complaint(tandem, "--chat-template", "absent.jinja", status=1)
    assert "--cache-dir" in complaint(tandem, "--cache-dir", key / "below", status=1)


def test_a_busy_port_is_named_before_anything_loads(tandem):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f":{port}: Address already in use" in complaint(tandem, "--port", port, status=1)


def test_a_model_that_cannot_load_ends_the_server(tandem):
    done = tandem("serve", "--port", 0, "--alias", "a", "b", ABSENT, check=False, timeout=60)
    assert done.returncode == 1
    assert re.search("^error: .*no-such-model", done.stderr, re.M)


def test_a_restart_gets_the_same_port_at_once(serve):
    with serve() as first:
        assert_serves(first)
        first.stop()
    with serve("--port", first.url.rpartition(":")[2]) as second:
        assert_serves(second)


@pytest.mark.parametrize(("flags", "warns"), [((), True), (("--api-key", "k"), False)])
def test_listening_beyond_loopback_with_no_key_is_warned_of(serve, flags, warns):
    with serve("--host", "0.0.0.0", *flags, launcher=isolated("--net")) as server:
        assert ("anyone who can reach http://0.0.0.0:" in server.log()) == warns


def test_the_default_threads_follow_the_affinity_and_are_logged(tandem):
    launcher = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
    with Server(tandem, MINIATURE, launcher=launcher) as server:
        assert re.search(r"Z loaded .*\b1 thread\b", server.log(), re.M)
        assert [model.id for model in server.client.models.list()] == [str(MINIATURE)]


def test_an_idle_server_does_not_even_wake(tandem, tmp_path):
    def activity():
        threads = Path(f"/proc/{server.process.pid}/task").glob("*/status")
        switches = [re.findall(r"ctxt_switches:\s*(\d+)", one.read_text()) for one in threads]
        return cpu_ticks(server), switches

    def a_quiet_spell():
        before = activity()
        time.sleep(1.5)
        return activity() == before

    flags = ("--served-model-name", "m", "--threads", 2, "--cache-dir", tmp_path)
    with Server(tandem, MINIATURE, *flags) as server:
        server.request("POST", COMPLETIONS, SHORT | {"prompt": "a" * 100, "stream": True})
        wait_until(a_quiet_spell, timeout=30)


@pytest.fixture
def loading(serve, tmp_path):
    """A server that goes on loading until its template is written to a pipe."""
    pipe = tmp_path / "template"
    os.mkfifo(pipe)
    with serve("--chat-template", pipe, ready=False) as server:
        yield server, pipe


def test_the_port_answers_503_until_the_model_is_loaded(loading):
    server, pipe = loading
    for method, path in (("GET", "/health"), ("GET", "/v1/models"), ("POST", COMPLETIONS)):
        response = server.request(method, path)
        assert refusal(response) == (503, "model_loading") and response.headers["Retry-After"]
    assert server.metric("tandem:http_responses_total", status=503) == 3
    pipe.write_text("{{ messages[0].content }}")
    server.await_log(f"ready: serving m at {server.url}\n")
    assert server.request("GET", "/health").status_code == 200
    assert_serves(server)


def test_a_signal_while_loading_is_a_clean_exit(loading):
    server, _ = loading
    server.stop()
    assert "ready" not in server.log()


@pytest.fixture(params=["SIGTERM", "SIGINT", "SIGTERM to PID 1"])
def draining(request, serve):
    """A server that has had a signal, its unfinished stream, and a way to send another."""
    as_init = "PID 1" in request.param
    launcher = isolated("--pid", "--kill-child") if as_init else ()
    number = getattr(signal, request.param.split()[0])
    with (
        serve("--shutdown-timeout", 1000, launcher=launcher) as server,
        Connection(server, post(COMPLETIONS, TORRENT), window=4096) as connection,
        Connection(server),  # An idle one holds nothing up.
    ):
        response = connection.response()
        pid = server.process.pid
        if as_init:
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        os.kill(pid, number)
        server.await_log("shutting down: 1 request ")
        yield server, response, lambda: os.kill(pid, number) or number


def test_a_signal_refuses_new_work_and_lets_running_work_finish(draining):
    server, stream, _ = draining
    assert refusal(server.request("GET", "/health")) == (503, "shutting_down")
    assert refusal(server.request("POST", COMPLETIONS, SHORT)) == (503, "shutting_down")
    events = stream.read()
    assert events.count(b'"finish_reason":"length"') == 8 and events.endswith(b"[DONE]\n\n")
    server.await_exit()


def test_a_second_signal_ends_it_at_once(draining):
    server, _, signal_again = draining
    server.await_exit(128 + signal_again())


def test_work_that_outlasts_the_deadline_ends_in_an_error(serve, hub_model):
    with serve("--shutdown-timeout", 0.1, model=hub_model(REAL_MODEL)) as server:
        stream = server.client.chat.completions.create(
            **CHAT, max_tokens=8000, stream=True, extra_body={"ignore_eos": True}
        )
        with Connection(server, post(COMPLETIONS, SHORT | {"max_tokens": 8000})) as whole:
            wait_until(lambda: server.metric("vllm:num_requests_running") == 2)
            server.stop()
            assert refusal(whole.response()) == (503, "shutting_down")
        with pytest.raises(openai.APIError, match="shut down before the answer was complete"):
            list(stream)


def test_stopping_puts_the_last_prefix_on_disk(serve, tmp_path):
    body = SHORT | {"prompt": "a" * 1000, "max_tokens": 1}
    for cached in (0, 992):
        with serve("--cache-dir", tmp_path) as server:
            usage = server.request("POST", COMPLETIONS, body).json()["usage"]
            assert usage["prompt_tokens_details"]["cached_tokens"] == cached


def test_signals_of_failed_writes_are_ignored(serve):
    with serve() as server:
        server.process.send_signal(signal.SIGPIPE)
        server.process.send_signal(signal.SIGXFSZ)
        assert_serves(server)
