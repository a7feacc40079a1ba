"""Builds the CUDA pack and checks it on this machine's GPU, within ten minutes.
It also times the CPU packs.

It needs nvcc, its host compiler, CMake and Python. compute-sanitizer and PyTorch are used if they
can run, and are otherwise reported as skipped.
"""

import argparse
import json
import re
import shutil
import sys
from pathlib import Path

import thread_curve
from stages import HERE, Stages, build, print_speed_table

GROUPS = ["weights", "fusions", "rows", "attention", "models", "batching"]
# Only norms and attention use shared memory and barriers.
SANITIZED = {"memcheck": GROUPS, "racecheck": ["rows", "attention"], "synccheck": GROUPS[1:4]}
# Llama 3.1 8B, and the work: a prompt, the streams that decode together after one, and repeats.
FULL = {"layers": 32, "hidden": 4096, "ffn": 14336, "heads": 32, "kv_heads": 8}
FULL |= {"vocabulary": 128256, "prompt": 512, "streams": 32, "repeats": 64}
SMALL = dict(zip(FULL, [1, 256, 256, 4, 2, 64, 34, 2, 1], strict=True))
TYPES = ["BF16", "Q8_0", "Q4_K"]
TARGET_SHARE = 0.7
CANNOT_RUN = 77
FINDING = re.compile(
    r"^FAILED|^=+ (?:Invalid|Barrier error|.*(?:Race reported|hazard detected))", re.M
)
REFUSAL = re.compile(r"^=+ (?:Error: )?(?:Device not supported|Failed to initialize).*", re.M)


def find_sanitizer(build_folder):
    cache = (build_folder / "CMakeCache.txt").read_text()
    nvcc = Path(re.search(r"^CUDAToolkit_NVCC_EXECUTABLE:\w+=(.*)", cache, re.M)[1])
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=nvcc.parent)


def sanitize(stages, program, tool, parity):
    stage = f"compute-sanitizer {tool}"
    if program is None:
        return stages.note(stage, "skipped", "it is neither on PATH nor beside nvcc")
    # cuBLAS's kernels are not ours to check.
    options = ["--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=tandem"]
    status, output = stages.run([program, *options, *parity], 90)
    if FINDING.search(output):
        return stages.note(stage, "FAILED", output)
    refusal = REFUSAL.search(output)
    if refusal or status is None or "opening the pack" not in output:
        return stages.note(stage, "skipped", refusal[0] if refusal else output)
    return stages.note(stage, "passed" if status == 0 else "FAILED", output)


def benchmark(stages, stage, command):
    status, output = stages.run(command, 90)
    if status == 0:
        stages.note(stage, "passed")
        return json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    cannot_run = status == CANNOT_RUN or "out of memory" in output
    stages.note(stage, "skipped" if cannot_run else "FAILED", output)
    return None


def print_speeds(speeds, sizes):
    peer = speeds.get("PyTorch BF16", {})
    kind = "nominal" if peer.get("nominal_bandwidth") else "copy"
    bandwidth = peer.get(f"{kind}_bandwidth")
    titles = ["prefill", "decode", f"{sizes['streams']} streams", "decode GB/s", "of bandwidth"]
    rows = []
    for name, speed in speeds.items():
        rate = speed["decode_bytes"] / speed["decode"]
        tokens = {"prefill": sizes["prompt"], "decode": 1, "streams": sizes["streams"]}
        cells = [f"{count / speed[key]:.1f}" for key, count in tokens.items()]
        cells += [f"{rate / 1e9:.1f}", f"{rate / bandwidth:.0%}" if bandwidth else "unknown"]
        rows.append((name, cells))
    print_speed_table(titles, rows)
    if bandwidth:
        print(f"The {kind} bandwidth is {bandwidth / 1e9:.0f} GB/s. The aim is {TARGET_SHARE:.0%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build/gpu")
    parser.add_argument("--emulated", type=Path, help="a rehearsal, with this pack and tiny sizes")
    options = parser.parse_args()
    pack = options.emulated or options.build / "lib/tandem/libtandem-pack-cuda.so"
    sizes = SMALL if options.emulated else FULL
    parity = [options.build / "tests/gpu_parity", pack]

    def narrowed(groups):
        return ["rows"] if options.emulated else groups

    stages = Stages()
    if not build(stages, options.build, "ON"):
        return 1
    status, output = stages.run([*parity, *narrowed([*GROUPS, "runtime", "large"])], 180)
    device = re.search(r"^device: (.*)", output, re.M)
    stage = f"parity on {device[1]}" if device else "parity"
    stages.note(stage, "passed" if status == 0 else "FAILED", output)
    if not device:
        return 1

    commands = {
        f"tandem {name}": [options.build / "tests/gpu_benchmark", pack, name] for name in TYPES
    }
    torch_device = "cpu" if options.emulated else "cuda"
    commands["PyTorch BF16"] = [sys.executable, HERE / "torch_benchmark.py", torch_device]
    speeds = {
        name: speed
        for name, command in commands.items()
        if (speed := benchmark(stages, f"benchmark of {name}", [*command, *sizes.values()]))
    }
    print_speeds(speeds, sizes)
    for tool, groups in SANITIZED.items():
        sanitize(stages, find_sanitizer(options.build), tool, [*parity, *narrowed(groups)])
    # This comes last, so that it takes no time from the GPU's checks.
    curves = {} if options.emulated else thread_curve.build_and_measure(stages, options.build, "ON")

    report = {"device": device[1], "sizes": sizes, "stages": stages.done, "speeds": speeds}
    report["cpu"] = curves
    path = options.build / ("rehearsal.json" if options.emulated else "report.json")
    path.write_text(json.dumps({"version": 1, **report}, indent=1) + "\n")
    print(f"The report is in {path}.")
    return 1 if any(stage["outcome"] == "FAILED" for stage in stages.done) else 0


if __name__ == "__main__":
    sys.exit(main())
