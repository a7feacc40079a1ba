"""SIGHUP, which a terminal sends when it closes."""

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


def test_it_drains_however_often_it_comes(server):
    with Connection(server, post(COMPLETIONS, TORRENT), window=4096) as connection:
        stream = connection.response()
        server.process.send_signal(signal.SIGHUP)
        server.await_log("shutting down: 1 request ")
        server.process.send_signal(signal.SIGHUP)
        assert_whole(stream)
    server.await_exit()


def test_a_server_drains_though_its_log_went_with_the_terminal(tandem):
    ours, theirs = pty.openpty()
    words = [tandem.path, "serve", MINIATURE, "--alias=m", "-t1", "--port=0", "--ready-fd=1"]
    with subprocess.Popen(
        words,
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
            assert process.wait(120) == 0
        finally:
            process.kill()


def test_under_nohup_it_stays_ignored(serve):
    with serve(launcher=["nohup"]) as server:
        server.process.send_signal(signal.SIGHUP)
        assert_serves(server)
        assert "shutting down" not in server.log()
