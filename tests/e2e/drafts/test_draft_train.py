"""`draft train` and `bench train`. tests/drafts compares their arithmetic with speculators."""

import json
import os
import re
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from draft_fixtures import MODEL, TYPES, read_sample, train_command
from model_runs import miniature
from servers import wait_until

each_type = pytest.mark.parametrize("kind", TYPES)


def state_of(folder):
    return read_sample(folder / "training/state.safetensors")


def log_of(folder, split="train"):
    file = folder / "training/log.jsonl"
    records = map(json.loads, file.read_text().splitlines() if file.exists() else [])
    return [record for record in records if record["split"] == split]


def mpirun(tandem, *words, ranks=2):
    if not shutil.which("mpirun"):
        pytest.skip("Open MPI is not installed")
    command = ["mpirun", "-n", str(ranks), "--oversubscribe", "--bind-to", "none"]
    command += ["--mca", "btl", "self,vader", "--mca", "pml", "ob1"]
    command += ["--allow-run-as-root"] if os.geteuid() == 0 else []
    command += [tandem.path, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done


@each_type
def test_a_run_learns_and_leaves_a_log_and_a_plot(tandem, draft_data, tmp_path, kind):
    done = tandem(*train_command(draft_data, tmp_path, "--type", kind, "--json"))
    steps, held_out = log_of(tmp_path), log_of(tmp_path, "validation")
    assert "with 4 held out" in done.stderr
    assert [one["step"] for one in steps] == list(range(1, json.loads(done.stdout)["steps"] + 1))
    assert all(0 < one["profile"]["tokens"] <= 256 for one in steps)
    assert steps[-1]["lr"] < steps[0]["lr"] / 10
    assert held_out[-1]["loss"] < held_out[0]["loss"]
    assert steps[-1]["acceptance_length"] > steps[0]["acceptance_length"]
    plot = ElementTree.parse(tmp_path / "training/plot.svg").getroot()
    assert len(plot.findall(".//{*}polyline")) == 4


@each_type
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_ended_run_resumes_to_the_same_weights(tandem, draft_data, tmp_path, kind, ending):
    flags = ["--type", kind, "--steps", 120]
    tandem(*train_command(draft_data, tmp_path / "whole", *flags))
    command = train_command(draft_data, tmp_path / "cut", *flags, "--checkpoint-steps", 1)
    with subprocess.Popen([tandem.path, *command], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(log_of(tmp_path / "cut")) > 10)
        process.send_signal(ending)
    assert process.returncode == (-ending if ending == signal.SIGKILL else 1)

    command[command.index("--threads") + 1] = "2"
    assert "resuming after step" in tandem(*command).stderr
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    np.testing.assert_equal(state_of(cut), state_of(whole))
    assert (cut / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    assert [one["loss"] for one in log_of(cut)] == [one["loss"] for one in log_of(whole)]
    assert sorted(file.name for file in cut.rglob("*")) == sorted(f.name for f in whole.rglob("*"))


def assert_close_states(folder, expected_folder):
    weights = state_of(folder)
    for name, expected in state_of(expected_folder).items():
        assert np.linalg.norm(weights[name] - expected) <= 1e-5 * np.linalg.norm(expected), name


def state_bytes(log):
    number, unit = re.search(r"with ([\d.]+) (\w)iB of training state", log).groups()
    return float(number) * 1024 ** "BKM".index(unit)


# With three batches in a step, one rank has fewer than the other.
@each_type
@pytest.mark.parametrize(
    "flags",
    [
        ["--batches-per-step", 2],
        ["--batches-per-step", 2, "--fsdp-shard"],
        ["--batches-per-step", 3, "--fsdp-shard", "--optimizer", "adamw"],
    ],
    ids=["copied", "sharded", "sharded-unevenly"],
)
def test_two_ranks_match_one_on_the_same_batches(tandem, draft_data, tmp_path, kind, flags):
    flags = ["--type", kind, "--epochs", 1, "--validation", 12, *flags]
    alone = tandem(*train_command(draft_data, tmp_path / "one", *flags)).stderr
    shared = mpirun(tandem, *train_command(draft_data, tmp_path / "two", *flags)).stderr
    assert "2 ranks" in shared
    assert (state_bytes(shared) <= 0.6 * state_bytes(alone)) == ("--fsdp-shard" in flags)
    one, two = log_of(tmp_path / "one"), log_of(tmp_path / "two")
    assert len(one) > 3
    for alone, shared in zip(one, two, strict=True):
        assert shared["loss"] == pytest.approx(alone["loss"], rel=1e-5)
        assert shared["grad_norm"] == pytest.approx(alone["grad_norm"], rel=1e-5)
    assert two[0]["profile"]["tokens"] < one[0]["profile"]["tokens"]
    held_out = [log_of(tmp_path / name, "validation")[-1]["loss"] for name in ["one", "two"]]
    assert held_out[1] == pytest.approx(held_out[0], rel=1e-5)
    assert_close_states(tmp_path / "two", tmp_path / "one")


def test_a_sharded_run_resumes_on_any_number_of_ranks(tandem, draft_data, tmp_path):
    tandem(*train_command(draft_data, tmp_path / "start", "--steps", 1))
    flags = ["--batches-per-step", 2, "--schedule", "constant", "--from", tmp_path / "start"]
    tandem(*train_command(draft_data, tmp_path / "whole", *flags, "--steps", 6))
    command = train_command(draft_data, tmp_path / "cut", *flags, "--checkpoint-steps", 1)
    mpirun(tandem, *command, "--fsdp-shard", "--steps", 2)
    assert "after step 2" in mpirun(tandem, *command, "--fsdp-shard", "--steps", 4, ranks=3).stderr
    assert "after step 4" in tandem(*command, "--steps", 6).stderr
    assert_close_states(tmp_path / "cut", tmp_path / "whole")


def test_a_folder_with_another_run_or_a_model_is_left_alone(tandem, draft_data, tmp_path):
    tandem(*train_command(draft_data, tmp_path / "run", "--steps", 2))
    shutil.copytree(MODEL, tmp_path / "model")
    for name, cause in [("run", "another --lr"), ("model", "that this run did not make")]:
        before = (tmp_path / name / "model.safetensors").read_bytes()
        done = tandem(*train_command(draft_data, tmp_path / name, "--lr", 0.1), check=False)
        assert done.returncode == 1 and cause in done.stderr
        assert (tmp_path / name / "model.safetensors").read_bytes() == before


def test_only_a_runs_limits_may_change_and_from_brings_its_type(tandem, draft_data, tmp_path):
    def train(name, *flags):
        return tandem(*train_command(draft_data, tmp_path / name, *flags), check=False)

    assert train("run", "--type", "dflash", "--steps", 1).returncode == 0
    assert "other limits (--steps 1)" in train("run", "--type", "dflash", "--steps", 2).stderr
    assert "another --schedule" in train("run", "--type", "dflash", "--schedule", "cosine").stderr
    assert "another --from" in train("run", "--from", tmp_path / "run").stderr
    assert "training dflash" in train("next", "--from", tmp_path / "run", "--steps", 1).stderr
    (tmp_path / "run/training/state.safetensors").write_bytes(b"\xff" * 20)
    assert "Go on with --from" in train("run", "--type", "dflash").stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({str(MODEL): str(miniature("qwen3"))}, "the data of another model"),
        ({"256": "32"}, "--total-seq-len is 32"),
        ({"--threads": "--validation", "1": "40"}, "Leave some to train on"),
        ({"--threads": "--draft-vocab-size", "1": "261"}, "only 260 tokens"),
    ],
)
def test_what_does_not_fit_the_data_is_refused(tandem, draft_data, tmp_path, change, cause):
    words = [change.get(word, word) for word in train_command(draft_data, tmp_path / "draft")]
    done = tandem(*words, check=False)
    assert done.returncode == 1 and cause in done.stderr


