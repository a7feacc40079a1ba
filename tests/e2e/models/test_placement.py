"""A mixture of real widths, with experts on disk, or split over NUMA nodes or ranks."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gguf_export
import numpy as np
import pytest
import quantized_files as q
from fixtures import ROOT
from model_runs import miniature
from pictures import SEEING, noise
from rank_fixtures import AS_ROOT, drain, mpirun, needs_mpirun, ranks_of
from serve_fixtures import COMPLETIONS, SHORT

RUN = ["--raw", "-p", "hello", "-n", 16, "--seed", 1, "--ignore-eos", "--json"]
BUDGET = 192 << 20
SMALL = ["--memory-budget", BUDGET, "--max-model-len", 256]


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """Two layers of Qwen3-30B-A3B, with enough experts to be over twice the budget."""
    path = tmp_path_factory.mktemp("mixture") / "model.gguf"
    script = ROOT / "tests/benchmarks/field/mixture_shapes.py"
    command = [sys.executable, script, "qwen3-30b-a3b", path, "--layers=2", "--experts=100"]
    subprocess.run(command, check=True)
    assert path.stat().st_size > 2 * BUDGET
    yield path
    path.unlink()


def peak_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


def test_a_mixture_of_twice_its_budget_gives_the_same_bits(tandem, mixture):
    whole, done = (tandem("run", mixture, *RUN, *flags) for flags in ([], SMALL))
    assert "from disk" not in whole.stderr
    assert re.search(
        r"only \d+ of each layer's 100 experts .* from disk .* adds about", done.stderr
    )
    expected, answer = json.loads(whole.stdout), json.loads(done.stdout)
    assert answer["logprobs"] == expected["logprobs"]
    assert answer["expert_misses"] > 0 and answer["expert_hits"] > 0
    assert expected["expert_misses"] == 0


def test_a_server_stays_in_its_budget_and_reports_a_damaged_file(serve, mixture, tmp_path):
    copy = tmp_path / "model.gguf"
    subprocess.run(["cp", "--reflink=auto", mixture, copy], check=True)
    body = SHORT | {"prompt": list(range(300, 500))}
    with serve(*SMALL, model=copy) as server:
        server.request("POST", COMPLETIONS, body).raise_for_status()
        assert server.metric("tandem:expert_misses_total") > 50
        assert peak_bytes(server.process.pid) < BUDGET
        os.truncate(copy, 1 << 20)
        reply = server.request("POST", COMPLETIONS, body | {"cache_salt": "other"})
        assert reply.status_code == 503 and "its files have changed" in reply.text
        assert server.request("GET", "/health").status_code == 503
        server.kill()


def test_experts_on_disk_leave_room_for_a_vision_tower(tandem, tmp_path):
    folder = shutil.copytree(SEEING / "qwen3-vl-moe", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    count, size, text = 64, 8192, config["text_config"]
    text |= {key: count for key in ("num_experts", "num_local_experts") if key in text}
    text["moe_intermediate_size"] = size
    shapes = {"gate.weight": (32,), "gate_up_proj": (2 * size, 32), "down_proj": (32, size)}
    tensors = gguf_export.read_tensors(folder)
    for name, (end, shape) in itertools.product(tensors, shapes.items()):
        if ".mlp." in name and name.endswith(end):
            tensors[name] = np.zeros((count, *shape), "f2")
    q.save(folder, tensors, config)
    noise(50, 50).save(tmp_path / "a.png")
    flags = ["--weights", "bf16", "--memory-budget", "270M", "-n", 1, "--json"]
    answer = json.loads(tandem("run", folder, "--image", tmp_path / "a.png", "Hi", *flags).stdout)
    assert answer["encoded_tiles"] == 1 and answer["expert_hits"] > 0
    shutil.rmtree(folder)


def test_show_and_the_refusal_say_what_a_mixture_needs(tandem, mixture):
    report = json.loads(tandem("show", mixture, *SMALL, "--json").stdout)
    assert report["runs"] and report["experts_from_disk"]
    assert report["memory"]["total_bytes"] < BUDGET
    refusal = tandem("run", mixture, *RUN, "--memory-budget", "20M", check=False).stderr
    least = float(re.search(r"With ([\d.]+) MiB it would run", refusal)[1])
    done = tandem("run", mixture, *RUN, "--memory-budget", f"{least}M")
    assert "only 1 of each layer's" in done.stderr
    for flags in ["--draft", mixture], ["--kv-memory", "512M"]:
        refusal = tandem("run", mixture, *RUN, *SMALL, *flags, check=False).stderr
        assert float(re.search(r"With ([\d.]+) MiB it would run", refusal)[1]) > least + 400


@pytest.mark.parametrize(
    "setting", ["memory = '200M'", "memory = '600M'", "memory_budget = '200M'"]
)
def test_a_fleet_plans_a_mixture_that_is_larger_than_its_memory(tandem, mixture, setting):
    fleet = f"[models.m]\nsource = '{mixture}'\n{setting}\n"
    plan = json.loads(tandem("up", "-", "--plan", "--fetch", "--json", input=fleet).stdout)
    assert plan["peak"]["memory_bytes"] <= 600 << 20


@needs_mpirun
def test_ranks_hold_only_their_shares_and_keep_the_bits(serve, mixture):
    body = SHORT | {"prompt": list(range(300, 340)), "logprobs": 1, "seed": 1}
    with serve(model=mixture) as server:
        expected = server.request("POST", COMPLETIONS, body).json()["choices"]
        whole = peak_bytes(server.process.pid)
    for ranks, share in (2, 0.6), (3, 0.45):
        with serve("-tp", ranks, model=mixture, launcher=mpirun(ranks), env=AS_ROOT) as server:
            assert server.request("POST", COMPLETIONS, body).json()["choices"] == expected
            assert max(map(peak_bytes, ranks_of(server))) < share * whole
            drain(server)


@needs_mpirun
def test_the_budget_must_hold_the_largest_share(tandem, mixture):
    """Of an expert's 12 units of rows, some of five ranks get 3."""
    budget = mixture.stat().st_size // 5 * 11 // 10
    words = [*mpirun(5), tandem.path, "run", mixture, *RUN, "-tp", 5, "--memory-budget", budget]
    done = subprocess.run(
        [*map(str, words)],
        env=tandem.environment(AS_ROOT),
        input="",
        capture_output=True,
        text=True,
        check=False,
    )
    assert "Try more ranks" in done.stderr


