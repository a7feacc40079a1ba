"""SIGHUP, which an operator sends to reload, and a terminal when it closes."""

import fcntl
import os
import pty
import signal
import subprocess
import termios

import pytest
from fleet_fixtures import model, write_fleet
from raw_http import Connection, post
from serve_fixtures import COMPLETIONS, MINIATURE, TORRENT, assert_serves
from servers import Endpoint, Gateway, Supervisor, wait_until


@pytest.fixture(params=["serve", "gateway", "up"])
def server(request, tandem, serve, tmp_path):
    if request.param == "up":
        with Supervisor(tandem, write_fleet(tmp_path, model())) as fleet:
            yield fleet
    else:
        with serve() as worker:
            if request.param == "serve":
                yield worker
                return
            with Gateway(tandem, [worker]) as gateway:
                yield gateway


def assert_whole(stream):
    events = stream.read()
    assert events.count(b'"finish_reason":"length"') == 8 and events.endswith(b"[DONE]\n\n")


def test_from_an_operator_it_stops_nothing(server):
    with Connection(server, post(COMPLETIONS, TORRENT), window=4096) as connection:
        stream = connection.response()
        for _ in range(2):
            server.process.send_signal(signal.SIGHUP)
            assert_serves(server)
        assert_whole(stream)
    assert "shutting down" not in server.log()


# The kernel signals a session's leader, and a shell passes the signal on to its jobs.
@pytest.mark.parametrize(
    "shell", [[], ["sh", "-c", 'trap "kill -HUP \\$!; wait \\$!; exit" HUP; "$@" & wait', "sh"]]
)
def test_a_server_drains_though_its_log_went_with_the_terminal(tandem, shell):
    ours, theirs = pty.openpty()
    words = [tandem.path, "serve", MINIATURE, "--alias=m", "-t1", "--port=0", "--ready-fd=1"]
    with subprocess.Popen(
        shell + words,
        stdout=subprocess.PIPE,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(theirs, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            os.close(theirs)
            server = Endpoint(process.stdout.readline().decode().strip())
            server.connect()
            with Connection(server, post(COMPLETIONS, TORRENT), window=4096) as connection:
                stream = connection.response()
                os.close(ours)
                wait_until(lambda: server.request("GET", "/health").status_code == 503)
                assert_whole(stream)
            server.disconnect()
            assert process.stdout.read() == b"" and (process.wait(120) == 0 or shell)
        finally:
            process.kill()


def test_under_nohup_it_still_reloads(serve, tmp_path):
    (tmp_path / "keys").write_text("unused")
    with serve("--api-key-file", tmp_path / "keys", launcher=["nohup"]) as server:
        server.process.send_signal(signal.SIGHUP)
        server.await_log("reloaded the API keys")
        assert_serves(server)
