"""The supervisor: its workers, its switches and its end."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet_fixtures import (
    environment_of,
    machine,
    model,
    processes_with,
    profiles,
    up,
    with_nvidia_smi,
    write_fleet,
)
from serve_fixtures import COMPLETIONS, MINIATURE, SHORT, assert_serves, refusal
from servers import free_port, wait_until
from stand_ins import StandIn
from traffic import Traffic

__all__ = ["up"]

FIRST, SECOND = "m/http/regular/0", "m/http/regular/1"
TOPOLOGIES = profiles(
    one="{}", two="{workers = 2}", rpc="{backend = 'grpc'}", split="{backend = 'pd'}"
)


def share(tandem, workers):
    """A worker's memory, such that only so many fit."""
    return machine(tandem)["memory_bytes"] * 2 // (2 * workers + 1)


def running(fleet):
    return [name for name, worker in fleet.workers().items() if "pid" in worker]


def routed(fleet):
    """Workers that are draining stay listed for a while, and get no requests."""
    listed = fleet.request("GET", "/workers").json()["workers"]
    return {worker["url"] for worker in listed if worker["status"] == "ready"}


def test_the_rest_of_the_pool_stands_by_and_a_switch_reuses_it(up):
    with up(model(memory="256M"), TOPOLOGIES) as fleet:
        assert_serves(fleet)
        wait_until(lambda: list(fleet.states().values()) == ["ready"] + 4 * ["spare"])
        before = fleet.workers()
        assert routed(fleet) == {before[FIRST]["url"]}
        fleet.switch("split")
        assert routed(fleet) == {one["url"] for one in before.values() if one["role"] != "regular"}
        assert_serves(fleet)
        fleet.switch("two")
        assert [(one["pid"], one["starts"]) for one in fleet.workers().values()] == [
            (one["pid"], 1) for one in before.values()
        ]
        assert refusal(fleet.request("POST", "/fleet", {"profile": "none"}))[0] == 400


def test_regular_workers_wait_for_their_profile_when_the_first_need_is_split(up):
    later = profiles(split="{backend = 'pd'}", plain="{}", more="{backend = 'pd', decode = 2}")
    with up(model(memory="256M"), later) as fleet:
        wait_until(lambda: fleet.states()["m/http/decode/1"] == "spare")
        assert fleet.workers()[FIRST]["starts"] == 0
        fleet.switch("plain")
        assert_serves(fleet)


def test_spares_start_while_memory_lasts_and_the_least_recently_used_makes_room(tandem, up):
    models = [model(name, memory=share(tandem, 2), kv_memory="16M") for name in "abc"]
    with up(*models, profiles(**{name: f"{{model = '{name}'}}" for name in "abc"})) as fleet:
        wait_until(lambda: list(fleet.states().values()) == ["ready", "spare", "stopped"])
        for order, left in (("bac", "ac"), ("b", "bc"), ("cba", "ab")):
            for name in order:
                fleet.switch(name)
            assert "".join(name[0] for name in running(fleet)) == left
        assert [worker["starts"] for worker in fleet.workers().values()] == [2, 2, 1]
        assert refusal(fleet.request("POST", COMPLETIONS, SHORT | {"model": "b"}))[0] == 404


def test_active_workers_get_cores_and_gpus_of_their_own(tandem, up, tmp_path):
    if machine(tandem)["threads"] < 2:
        pytest.skip("it needs two cores")
    env = with_nvidia_smi(tmp_path, "seq 0 3")
    later = profiles(two="{workers = 2}", mixed="{}, {backend = 'grpc'}")
    with up(model(cores=1, gpus=2), later, env=env) as fleet:
        for profile in ("two", "mixed"):
            fleet.switch(profile)
            first, second = (one for one in fleet.workers().values() if one["active"])
            for worker in (first, second):
                for thread in os.scandir(f"/proc/{worker['pid']}/task"):
                    assert os.sched_getaffinity(int(thread.name)) == set(worker["cpus"])
                visible = environment_of(worker["pid"])["CUDA_VISIBLE_DEVICES"]
                assert visible == ",".join(worker["gpus"])
            assert not set(first["cpus"]) & set(second["cpus"])
            assert sorted(first["gpus"] + second["gpus"]) == list("0123")
        assert fleet.states()[SECOND] == "stopped"