def test_a_token_reads_only_its_rows_of_a_table_of_ngrams(serve, tmp_path):
    tensors = gguf_export.read_tensors(miniature("qwen4"))
    table = "model.layers.1.ple.ple_embedding.ngram_embedding."
    tensors = {name: values for name, values in tensors.items() if not name.startswith(table)}
    tensors[f"{table}shard_0.weight"] = q.Raw("F8_E4M3", np.zeros((1 << 20, 8), "u1"))
    tensors[f"{table}weight_scale"] = np.ones(1, "f4")
    config = json.loads((miniature("qwen4") / "config.json").read_text())
    shutil.copy(miniature("qwen4") / "tokenizer.json", tmp_path)
    with serve(model=q.save(tmp_path, tensors, config | q.fp8(128, 128).config)) as server:

        def bytes_read():
            return int(Path(f"/proc/{server.process.pid}/io").read_text().split()[1])

        before = bytes_read()
        server.request("POST", COMPLETIONS, SHORT).raise_for_status()
        assert 0 < bytes_read() - before < 1 << 20


def test_a_synthetic_topology_splits_the_weights_and_keeps_the_bits(tandem, mixture):
    if json.loads(tandem("doctor", "--json").stdout)["threads"] < 2:
        pytest.skip("it needs two cores")
    env = {"HWLOC_SYNTHETIC": f"numa:{max(os.sched_getaffinity(0)) + 1} core:1 pu:1"}
    words = ["run", mixture, *RUN]
    on, off, timed = (
        tandem(*words, *flags, env=env) for flags in (["--numa=on"], ["--numa=off"], [])
    )
    assert json.loads(on.stdout)["logprobs"] == json.loads(off.stdout)["logprobs"]
    assert "weights are split" in on.stderr and "NUMA" not in off.stderr
    choice = re.search(r"so --numa is (on|off)", timed.stderr)[1]
    assert ("the weights are split" in timed.stderr) == (choice == "on")
