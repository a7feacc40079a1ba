"""Changing a fleet while it runs."""

import contextlib
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from fleet_fixtures import machine, model, profiles, up, write_fleet
from raw_http import Connection, post
from serve_fixtures import COMPLETIONS, SHORT, TORRENT, assert_serves, refusal
from servers import Supervisor, wait_until
from streams import essence, events_in, stream
from traffic import Traffic

__all__ = ["up"]

SMALL = {"memory": "256M"}


@pytest.fixture
def change(tandem, tmp_path):
    """change(*parts) rewrites the file, and asks for a reload."""

    def run(*parts, program=tandem, flag="--reload", **options):
        return program("up", write_fleet(tmp_path, *parts), flag, **options)

    return run


def pids(fleet):
    """Waits until the outdated workers have gone."""
    wait_until(lambda: not any(one["outdated"] for one in fleet.status()["workers"]))
    return {name: worker.get("pid") for name, worker in fleet.workers().items()}


def words_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def copy_of_program(tandem, folder, version=b"9.9.9"):
    """Another installation, which gives another version."""
    own = tandem("--version").stdout.split()[1].encode()
    shutil.copytree(tandem.path.parents[1] / "lib", folder / "lib")
    program = folder / "bin/tandem"
    program.parent.mkdir()
    program.write_bytes(
        tandem.path.read_bytes().replace(own + b"\0", version.ljust(len(own)) + b"\0")
    )
    program.chmod(0o755)
    return type(tandem)(program)


def test_a_reload_under_load_adds_removes_and_reconfigures_workers_and_changes_no_answer(
    up, change
):
    with up(model(**SMALL), profiles(p="{workers = 2}")) as fleet, Traffic(fleet) as traffic:
        first = pids(fleet)
        both = "{workers = 3}, {model = 'n', backend = 'grpc'}"
        assert (
            "n/grpc/regular/0"
            in change(model(**SMALL), model("n", **SMALL), profiles(p=both)).stdout
        )
        assert fleet.request("POST", COMPLETIONS, SHORT | {"model": "n"}).is_success
        grown = pids(fleet)
        assert len(grown) == 4 and first.items() <= grown.items()
        traffic.await_answers()

        change(model(**SMALL, max_num_seqs=3), profiles(p="{workers = 2}"))
        changed = pids(fleet)
        assert list(changed) == list(first) and not set(changed.values()) & set(grown.values())
        assert all("--max-num-seqs=3" in words_of(pid) for pid in changed.values())
        assert refusal(fleet.request("POST", COMPLETIONS, SHORT | {"model": "n"}))[0] == 404
        traffic.await_answers()

        change(model(**SMALL), profiles(renamed="{backend = 'pd'}"))
        assert list(pids(fleet)) == ["m/http/prefill/0", "m/http/decode/0"]
    assert "failed at worker" not in fleet.log()
    # A decode worker may be ready a moment before its prefill worker.
    assert not re.search(r"warning: (?!worker \S+ computes its own prompts)", fleet.log())


