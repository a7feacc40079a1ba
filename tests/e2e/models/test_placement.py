"""Experts that are read from disk, and weights that are split over NUMA nodes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from fixtures import ROOT
from model_runs import miniature
from serve_fixtures import COMPLETIONS, SHORT

RUN = ["--raw", "-p", "hello", "-n", 16, "--seed", 1, "--ignore-eos", "--json"]
BUDGET = 192 << 20
SMALL = ["--memory-budget", BUDGET, "--max-model-len", 256]


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """Two layers of Qwen3-30B-A3B, with enough experts to be twice the budget."""
    path = tmp_path_factory.mktemp("mixture") / "model.gguf"
    script = ROOT / "tests/benchmarks/field/mixture_shapes.py"
    command = [sys.executable, script, "qwen3-30b-a3b", path, "--layers=2", "--experts=75"]
    subprocess.run(command, check=True)
    assert path.stat().st_size > 2 * BUDGET
    yield path
    path.unlink()


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


def test_a_mixture_of_twice_its_budget_gives_the_same_bits(tandem, mixture):
    whole, done = (tandem("run", mixture, *RUN, *flags) for flags in ([], SMALL))
    assert "from disk" not in whole.stderr
    assert re.search(r"only \d+ of each layer's 75 experts .* from disk .* adds about", done.stderr)
    expected, answer = json.loads(whole.stdout), json.loads(done.stdout)
    assert answer["logprobs"] == expected["logprobs"]
    assert answer["expert_misses"] > 0 and answer["expert_hits"] > 0
    assert expected["expert_misses"] == 0


def test_a_server_stays_in_its_budget_and_survives_a_damaged_file(serve, mixture, tmp_path):
    copy = tmp_path / "model.gguf"
    subprocess.run(["cp", "--reflink=auto", mixture, copy], check=True)
    body = SHORT | {"prompt": list(range(300, 500))}
    with serve(*SMALL, model=copy) as server:
        server.request("POST", COMPLETIONS, body).raise_for_status()
        assert server.metric("tandem:expert_misses_total") > 50
        assert peak_bytes(server) < BUDGET
        os.truncate(copy, 1 << 20)
        reply = server.request("POST", COMPLETIONS, body | {"cache_salt": "other"})
        assert reply.status_code == 500 and str(copy) in server.log().partition("ready: ")[2]


def test_show_and_the_refusal_say_what_a_mixture_needs(tandem, mixture):
    report = json.loads(tandem("show", mixture, *SMALL, "--json").stdout)
    assert report["runs"] and report["experts_from_disk"]
    assert report["memory"]["total_bytes"] < BUDGET
    refusal = tandem("run", mixture, *RUN, "--memory-budget", "20M", check=False).stderr
    least = float(re.search(r"With ([\d.]+) MiB it would run", refusal)[1])
    done = tandem("run", mixture, *RUN, "--memory-budget", f"{round(least + 1)}M")
    assert "only 1 of each layer's" in done.stderr


def test_a_synthetic_topology_splits_the_weights_and_keeps_the_bits(tandem):
    if json.loads(tandem("doctor", "--json").stdout)["threads"] < 2:
        pytest.skip("it needs two cores")
    env = {"HWLOC_SYNTHETIC": f"numa:{max(os.sched_getaffinity(0)) + 1} core:1 pu:1"}
    words = ["run", miniature("glm5"), *RUN]
    on, off, timed = (
        tandem(*words, *flags, env=env) for flags in (["--numa=on"], ["--numa=off"], [])
    )
    assert json.loads(on.stdout)["logprobs"] == json.loads(off.stdout)["logprobs"]
    assert "weights are split" in on.stderr and "NUMA" not in off.stderr
    choice = re.search(r"so --numa is (on|off)", timed.stderr)[1]
    assert ("the weights are split" in timed.stderr) == (choice == "on")
