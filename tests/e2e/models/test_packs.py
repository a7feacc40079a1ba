"""Choosing a pack: on this CPU, on emulated ones, and with broken packs about."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys

import pytest
from fixtures import ROOT
from model_runs import miniature

RUN = ["run", str(miniature("llama")), "-p", "Hi", "-n", "8", "--seed", "1", "--json"]

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def packs_of(report):
    return {pack["name"]: pack for pack in json.loads(report)["packs"]}


def emulate(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def test_doctor_obeys_the_affinity_mask(tandem):
    one_cpu = str(min(os.sched_getaffinity(0)))
    report = json.loads(emulate("taskset", "-c", one_cpu, tandem.path, "doctor", "--json").stdout)
    assert report["threads"] == 1
    assert 0 < report["memory_bytes"] <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def test_a_broken_pack_is_logged_once_shown_by_doctor_and_an_error_when_named(tandem, tmp_path):
    shutil.copy(tandem.path.parents[1] / "tests/odd-packs/libtandem-pack-wrong_rope.so", tmp_path)
    env = {"TANDEM_PACK_PATH": tmp_path}
    pack = packs_of(tandem("doctor", "--json", env=env).stdout)["wrong_rope"]
    assert pack["state"] == "disabled"
    assert tandem(*RUN, env=env).stderr.count(pack["reason"]) == 1
    named = tandem(*RUN, "--pack", "wrong_rope", env=env, check=False)
    assert (named.returncode, named.stdout) == (1, "")
    assert pack["reason"] in named.stderr


def test_doctor_names_the_ops_that_a_pack_lacks_and_the_model_still_runs(tandem, tmp_path):
    shutil.copy(tandem.path.parents[1] / "tests/odd-packs/libtandem-pack-partial.so", tmp_path)
    env = {"TANDEM_PACK_PATH": tmp_path}
    (line,) = (one for one in tandem("doctor", env=env).stdout.splitlines() if "It lacks" in one)
    assert "index_select" in line and "entry_attention" in line and " norm," not in line
    words = ["run", miniature("glm5"), "--raw", "-p", "a" * 99, "-n", 4, "--json", "--eager"]
    mixed, usual = (json.loads(tandem(*words, env=one).stdout) for one in (env, {}))
    assert mixed["pack"] == "partial" and mixed["logprobs"] == usual["logprobs"]


def test_the_program_alone_reports_its_packs_missing_and_still_answers(tandem, tmp_path):
    alone = type(tandem)(shutil.copy(tandem.path, tmp_path))
    others = [
        p for name, p in packs_of(alone("doctor", "--json").stdout).items() if name != "portable"
    ]
    assert {pack["state"] for pack in others} == {"missing"}
    assert all("No such file or directory" in pack["reason"] for pack in others)
    assert json.loads(alone(*RUN).stdout)["pack"] == "portable"


@needs_x86
@pytest.mark.parametrize(
    ("cpu", "best"),
    [("qemu64", "portable"), ("SandyBridge", "portable"), ("Haswell", "avx2"), ("EPYC", "avx2")],
)
def test_an_older_x86_cpu_gets_the_same_bits_from_a_pack_that_it_can_run(tandem, cpu, best):
    qemu = ["qemu-x86_64", "-cpu", cpu, tandem.path]
    packs = packs_of(emulate(*qemu, "doctor", "--json").stdout)
    assert packs[best]["state"] == "active"
    for name, feature in [("avxvnni", "AVX-VNNI"), ("avx512", "AVX-512 F"), ("amx", "AMX")]:
        assert packs[name]["state"] == "unsupported"
        assert feature in packs[name]["reason"]
    run = emulate(*qemu, *RUN)
    assert run.stderr.count(f"using pack {best}. Unsupported on this CPU: amx, ") == 1
    theirs, ours = json.loads(run.stdout), json.loads(tandem(*RUN).stdout)
    assert theirs["pack"] == best
    assert (theirs["tokens"], theirs["logprobs"]) == (ours["tokens"], ours["logprobs"])


@needs_x86
def test_aarch64_gives_the_same_bits_on_each_of_its_packs(tandem):
    tests = tandem.path.parents[1] / "tests"
    neon, i8mm = (
        tests / f"aarch64/lib/tandem/libtandem-pack-{name}.so" for name in ["neon", "i8mm"]
    )

    def on_arm(cpu, *args):
        return emulate(
            "qemu-aarch64",
            "-L",
            "/usr/aarch64-linux-gnu",
            "-cpu",
            cpu,
            tests / "aarch64/bin/digest",
            *args,
        )

    def fields(done):
        assert done.returncode == 0, done.stderr
        return dict(line.split() for line in done.stdout.splitlines())

    here = fields(emulate(tests / "digest"))
    assert int(here["ops"]) > 0
    assert fields(on_arm("cortex-a53")) == here
    assert fields(on_arm("neoverse-n1", neon)) == here | {"pack": "neon", "probe": "3"}
    assert "lacks the NEON dot product" in on_arm("cortex-a53", neon).stderr
    assert fields(on_arm("max,sve=off", i8mm)) == here | {"pack": "i8mm", "probe": "3"}
    assert "lacks the int8 matrix extension" in on_arm("neoverse-n1", i8mm).stderr
    # This shows that the digest reaches the matrix instructions.
    assert on_arm("neoverse-n1", i8mm, "--unchecked").returncode == -signal.SIGILL


def test_the_thread_curve_has_the_best_pack_from_one_thread_to_all(tandem):
    script = ROOT / "tests/gpu/thread_curve.py"
    if not (tandem.path.parents[1] / "tests/gpu_benchmark").exists():
        pytest.skip("the benchmark is built with the CUDA pack's tests")
    done = emulate(sys.executable, script, "--rehearse", "--build", tandem.path.parents[1])
    assert done.returncode == 0, done.stdout + done.stderr
    packs = packs_of(tandem("doctor", "--json").stdout)
    rows = [line.split() for line in done.stdout.partition("decode GB/s\n")[2].splitlines()]
    threads = [int(row[1]) for row in rows if packs[row[0]]["state"] == "active"]
    assert (threads[0], threads[-1]) == (1, len(os.sched_getaffinity(0)))
    usable = {name for name, pack in packs.items() if pack["state"] in ("active", "available")}
    assert {row[0] for row in rows} == usable - {"portable", "cuda"}