@pytest.mark.parametrize("profile", ["one", "two", "rpc", "split"])
def test_killing_workers_under_load_loses_no_request(up, profile):
    with up(model(memory="256M"), TOPOLOGIES, flags=["--profile", profile]) as fleet:
        active = [name for name, worker in fleet.workers().items() if worker["active"]]
        with Traffic(fleet) as traffic:
            for kills in range(1, 30):
                for name in active:
                    os.kill(fleet.workers()[name]["pid"], signal.SIGKILL)
                    wait_until(lambda: fleet.workers()[name]["starts"] > kills)  # noqa: B023
                    wait_until(lambda: fleet.status()["ready"])
                    traffic.await_answers()
                if kills > 1 and fleet.count("resumes_total") > 0:
                    break
        assert fleet.count("resumes_total") > 0


@pytest.mark.parametrize("room", [5, 2])
def test_switching_under_load_loses_no_request(tandem, up, room):
    with up(model(memory=share(tandem, room), kv_memory="16M"), TOPOLOGIES) as fleet:
        with Traffic(fleet) as traffic:
            for profile in ("two", "split", "rpc", "two", "one", "split"):
                fleet.switch(profile)
                traffic.await_answers()
                active = [one for one in fleet.workers().values() if one["active"]]
                assert routed(fleet) == {one["url"] for one in active}
                assert len(running(fleet)) <= room
        assert fleet.metric("tandem:gateway_retries_total") == 0
        assert ("makes room" in fleet.log()) == (room == 2)


@pytest.mark.parametrize("room", [2, 1])
def test_queued_requests_are_served_by_a_model_that_is_switched_off(tandem, up, room):
    models = [model(name, memory=share(tandem, room), kv_memory="16M") for name in "ab"]
    turns = profiles(a="{}", b="{model = 'b'}")
    with up("[gateway]\nmax_concurrent_requests = 1\n", *models, turns) as fleet:
        worker = fleet.workers()["a/http/regular/0"]["pid"]
        with ThreadPoolExecutor(5) as threads:
            os.kill(worker, signal.SIGSTOP)
            body = SHORT | {"model": "a"}
            replies = [threads.submit(fleet.request, "POST", COMPLETIONS, body) for _ in range(4)]
            wait_until(lambda: fleet.count("requests_waiting") == 3)
            switch = threads.submit(fleet.switch, "b")
            wait_until(lambda: "draining" in fleet.request("GET", "/workers").text)
            assert fleet.request("GET", "/health").status_code == 200
            listed = fleet.request("GET", "/v1/models").json()["data"]
            assert "b" in [one["id"] for one in listed]
            os.kill(worker, signal.SIGCONT)
            assert [reply.result().status_code for reply in replies] == 4 * [200]
            switch.result()


def test_a_frozen_spare_is_replaced_when_a_switch_needs_it(up):
    with up("[gateway]\nhealth_check_timeout_secs = 0.5\n", model(), TOPOLOGIES) as fleet:
        wait_until(lambda: fleet.states()[SECOND] == "spare")
        os.kill(fleet.workers()[SECOND]["pid"], signal.SIGSTOP)
        fleet.switch("two")
        assert fleet.workers()[SECOND]["starts"] == 2
        assert "since it fails its health check" in fleet.log()


def test_a_frozen_worker_is_replaced(up):
    checks = "[gateway]\nhealth_check_interval_secs = 0.1\nhealth_check_timeout_secs = 0.5\n"
    with up(checks, model()) as fleet:
        os.kill(fleet.workers()[FIRST]["pid"], signal.SIGSTOP)
        assert_serves(fleet)
        assert fleet.workers()[FIRST]["starts"] > 1


def test_a_worker_that_cannot_start_again_is_tried_ever_more_rarely(up, tmp_path):
    shutil.copytree(MINIATURE, tmp_path / "own")
    with up(model(source="own")) as fleet:
        (tmp_path / "own/config.json").rename(tmp_path / "away")
        os.kill(fleet.workers()[FIRST]["pid"], signal.SIGKILL)
        fleet.await_log(r"(?s)again in 0.125 s.*again in 0.25 s.*again in 0.5 s")
        assert refusal(fleet.request("POST", COMPLETIONS, SHORT)) == (503, "no_available_workers")
        (tmp_path / "away").rename(tmp_path / "own/config.json")
        wait_until(lambda: fleet.status()["ready"])
        assert_serves(fleet)


@pytest.mark.parametrize("room", [2, 1])
def test_a_profile_that_cannot_start_leaves_the_one_before(tandem, up, tmp_path, room):
    size = {"memory": share(tandem, room), "kv_memory": "16M"}
    models = model(**size), model("bad", max_model_len=10**6, **size)
    down = f"{{backend = 'openai', model = 'hosted', url = 'http://127.0.0.1:{free_port()}'}}"
    turns = profiles(good="{}", bad="{model = 'bad'}", down=down)
    with up(*models, turns) as fleet, Traffic(fleet):
        for profile in ("bad", "down"):
            response = fleet.request("POST", "/fleet", {"profile": profile})
            assert refusal(response) == (500, "profile_failed")
            assert fleet.status()["profile"] == "good"
        assert ("makes room" in fleet.log()) == (room == 1)
    done = tandem("up", tmp_path / "fleet.toml", "--profile=bad", "--port=0", check=False)
    assert done.returncode == 1 and "[bad/http/regular/0] error: --max-model-len" in done.stderr


