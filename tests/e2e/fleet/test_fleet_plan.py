"""`tandem up --plan`, and what is checked before anything starts."""

import json

import pytest
from fleet_fixtures import (
    machine,
    model,
    processes_with,
    profiles,
    with_nvidia_smi,
    write_fleet,
)
from servers import wait_until

FLEET = """# Nothing is downloaded for a plan.
[models.chat]
source = "nobody/nothing"
cores = 1

[[profiles]]
name = "split"
serve = [{ backend = "pd" }]

[[profiles]]
name = "day"
serve = [{ workers = 1 }]
"""
SKIP = "TANDEM_SKIP_RESOURCE_CHECK"


def plan(tandem, text, *flags, **options):
    return tandem("up", "-", "--plan", *flags, input=text, **options)


def test_a_plan_lists_the_pool_and_its_peak(tandem):
    one = {"model": "chat", "mode": "http", "index": 0}
    assert json.loads(plan(tandem, FLEET, "--json", "--skip-resource-check").stdout) == {
        "workers": [one | {"role": "prefill"}, one | {"role": "decode"}],
        "on_demand": [one | {"role": "regular"}],
        "peak": {"profile": "split", "cores": 2, "gpus": 0, "memory_bytes": 0},
    }
    assert "on demand" in plan(tandem, FLEET, "--skip-resource-check").stdout


def test_a_file_from_windows_reads_the_same(tandem, tmp_path):
    file = tmp_path / "fleet.toml"
    file.write_text(FLEET, encoding="utf-8-sig", newline="\r\n")
    flags = ("--plan", "--skip-resource-check")
    assert tandem("up", file, *flags).stdout == plan(tandem, FLEET, flags[1]).stdout
    file.write_text(FLEET + "kv = 1\n", encoding="utf-8-sig", newline="\r\n")
    assert f"{file}, line 13: 'kv' is no key" in tandem("up", file, *flags, check=False).stderr
    file.write_text(FLEET, encoding="utf-16")
    assert "Save it as UTF-8" in tandem("up", file, *flags, check=False).stderr


@pytest.mark.parametrize(
    ("table", "setting", "cause"),
    [
        ("models.m", "corse = 1", "'corse' is no key here"),
        ("models.m", "weights = 'q5'", "Use one of: f32, bf16, q8, q4"),
        ("models.m", "threads = -1", "--threads is -1"),
        ("models.m", "max_model_len = 'long'", "takes a whole number"),
        ("models.m", "max_num_seqs = 0", "must be from 1"),
        ("models.m", "eager = 'yes'", "true or false"),
        ("models.m", "kv = ['f16', 'q8']", "one value"),
        ("models.m", "port = 8000", "the fleet chooses"),
        ("models.m", "alias = 'a'\nserved_model_name = 'b'", "set twice"),
        ("gateway", "polcy = 'random'", "'polcy' is no key here"),
        ("gateway", "policy = 'best'", "Use one of"),
        ("gateway", "queue-size = -3", "--queue-size is -3"),
    ],
)
def test_a_bad_setting_is_an_error_with_its_line(tandem, table, setting, cause):
    first = "source = 's'" if table != "gateway" else "disable_retries = false"
    done = plan(tandem, f"[{table}]\n{first}\n{setting}\n", check=False)
    assert done.returncode == 1 and not done.stdout
    assert f"line {2 + len(setting.splitlines())}: " in done.stderr and cause in done.stderr


@pytest.mark.parametrize("flags", [["--plan"], []])
def test_a_profile_beyond_the_machine_starts_nothing(tandem, tmp_path, flags):
    cores = machine(tandem)["threads"]
    file = write_fleet(tmp_path, model(cores=cores), profiles(fits="{}", big="{workers = 2}"))
    done = tandem("up", file, *flags, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: the profile 'big' needs {2 * cores} cores")
    assert f"this machine has {cores} core" in done.stderr


def test_the_memory_that_a_model_needs_is_checked_though_the_file_gives_none(tandem, tmp_path):
    half = machine(tandem)["memory_bytes"] // 2
    file = write_fleet(tmp_path, model(kv_memory=half), profiles(big="{workers = 2}"))
    assert "the profile 'big' needs" in tandem("up", file, check=False).stderr
    file = write_fleet(tmp_path, model(memory="1M"))
    assert "Raise its 'memory'" in tandem("up", file, check=False).stderr


@pytest.mark.parametrize(
    ("word", "status"),
    [("1", 0), ("true", 0), ("YES", 0), ("0", 1), ("", 1), ("sure", 1), (None, 1)],
)
def test_the_environment_can_skip_the_check(tandem, word, status):
    assert plan(tandem, model(cores=4096), env={SKIP: word}, check=False).returncode == status


@pytest.mark.parametrize(
    ("script", "visible", "gpus"),
    [
        ("printf '0\\n1\\n2\\n'", None, 3),
        ("printf '0\\n1\\n2\\n'", "2,0", 2),
        ("printf '0\\n1\\n2\\n'", "", 0),
        ("echo 0; exit 9", None, 0),
        ("echo 0; kill -SEGV $$", None, 0),
        ("echo No devices were found", None, 0),
        pytest.param("echo 0; sleep 600 & wait", None, 0, marks=pytest.mark.slow),
    ],
)
def test_gpus_are_those_of_an_nvidia_smi_that_ends_well(tandem, tmp_path, script, visible, gpus):
    env = with_nvidia_smi(tmp_path, script) | {"CUDA_VISIBLE_DEVICES": visible, "MARK": tmp_path}
    done = plan(tandem, model(gpus=4), env=env, check=False, timeout=300)
    assert f", {gpus} GPUs and" in done.stderr.partition("this machine has")[2]
    wait_until(lambda: not processes_with("MARK", tmp_path))


def test_without_nvidia_smi_there_are_no_gpus(tandem, tmp_path):
    done = plan(tandem, model(gpus=1), env={"PATH": tmp_path}, check=False)
    assert "needs 0 cores, 1 GPU and" in done.stderr and ", 0 GPUs and" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [["--"], ["--plan", "--", "true"], ["--image", "a"], ["--profile", "b"], ["--port", 70000]],
)
def test_wrong_usage_is_refused(tandem, flags):
    assert tandem("up", "-", *flags, input=model(), check=False).returncode == 2
