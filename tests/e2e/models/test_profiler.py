"""--profiler-config, and the routes that drive it."""

import itertools
import json
import re
from pathlib import Path

import pytest
from serve_fixtures import COMPLETIONS, MINIATURE, SHORT, refusal

RUN = ("run", MINIATURE, "--raw", "-p", "hello", "-n", 5, "--ignore-eos", "--seed", 1, "--json")
RUN += ("--draft", "off")


def tracing(folder, **more):
    return "--profiler-config", json.dumps({"profiler": "trace", "dir": str(folder), **more})


def tracks_of(path):
    """The events of each named thread."""
    events = json.loads(Path(path).read_text())["traceEvents"]
    names = {one["tid"]: one["args"]["name"] for one in events if one["name"] == "thread_name"}
    spans = [event for event in events if event["ph"] == "X"]
    return {name: [span for span in spans if span["tid"] == tid] for tid, name in names.items()}


@pytest.mark.parametrize("flags", [(), ("--eager",)])
def test_a_run_is_traced_with_the_same_bits(tandem, tmp_path, flags):
    plain = json.loads(tandem(*RUN).stdout)
    traced = json.loads(tandem(*RUN, *flags, *tracing(tmp_path / "new")).stdout)
    assert traced["logprobs"] == plain["logprobs"]

    (path,) = tmp_path.glob("new/*.trace.json")
    tracks = tracks_of(path)
    steps = tracks.pop("steps")
    assert [step["name"] for step in steps] == [
        f"execute_context_1({plain['prompt_tokens']})_generation_0(0)",
        *["execute_context_0(0)_generation_1(1)"] * 4,
    ]
    assert {"attention", "sample"} <= {op["name"] for ops in tracks.values() for op in ops}
    for ops in tracks.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 0.002 for a, b in itertools.pairwise(ops))
        assert all(any(0 <= op["ts"] - s["ts"] <= s["dur"] for s in steps) for op in ops)

    (table,) = (path.read_text() for path in tmp_path.glob("new/*.txt"))
    assert table.startswith("5 steps") and re.search("GB/s +GOP/s", table)
    layers = json.loads((MINIATURE / "config.json").read_text())["num_hidden_layers"]
    assert re.search(rf"^attention +1 +{4 * layers} ", table, re.M)


def test_the_tables_rates_are_an_ops_work_over_its_time(tandem, tmp_path):
    load = ("-w", "prefill:prompt=64", "--rounds", 100, "--warmup", 0, "--weights", "f32")
    tandem("bench", "engine", MINIATURE, *load, "--threads", 1, *tracing(tmp_path))
    (table,) = (path.read_text() for path in tmp_path.glob("*.txt"))
    line = re.search(r"^linear 256x64 f32 +33\+ +(.*)", table, re.M)[1]
    calls, ms, _, gb_per_s, gop_per_s, _ = map(float, line.replace("%", "").split())
    assert calls == 200
    for rate, work in (gop_per_s, 2 * 64 * 256 * 64), (gb_per_s, 4 * (256 * 64 + 64 * (64 + 256))):
        assert rate == pytest.approx(calls * work / ms / 1e6, rel=0.02, abs=0.06)


def test_the_routes_start_and_stop_a_servers_profile(serve, tmp_path):
    key = {"x-api-key": "k"}
    with serve(*tracing(tmp_path), "--api-key", "k", "--draft", "off") as server:

        def post(path, body=None):
            return server.request("POST", path, body, key).raise_for_status().json()

        assert refusal(server.request("POST", "/start_profile")) == (401, "invalid_api_key")
        bad = server.request("POST", "/start_profile", {"profile_prefix": "../x"}, key)
        assert refusal(bad)[0] == 400
        post(COMPLETIONS, SHORT)
        assert post("/stop_profile") == {"status": "SUCCESS", "files": []}
        for _ in range(2):
            assert post("/start_profile", {"profile_prefix": "mine"}) == {"status": "SUCCESS"}
            post(COMPLETIONS, SHORT)
        trace, table = map(Path, post("/stop_profile")["files"])
        assert set(tmp_path.iterdir()) == {trace, table} and trace.name.startswith("mine-")
        assert len(tracks_of(trace)["steps"]) == 2 * SHORT["max_tokens"]

        post("/start_profile", {"max_iterations": 2, "profile_prefix": "brief", "stages": [0]})
        post(COMPLETIONS, SHORT)
        assert len(tracks_of(post("/stop_profile")["files"][0])["steps"]) == 2

        post("/start_profile", {"delay_iterations": 1})
        post(COMPLETIONS, SHORT)
    (at_exit,) = tmp_path.glob("tandem-*.trace.json")
    assert len(tracks_of(at_exit)["steps"]) == SHORT["max_tokens"] - 1


def test_without_a_profiler_there_are_no_routes(serve):
    with serve() as server:
        for path in ("/start_profile", "/stop_profile"):
            response = server.request("POST", path)
            assert refusal(response) == (404, "unknown_route")
            assert "--profiler-config" in response.text


def test_a_profiler_that_cannot_work_is_an_error_before_the_model_loads(tandem):
    for flags, status, cause in [
        (("--profiler-config", '{"profiler": "cuda"}'), 1, "CUDA profiler needs the cuda pack"),
        (("--profiler-config", "trace"), 2, "not valid JSON"),
        (tracing("/dev/null/x"), 1, "cannot write profiles"),
    ]:
        done = tandem(*RUN, *flags, env={"CUDA_VISIBLE_DEVICES": ""}, check=False)
        assert done.returncode == status and cause in done.stderr and "loaded" not in done.stderr