BENCH = ["bench", "train", MODEL, "--total-seq-len", 256, "--threads", 1, "--json"]


@each_type
@pytest.mark.parametrize("synthetic", [True, False])
def test_the_benchmark_reports_the_trainers_profiles(tandem, draft_data, kind, synthetic):
    source = ["--synthetic"] if synthetic else ["--data", draft_data]
    result = json.loads(tandem(*BENCH, "--type", kind, *source, "--warmup", 1, "--steps", 3).stdout)
    steps = result["per_step"]
    assert len(steps) == 3 and result["config"]["synthetic_data"] == synthetic
    for step in steps:
        parts = [step[name] for name in ["fetch_ms", "fwd_ms", "bwd_ms", "opt_ms"]]
        assert min(parts) > 0 and step["step_ms"] == pytest.approx(sum(parts))
    tokens = sum(step["tokens_per_s"] * step["step_ms"] / 1000 for step in steps)
    assert not synthetic or tokens == pytest.approx(3 * 256)
    seconds = sum(step["step_ms"] for step in steps) / 1000
    assert result["aggregate"]["effective_rank0_tokens_per_s"] == pytest.approx(tokens / seconds)
    assert result["memory"]["peak_allocated_mb"] > 0


def test_the_benchmark_says_when_the_data_runs_out(tandem, draft_data):
    done = tandem(*BENCH, "--data", draft_data, "--warmup", 0, "--steps", 500, check=False)
    assert done.returncode == 1
    assert "dataset exhausted" in done.stderr and "requested 500" in done.stderr


def test_only_rank_0_reports_the_benchmark_and_results_compare(tandem, tmp_path):
    result = json.loads(mpirun(tandem, *BENCH, "--steps", 2, "-o", tmp_path / "two.json").stdout)
    assert result["config"]["ranks"] == 2
    assert result["aggregate"]["rank0_tokens"] == pytest.approx(2 * 256)
    tandem(*BENCH, "--steps", 2, "-o", tmp_path / "one.json")
    assert "fwd_ms" in tandem("bench", "compare", *tmp_path.glob("*.json")).stdout


def test_a_sharded_rank_holds_about_half_of_the_training_state(tandem, tmp_path):
    results = {}
    for name, flags in [("copied", []), ("sharded", ["--fsdp-shard"])]:
        done = mpirun(tandem, *BENCH, "--steps", 2, *flags, "-o", tmp_path / name)
        results[name] = json.loads(done.stdout)["memory"]["training_state_mb"]
    assert 0.5 <= results["sharded"] / results["copied"] <= 0.6
    done = tandem("bench", "compare", tmp_path / "copied", tmp_path / "sharded")
    assert "FSDP shard: false vs true" in done.stdout + done.stderr