def test_without_room_for_both_it_replaces_one_worker_at_a_time(tandem, up, change):
    half = {"memory": machine(tandem)["memory_bytes"] * 2 // 5, "kv_memory": "16M"}
    with up(model(**half), profiles(p="{workers = 2}")) as fleet, Traffic(fleet):
        change(model(**half, max_num_seqs=5), profiles(p="{workers = 2}"))
        assert all("--max-num-seqs=5" in words_of(pid) for pid in pids(fleet).values())
    _, first, second = fleet.log().split("makes room for")
    assert "] ready: serving" in first and "] ready: serving" in second


def test_a_roll_under_load_runs_the_new_program_and_shows_its_version(tandem, up, change, tmp_path):
    parts = model(**SMALL), profiles(p="{}, {backend = 'grpc'}")
    newer = copy_of_program(tandem, tmp_path / "new")
    with up(*parts) as fleet, Traffic(fleet):
        before, own = pids(fleet), fleet.status()["version"]
        assert {worker["version"] for worker in fleet.workers().values()} == {own}
        assert "9.9.9" in change(*parts, program=newer, flag="--roll").stdout
        after = pids(fleet)
        assert {Path(f"/proc/{pid}/exe").readlink() for pid in after.values()} == {newer.path}
        assert {worker["version"] for worker in fleet.workers().values()} == {"9.9.9"}
        assert fleet.status()["version"] == own and not set(before.values()) & set(after.values())
        change(*parts)
        assert pids(fleet) == after
    assert "failed at worker" not in fleet.log()


def test_a_stream_ends_on_its_old_worker_when_the_new_one_gives_other_bits(up, change):
    body = TORRENT | {"seed": 1}
    with up(model(**SMALL)) as fleet:
        expected = essence(stream(fleet, COMPLETIONS, body))
        with Connection(fleet, post(COMPLETIONS, body), window=4096) as connection:
            held = connection.response()
            change(model(**SMALL, kv="f16"))
            old, new = fleet.status()["workers"]
            assert (old["outdated"], old["state"], new["state"]) == (True, "stopping", "ready")
            assert essence(stream(fleet, COMPLETIONS, body)) != expected
            assert essence(events_in(held.read().decode())) == expected
        assert list(pids(fleet).values()) == [new["pid"]] and fleet.count("retries_total") == 0


def test_a_bad_file_changes_nothing_and_says_why(up, change, tmp_path):
    (tmp_path / "broken.jinja").write_text("{% if %}")
    both = profiles(a="{}", b="{workers = 2}")
    with up(model(**SMALL), both) as fleet, Traffic(fleet):
        wait_until(lambda: list(fleet.states().values()) == ["ready", "spare"])
        before = pids(fleet)
        for parts, cause in [
            (["[models"], "fleet.toml, line 1"),
            ([model(**SMALL, max_num_sqs=1), both], "line 5: 'max_num_sqs' is no key"),
            ([model(source="/absent"), both], "/absent"),
            ([model(memory="900T"), both], "this machine has"),
            ([model(**SMALL), profiles(c="{}", d="{}")], "lost the active profile 'a'"),
            (["[gateway]\nmax_body_size = '1M'\n", model(**SMALL), both], "'max_body_size' cannot"),
            (["[gateway]\napi_key = 'k'\n", model(**SMALL), both], "cannot gain its first key"),
            ([model(**SMALL, chat_template="broken.jinja"), both], "It said: error: "),
        ]:
            done = change(*parts, check=False)
            assert (
                done.returncode == 1 and cause in done.stderr and "stays as it was" in done.stderr
            )
            assert pids(fleet) == before and fleet.status()["ready"]
        assert fleet.metric("tandem:fleet_worker_failures_total") >= 1
        fleet.switch("b")


def test_sighup_applies_the_gateways_own_flags_and_restarts_no_worker(up, tmp_path):
    def gateway(key, more=""):
        return f"[gateway]\napi_key = '{key}'\nadmin_api_key = 'root'\n{more}\n", model(**SMALL)

    with up(*gateway("old"), api_key="new") as fleet:
        fleet.headers = {"x-api-key": "root"}
        before = pids(fleet)
        limits = "policy = 'random'\nmax_concurrent_requests = 1\nqueue_size = 0"
        write_fleet(tmp_path, *gateway("new", limits))
        fleet.process.send_signal(signal.SIGHUP)
        fleet.await_log("reloaded: serving")
        assert_serves(fleet)
        assert fleet.request("POST", COMPLETIONS, SHORT, {"x-api-key": "old"}).status_code == 401
        with Connection(fleet, post(COMPLETIONS, TORRENT, "x-api-key: new"), window=4096) as held:
            held.response()
            assert (
                fleet.request("POST", COMPLETIONS, SHORT, {"x-api-key": "new"}).status_code == 429
            )
        assert pids(fleet) == before


def test_a_key_that_is_revoked_during_a_reload_stays_revoked(up, tmp_path):
    def status_for(key):
        return fleet.request("POST", COMPLETIONS, SHORT, {"x-api-key": key}).status_code

    (tmp_path / "keys").write_text("old\n")
    gateway = "[gateway]\napi_key_file = 'keys'\nadmin_api_key = 'root'\n"
    with up(gateway, model(**SMALL), api_key="root") as fleet:
        fleet.headers = {"x-api-key": "root"}
        # The new worker waits for its template until the keys have changed.
        os.mkfifo(tmp_path / "slow.jinja")
        write_fleet(tmp_path, gateway, model(**SMALL, chat_template="slow.jinja"))
        fleet.process.send_signal(signal.SIGHUP)
        with (tmp_path / "slow.jinja").open("w") as template:
            (tmp_path / "keys").write_text("new\n")
            wait_until(lambda: status_for("new") == 200)
            template.write("{{ messages }}")
        fleet.await_log("reloaded: serving")
        assert (status_for("old"), status_for("new")) == (401, 200)


def test_a_reload_follows_a_swapped_link_to_the_files_folder(tandem, tmp_path):
    for workers in (1, 2):
        (tmp_path / str(workers)).mkdir()
        write_fleet(tmp_path / str(workers), model(**SMALL), profiles(p=f"{{workers = {workers}}}"))
    link = tmp_path / "current"
    link.symlink_to("1")
    with Supervisor(tandem, link / "fleet.toml") as fleet:
        link.unlink()
        link.symlink_to("2")
        tandem("up", link / "fleet.toml", "--reload")
        assert len(pids(fleet)) == 2


def test_a_worker_that_learns_gives_up_its_folder_before_the_next_starts(up, change):
    with up(model(learn="drafts")) as fleet:
        change(model(learn="drafts", max_num_seqs=3))
        assert_serves(fleet)


def test_a_reload_needs_a_running_fleet_and_no_other_flag(tandem, change, tmp_path):
    assert "no fleet is running from" in change(model(), check=False).stderr
    assert tandem("up", tmp_path / "fleet.toml", "--roll", "--port=1", check=False).returncode == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_name_a_program_to_run(up):
    with up(model(**SMALL)) as fleet:
        before = pids(fleet)
        sockets = [
            str(one.readlink())
            for one in Path(f"/proc/{fleet.process.pid}/fd").iterdir()
            if one.exists()
        ]
        rows = [row.split() for row in Path("/proc/net/unix").read_text().splitlines()]
        (name,) = (row[7] for row in rows if f"socket:[{row[6]}]" in sockets and row[7:])
        replies = []
        for user in (65534, 0):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as asker:
                os.seteuid(user)
                try:
                    asker.connect(name.replace("@", "\0"))
                finally:
                    os.seteuid(0)
                with contextlib.suppress(ConnectionError):
                    asker.send(b"roll /bin/false")
                    replies.append(asker.recv(1))
            assert ("reading the fleet file again" in fleet.log()) == (user == 0)
        assert b"".join(replies) == b"-" and pids(fleet) == before