def test_an_outside_server_gets_its_own_key_and_no_worker(up):
    with StandIn() as outside:
        entry = f"{{backend = 'openai', url = '{outside.url}/v1', api_key_env = 'KEY'}}"
        with up(model(), profiles(hosted=entry), env={"KEY": "secret"}) as fleet:
            assert fleet.request("POST", COMPLETIONS, SHORT).json() == {"from": outside.url}
            assert outside.calls[0].headers["Authorization"] == "Bearer secret"
            assert fleet.workers() == {}


def test_with_a_key_neither_the_workers_nor_the_switch_are_open(up):
    with up("[gateway]\napi_key = 'k'\nadmin_api_key = 'a'\n", model(), api_key="k") as fleet:
        assert_serves(fleet)
        assert refusal(fleet.request("POST", "/fleet", {"profile": "default"}))[0] == 401
        status = fleet.request("GET", "/fleet", headers={"Authorization": "Bearer a"}).json()
        fleet.url = status["workers"][0]["url"]
        assert refusal(fleet.request("POST", COMPLETIONS, SHORT))[0] == 401


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_outlives_the_supervisor(tandem, tmp_path, end, send):
    file = write_fleet(tmp_path, model(), profiles(two="{workers = 2}"))
    script = "(setsid sleep 600 &); echo started; sleep 600"
    words = [tandem.path, "up", file, "--", "sh", "-c", script]
    env = tandem.environment({"MARK": tmp_path})
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, process_group=0) as supervisor:
        assert supervisor.stdout.readline() == b"started\n"
        wait_until(lambda: len(processes_with("MARK", tmp_path)) >= 6)
        send(supervisor.pid, end)
    wait_until(lambda: not processes_with("MARK", tmp_path), timeout=30)


def test_a_command_gets_the_key_of_a_file_and_time_to_tidy_up_after_ctrl_c(tandem, tmp_path):
    (tmp_path / "keys").write_text("\n first \nsecond\n")
    file = write_fleet(tmp_path, "[gateway]\napi_key_file = 'keys'\n", model())
    script = (
        "trap 'sleep 0.5; echo tidy; exit' INT; echo $OPENAI_API_KEY; while :; do sleep 1; done"
    )
    words = [tandem.path, "up", file, "--", "sh", "-c", script]
    env = tandem.environment({})
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, process_group=0) as supervisor:
        assert supervisor.stdout.readline() == b"first\n"
        os.killpg(supervisor.pid, signal.SIGINT)
        assert supervisor.stdout.read() == b"tidy\n"


def test_a_command_runs_against_each_profile_in_turn(tandem, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/ask.py").write_text(
        "import os, sys, openai\n"
        "client = openai.OpenAI(http_client=openai.DefaultHttpxClient(trust_env=False))\n"
        "name = client.models.list().data[0].id\n"
        "client.completions.create(model=name, prompt='a')\n"
        "print(os.environ['TANDEM_PROFILE'], name, sys.argv[1])\n"
        "sys.exit(name == 'b')\n"
    )
    turns = profiles(x="{}", y="{model = 'b'}", z="{backend = 'grpc'}")
    file = write_fleet(tmp_path, model("a"), model("b"), turns)
    command = ["--", sys.executable, "ask.py", "--plan"]
    done = tandem("up", file, *command, cwd=tmp_path / "elsewhere", check=False)
    assert done.stdout.splitlines() == ["x a --plan", "y b --plan", "z a --plan"]
    assert done.returncode == 1 and "exit status 1 under the profile 'y'" in done.stderr
    done = tandem("up", file, "--profile", "z", *command, cwd=tmp_path / "elsewhere")
    assert done.stdout == "z a --plan\n"


def test_a_terminal_gets_a_table_that_is_drawn_again(tandem, tmp_path):
    ours, theirs = pty.openpty()
    words = [tandem.path, "up", write_fleet(tmp_path, model()), "--", "true"]
    shown = b""
    with subprocess.Popen(words, env=tandem.environment({"TERM": "xterm"}), stderr=theirs):
        os.close(theirs)
        while b"stopped" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    first, *_, last = [line.split()[1] for line in shown.split(b"\n") if line.startswith(b"m/")]
    assert (first, last) == (b"starting", b"ready") and b"\x1b[2A\x1b[J" in shown
