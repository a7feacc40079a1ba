"""Keys, certificates and the record follow their files while a server runs."""

import contextlib
import json
import signal
import ssl

import pytest
from raw_http import Connection, post
from serve_fixtures import COMPLETIONS, SHORT, TORRENT, assert_serves, make_certificate
from servers import Gateway, wait_until
from stand_ins import StandIn


@pytest.fixture(params=["serve", "gateway"])
def start(request, tandem, serve):
    """start(*flags) is a running server or gateway."""
    with contextlib.ExitStack() as stack:

        def make(*flags, **options):
            if request.param == "serve":
                return stack.enter_context(serve(*flags, **options))
            worker = stack.enter_context(serve())
            return stack.enter_context(Gateway(tandem, [worker], *flags, **options))

        yield make


def status_for(server, key):
    return server.request("POST", COMPLETIONS, SHORT, {"x-api-key": key}).status_code


def test_keys_come_and_go_and_a_bad_file_changes_nothing(start, tmp_path):
    file = tmp_path / "keys"
    file.write_text("old\nkept\n")
    server = start("--api-key-file", file, "--api-key", "fixed")
    with Connection(server, post(COMPLETIONS, TORRENT, "x-api-key: kept"), window=4096) as client:
        stream = client.response()
        file.write_text("kept\nnew name=ann\n")
        server.await_log("reloaded the API keys")
        assert stream.read().endswith(b"[DONE]\n\n")
    expected = {"old": 401, "kept": 200, "new": 200, "fixed": 200, "": 401}
    assert {key: status_for(server, key) for key in expected} == expected

    for spoil, cause in [
        (lambda: file.write_text("kept\nhush hush\n"), "line 2 of .*no setting"),
        (lambda: file.write_text(""), "holds no key"),
        (file.unlink, "No such file"),
    ]:
        spoil()
        server.process.send_signal(signal.SIGHUP)
        server.await_log(f"warning: keeping the API keys as before: .*{cause}")
        assert {key: status_for(server, key) for key in expected} == expected
    assert "hush" not in server.log()


def test_a_file_that_kubernetes_swaps_through_a_link_is_followed(serve, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "keys").write_text(name)
    (tmp_path / "data").symlink_to("first")
    (tmp_path / "keys").symlink_to("data/keys")
    with serve("--api-key-file", tmp_path / "keys") as server:
        (tmp_path / "next").symlink_to("second")
        (tmp_path / "next").rename(tmp_path / "data")
        wait_until(lambda: status_for(server, "second") == 200)
        assert status_for(server, "first") == 401


def test_a_second_key_is_kept_apart_at_another_kind_of_server(tandem, tmp_path):
    (tmp_path / "keys").write_text("ann\n")
    with StandIn() as worker, Gateway(tandem, [worker], "--api-key-file", tmp_path / "keys") as one:
        status_for(one, "ann")
        (tmp_path / "keys").write_text("ann\nbob\n")
        wait_until(lambda: status_for(one, "bob") == 200)
        status_for(one, "ann")
    alone, bob, ann = (json.loads(call.body).get("cache_salt") for call in worker.calls)
    assert alone is None and bob and ann and bob != ann


def presented(url):
    host, port = url.partition("//")[2].split(":")
    return ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((host, int(port))))


def test_a_certificate_is_renewed_and_half_of_a_new_pair_changes_nothing(start, tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "new").mkdir()
    new_certificate, new_key = make_certificate(tmp_path / "new")
    server = start("--ssl-certfile", certificate, "--ssl-keyfile", key, certificate=certificate)
    first = presented(server.url)
    assert_serves(server)

    new_certificate.rename(certificate)
    server.await_log("keeping the certificate as before: cannot use the key")
    assert presented(server.url) == first
    new_key.rename(key)
    server.await_log("reloaded the certificate")
    assert presented(server.url) == ssl.PEM_cert_to_DER_cert(certificate.read_text()) != first
    assert_serves(server)  # The client trusts only the first, so it has kept its connection.


def test_the_grpc_port_gets_a_new_certificate_and_keeps_its_connections(tandem, serve, tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "old.pem").write_text(certificate.read_text())
    tls = ("--ssl-certfile", certificate, "--ssl-keyfile", key)
    with (
        serve(*tls, "--grpc-port", 0) as worker,
        Gateway(tandem, [worker.by_grpc], "--ca-cert-path", tmp_path / "old.pem") as old,
    ):
        make_certificate(tmp_path)
        worker.await_log("reloaded the certificate")
        with Gateway(tandem, [worker.by_grpc], "--ca-cert-path", certificate) as new:
            assert_serves(new)
            assert_serves(old)


def test_the_record_follows_a_rotated_file(serve, tmp_path):
    record = tmp_path / "record"

    def ask(prompt):
        server.request("POST", COMPLETIONS, SHORT | {"prompt": prompt}).raise_for_status()

    with serve("--record", record) as server:
        ask("first")
        record.rename(tmp_path / "moved")
        ask("second")
        assert record.stat().st_mode & 0o777 == 0o600
        record.rename(tmp_path / "replaced")
        record.touch()
        ask("third")
    lines = [(tmp_path / name).read_text().splitlines() for name in ("moved", "replaced", "record")]
    assert list(map(len, lines)) == [1, 1, 1] and len({line for (line,) in lines}) == 3
