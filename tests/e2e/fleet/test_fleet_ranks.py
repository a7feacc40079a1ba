"""Workers that are split over ranks: their plan, and their processes under `tandem up`."""

import json
import os
import signal
import subprocess
from pathlib import Path

import httpx
import pytest
from fixtures import ROOT
from fleet_fixtures import environment_of, machine, model, processes_with, profiles, up, write_fleet
from rank_fixtures import needs_mpirun
from serve_fixtures import COMPLETIONS, SHORT, TORRENT, assert_serves, refusal
from servers import wait_until
from traffic import Traffic

__all__ = ["up"]

SPLIT = "m/http/regular/tp2/0"


def refused(tandem, *parts, flags=("--plan",), env=None):
    done = tandem("up", "-", *flags, input="".join(parts), env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def active(fleet):
    (worker,) = (one for one in fleet.status()["workers"] if one["active"])
    return worker


def words_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def test_a_worker_needs_its_devices_once_for_each_rank(tandem):
    cores = machine(tandem)["threads"]
    fleet = model(cores=cores, memory="1M", tp=3)
    assert f"needs {3 * cores} cores, 0 GPUs and 3.0 MiB" in refused(tandem, fleet)
    done = tandem("up", "-", "--plan", "--json", "--skip-resource-check", input=fleet)
    (worker,) = json.loads(done.stdout)["workers"]
    assert worker["tp"] == 3
    tandem("up", "-", "--plan", input=fleet + profiles(whole="{tp = 1}"))


@pytest.mark.parametrize("flag", ["--plan", "--emit=kubernetes"])
@pytest.mark.parametrize(
    ("parts", "line", "cause"),
    [
        ([model(pack="cuda", gpus=2)], 1, "'gpus = 2', and the CUDA pack cannot split"),
        ([model(pack="cuda", gpus=1, tp=2)], 1, "'tp = 2', and the CUDA pack cannot split"),
        ([model(pack="cuda", gpus=1), profiles(a="{tp = 4}")], 8, "'tp = 4', and the CUDA pack"),
        ([model(), profiles(a="{prefill = 1},\n{decode = 1, tp = 2}")], 7, "the same 'tp'"),
        (
            [
                model(),
                model("n", alias="m", tp=2),
                profiles(a="{prefill=1}, {model='n', decode=1}"),
            ],
            11,
            "workers of 'm' have a 'tp' of 1 and of 2",
        ),
        ([model(numa="on", tp=2)], 1, "'numa' cannot be on"),
        ([model(source=":", tp=2)], 1, "Write './:'"),
    ],
)
def test_a_split_that_cannot_work_is_refused_at_its_line(tandem, parts, line, cause, flag):
    error = refused(tandem, *parts, flags=[flag])
    assert f"line {line}: " in error and cause in error


def test_the_workers_flag_points_to_tp(tandem):
    assert "Use 'tp' instead" in refused(tandem, model(tensor_parallel_size=2))


def test_only_workers_that_exchange_pages_need_the_same_tp(tandem):
    mixes = profiles(
        a="{backend = 'pd', tp = 2}, {}, {model = 'n', backend = 'pd'}", b="{decode=1}"
    )
    tandem("up", "-", "--plan", "--skip-resource-check", input=model() + model("n") + mixes)


@pytest.mark.parametrize("flags", [["--plan"], ["--skip-resource-check"]])
def test_a_missing_mpirun_is_named_before_anything_starts(tandem, tmp_path, flags):
    error = refused(tandem, model(tp=2), flags=flags, env={"PATH": tmp_path})
    assert "needs mpirun" in error and "Install Open MPI" in error
    tandem("up", "-", "--plan", input=model() + model("unused", tp=2), env={"PATH": tmp_path})


@needs_mpirun
def test_only_a_language_model_is_split(tandem):
    encoder = model(source=str(ROOT / "tests/data/encoders/bert"), tp=2)
    assert "only a language model" in refused(tandem, encoder, flags=["--plan", "--fetch"])


@needs_mpirun
def test_two_ranks_give_the_tokens_of_one_process(up):
    body = SHORT | {"prompt": "hello " * 40, "max_tokens": 40, "seed": 1, "logprobs": 2}
    turns = profiles(one="{tp = 1}", two="{}", rpc="{backend = 'grpc'}", split="{backend = 'pd'}")
    with up(model(memory="256M", tp=2), turns) as fleet:
        expected = fleet.request("POST", COMPLETIONS, body).json()["choices"]
        for profile in ("two", "rpc", "split"):
            fleet.switch(profile)
            assert fleet.request("POST", COMPLETIONS, body).json()["choices"] == expected
            for worker in filter(lambda one: one["active"], fleet.status()["workers"]):
                ranks = [environment_of(pid)["OMPI_COMM_WORLD_RANK"] for pid in worker["pids"]]
                assert ranks == ["0", "1"] and worker["pid"] == worker["pids"][0]
                assert "--tensor-parallel-size=2" in words_of(worker["pid"])
        fleet.url = fleet.workers()["m/http/decode/tp2/0"]["http_url"]
        assert fleet.metric("tandem:pages_received_total") > 0


@needs_mpirun
def test_each_rank_has_its_own_cores_and_more_kv_memory_than_a_whole_worker(tandem, up):
    if machine(tandem)["threads"] < 2:
        pytest.skip("it needs two cores")
    turns = profiles(first="{tp = 2}", whole="{}", spare="{tp = 2, backend = 'grpc'}")
    with up(model(cores=1, memory="256M"), turns) as fleet:
        kv_memory = {}
        for profile in ("first", "whole", "spare"):
            fleet.switch(profile)
            worker = active(fleet)
            shares = [
                {
                    frozenset(os.sched_getaffinity(int(one.name)))
                    for one in os.scandir(f"/proc/{pid}/task")
                }
                for pid in worker["pids"]
            ]
            assert sorted(cpu for (share,) in shares for cpu in share) == worker["cpus"]
            (flag,) = (word for word in words_of(worker["pid"]) if word.startswith("--kv-memory="))
            kv_memory[profile] = int(flag.partition("=")[2])
            wait_until(lambda: set(fleet.states().values()) == {"ready", "spare"})
        assert kv_memory["whole"] < kv_memory["first"] < 128 << 20


@needs_mpirun
def test_keys_and_names_reach_the_ranks_as_they_are(up):
    name = '$(id) "a" : *"'
    gateway = "[gateway]\napi_key = 'k'\nadmin_api_key = 'k'\n"
    with up(gateway, model(tp=2, served_model_name=["m", name]), api_key="k") as fleet:
        fleet.headers = {"Authorization": "Bearer k"}
        assert fleet.request("POST", COMPLETIONS, SHORT | {"model": name}).status_code == 200
        worker = active(fleet)
        key = environment_of(worker["pid"])["TANDEM_API_KEY"]
        commands = [words_of(pid) for pid in processes_with("TANDEM_API_KEY", key)]
        assert len(commands) >= 3 and key not in str(commands)
        fleet.url = worker["url"]
        assert refusal(fleet.request("POST", COMPLETIONS, SHORT))[0] == 401


@needs_mpirun
def test_a_killed_rank_restarts_its_worker_and_loses_no_request(up):
    with up(model(memory="256M", tp=2)) as fleet, Traffic(fleet, clients=2) as traffic:
        for starts, rank in ((2, 1), (3, 0)):
            before = active(fleet)["pids"]
            os.kill(before[rank], signal.SIGKILL)
            wait_until(lambda: active(fleet)["starts"] == starts)  # noqa: B023
            assert not [pid for pid in before if Path(f"/proc/{pid}").exists()]
            wait_until(lambda: fleet.status()["ready"])
            traffic.await_answers()
        assert f"{SPLIT} ended with" in fleet.log()


@needs_mpirun
def test_a_worker_with_a_frozen_rank_0_is_replaced(up):
    checks = "[gateway]\nhealth_check_interval_secs = 0.1\nhealth_check_timeout_secs = 0.5\n"
    with up(checks, model(tp=2)) as fleet:
        before = active(fleet)["pids"]
        os.killpg(before[0], signal.SIGSTOP)
        assert_serves(fleet)
        wait_until(lambda: active(fleet)["starts"] > 1)
        assert not [pid for pid in before if Path(f"/proc/{pid}").exists()]


@needs_mpirun
def test_ranks_that_cannot_load_the_model_end_the_run_with_the_cause(tandem, tmp_path):
    file = write_fleet(tmp_path, model(tp=2, max_model_len=10**6, kv_memory="16M"))
    done = tandem("up", file, "--port=0", check=False)
    assert done.returncode == 1 and f"[{SPLIT}] error: --max-model-len" in done.stderr


@needs_mpirun
def test_stopping_lets_rank_0_finish_its_requests(up):
    with up(model(tp=2, shutdown_timeout=300)) as fleet:
        url = active(fleet)["http_url"] + COMPLETIONS
        with httpx.stream("POST", url, json=TORRENT, trust_env=False) as reply:
            fleet.process.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                fleet.process.wait(3)  # mpirun would have killed the ranks by now.
            text = reply.read().decode()
        assert text.endswith("data: [DONE]\n\n") and text.count('"length"') == TORRENT["n"]
        fleet.await_exit()


@needs_mpirun
@pytest.mark.parametrize("when", ["starting", "ready"])
@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_rank_and_no_file_outlives_the_supervisor(tandem, tmp_path, end, when):
    temporary, log = tmp_path / "t", tmp_path / "log"
    temporary.mkdir()
    env = {"MARK": tmp_path, "TMPDIR": temporary, "OMPI_MCA_btl_vader_backing_directory": temporary}
    words = [tandem.path, "up", write_fleet(tmp_path, model(tp=2)), "--port=0"]
    options = {"env": tandem.environment(env), "process_group": 0}
    with log.open("w") as file, subprocess.Popen(words, stderr=file, **options) as supervisor:
        try:
            ranks = ("OMPI_COMM_WORLD_SIZE", 2)
            wait_until(lambda: {*processes_with(*ranks)} & {*processes_with("MARK", tmp_path)})
            wait_until(lambda: when == "starting" or "serving the profile" in log.read_text())
        finally:
            os.killpg(supervisor.pid, end)
    assert supervisor.returncode == (-end if end == signal.SIGKILL else 0)
    wait_until(lambda: not processes_with("MARK", tmp_path), timeout=30)
    assert not [path for path in temporary.rglob("*") if not path.is_dir()]
