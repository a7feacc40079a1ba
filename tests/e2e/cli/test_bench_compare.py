"""`bench compare`, on results in the speculators library's layout."""

import json
import re

import pytest

CONFIG = {
    "speculator_type": "eagle3",
    "hidden_size": 4096,
    "total_seq_len": 8192,
    "num_gpus_used": 1,
    "fsdp_shard": False,
    "optimizer": "adamw",
    "hidden_states_dtype": "bfloat16",
    "threads": 2,
}


def result(speed=1000.0, step_ms=50.0, std=1.0, memory=2000.0, gpu="H100", sha="a", **config):
    def metric(mean):
        return {"mean": mean, "std": std, "min": 0, "max": 9999, "median": mean, "count": 50}

    return {
        "benchmark_version": "1.0",
        "provenance": {"git_sha": sha * 40, "gpu_info": [{"name": gpu}] if gpu else []},
        "config": CONFIG | config,
        "memory": {"peak_allocated_mb": memory, "peak_reserved_mb": 4000.0},
        "timing": {"step_ms": metric(step_ms), "tokens_per_s": metric(speed)},
        "aggregate": {"effective_rank0_tokens_per_s": speed},
    }


@pytest.fixture
def compare(tandem, tmp_path):
    def run(baseline, candidate, *flags, check=True):
        for name, content in (("a.json", baseline), ("b.json", candidate)):
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(text)
        return tandem("bench", "compare", "a.json", "b.json", *flags, cwd=tmp_path, check=check)

    return run


def test_prints_commits_changes_throughput_and_memory(compare):
    text = compare(result(), result(1200.0, 50.1, memory=1500.0, sha="b", seed=7)).stdout
    assert f"{'a' * 12}  a.json" in text and f"{'b' * 12}  b.json" in text
    assert re.search(r"tokens_per_s +1000.00 ± 1.00 +1200.00 ± 1.00 +\+200.00 +\+20.0%\n", text)
    assert re.search(r"step_ms .* \+0.10 +\+0.2%  within noise\n", text)
    assert "1000.00 -> 1200.00" in text
    assert "peak_allocated_mb: 2000.0 -> 1500.0 (-500.0, -25.0%)" in text
    assert "warning" not in text


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"gpu": "A100"}, "GPU: H100 vs A100"),
        ({"gpu": None}, "GPU: H100 vs none"),
        ({"speculator_type": "dflash"}, "Speculator type: eagle3 vs dflash"),
        ({"hidden_size": 1024}, "Hidden size: 4096 vs 1024"),
        ({"total_seq_len": 512}, "Sequence length: 8192 vs 512"),
        ({"num_gpus_used": 8}, "GPU count: 1 vs 8"),
        ({"fsdp_shard": True}, "FSDP shard: false vs true"),
        ({"optimizer": "muon"}, "Optimizer: adamw vs muon"),
        ({"hidden_states_dtype": "float32"}, "Dtype: bfloat16 vs float32"),
        ({"threads": 4}, "threads: 2 vs 4"),
    ],
)
def test_warns_with_both_values_and_does_not_fail(compare, change, warning):
    assert re.findall("warning: (.*)", compare(result(), result(**change)).stdout) == [warning]


def test_warns_of_other_hardware_and_of_a_missing_metric(compare):
    baseline, candidate = result(), result()
    baseline["provenance"] |= {"cpu": "Zen", "physical_cores": 2, "pack": "avx2"}
    candidate["provenance"] |= {"cpu": "Ice\x1b[2J", "physical_cores": 8, "pack": "avx512"}
    del candidate["timing"]["step_ms"]
    cpu, *others = json.loads(compare(baseline, candidate, "--json").stdout)["warnings"]
    assert cpu.startswith("CPU: Zen vs Ice") and "\x1b" not in cpu
    assert others == ["Cores: 2 vs 8", "Pack: avx2 vs avx512", "step_ms: measured vs none"]


def test_throughput_is_rebuilt_from_the_steps_or_else_left_out(compare):
    old = result()
    del old["aggregate"]
    assert "aggregate" not in compare(old, result()).stdout
    old["per_step"] = [{"step_ms": 1e3, "tokens_per_s": 100}, {"step_ms": 3e3, "tokens_per_s": 300}]
    assert "250.00 -> 1000.00" in compare(old, result()).stdout


def test_a_zero_baseline_is_zero_percent(compare):
    report = json.loads(compare(result(step_ms=0), result(), "--json").stdout)
    assert (report["metrics"]["step_ms"]["change"], report["metrics"]["step_ms"]["percent"]) == (
        50,
        0,
    )


@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        ({"speed": 900.0}, "tokens_per_s -10.0%"),
        ({"step_ms": 55.0}, "step_ms +10.0%"),
        ({"memory": 2200.0}, "peak_allocated_mb +10.0%"),
        ({"speed": 960.0}, None),
        ({"speed": 900.0, "std": 500.0}, None),
        ({"speed": 2000.0, "step_ms": 10.0, "memory": 1.0}, None),
    ],
)
def test_fails_on_a_regression_beyond_the_tolerance_and_the_noise(compare, change, culprit):
    done = compare(result(), result(**change), "--fail-on-regression", 5, check=False)
    assert done.returncode == (1 if culprit else 0) and "tokens_per_s" in done.stdout
    assert done.stderr == (f"error: worse by more than 5%: {culprit}.\n" if culprit else "")
    compare(result(), result(**change))


@pytest.mark.parametrize(("name", "status"), [("decode.ratio", 1), ("rival.tokens_per_s", 0)])
def test_a_fall_of_the_ratio_is_a_regression_and_one_of_the_rival_is_not(compare, name, status):
    baseline, candidate = result(), result()
    baseline["timing"][name] = baseline["timing"]["tokens_per_s"]
    candidate["timing"][name] = result(500.0)["timing"]["tokens_per_s"]
    assert compare(baseline, candidate, "--fail-on-regression", 5, check=False).returncode == status


def test_a_check_that_could_miss_a_regression_fails(compare):
    partial, single = result(), result()
    del partial["timing"]["step_ms"]
    for metric in single["timing"].values():
        metric["count"] = 1
    for pair, cause in (
        ((result(), partial), "lacks step_ms"),
        ((result(), result() | {"memory": {}}), "lacks peak_allocated_mb"),
        ((single, single), "--rounds"),
    ):
        done = compare(*pair, "--fail-on-regression", 5, check=False)
        assert done.returncode == 1 and cause in done.stderr


def test_a_file_saved_on_windows_is_read(compare):
    saved = "\ufeff" + json.dumps(result(), indent=1).replace("\n", "\r\n")
    assert "1000.00 -> 1000.00" in compare(saved, result()).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not valid JSON"),
        ("[1]", "not a benchmark result"),
        (result() | {"benchmark_version": "2.0"}, "newer tandem"),
        (result() | {"timing": {"other_ms": {"mean": 1}}}, "no metric in common"),
        (result() | {"timing": {"step_ms": {"mean": "fast"}}}, "timing.step_ms.mean"),
    ],
)
def test_what_is_no_result_is_refused_by_name(compare, content, cause):
    done = compare(result(), content, check=False)
    assert done.returncode == 1 and "b.json" in done.stderr and cause in done.stderr
