"""Times the best CPU pack from one thread to all, and each other pack on all of them.

It needs a compiler, CMake and Python, and no network, model or other library.
"""

import argparse
import json
import os
import sys
from pathlib import Path

from stages import HERE, Stages, build, print_speed_table

BEST_FIRST = ["amx", "avx512", "avx512bw", "avxvnni", "avx2", "i8mm", "neon"]
# Llama 3.2 1B, and the work: a prompt, the streams that decode together after one, and repeats.
FULL = {"layers": 16, "hidden": 2048, "ffn": 8192, "heads": 32, "kv_heads": 8}
FULL |= {"vocabulary": 128256, "prompt": 256, "streams": 16, "repeats": 7}
SMALL = dict(zip(FULL, [1, 256, 256, 4, 2, 64, 34, 2, 1], strict=True))
TYPE = "Q4_K"


def thread_counts():
    most = len(os.sched_getaffinity(0))
    return sorted({2**power for power in range(most.bit_length())} | {most})


def print_curves(curves, sizes):
    titles = [
        "threads",
        "prefill",
        "decode",
        f"{sizes['streams']} streams",
        "deep decode",
        "decode GB/s",
    ]
    rows = []
    tokens = {"prefill": sizes["prompt"], "decode": 1, "streams": sizes["streams"], "deep": 1}
    for name, points in curves.items():
        for point in points:
            cells = [point["threads"], *(f"{n / point[key]:.1f}" for key, n in tokens.items())]
            cells.append(f"{point['decode_bytes'] / point['decode'] / 1e9:.1f}")
            rows.append((name, cells))
    print_speed_table(titles, rows)


def measure(stages, folder, sizes):
    """Returns the steps' seconds for each pack that this CPU runs."""
    curves = {}
    for name in BEST_FIRST:
        pack = folder / f"lib/tandem/libtandem-pack-{name}.so"
        if not pack.exists():
            continue
        counts = thread_counts()[-1 if curves else 0 :]
        command = [folder / "tests/gpu_benchmark", pack, TYPE, *sizes.values(), *counts]
        status, output = stages.run(command, 180)
        if points := [json.loads(line) for line in output.splitlines() if line.startswith("{")]:
            curves[name] = points
        if status == 0:
            stages.note(f"benchmark of {name}", "passed")
        else:
            cannot_run = status is None or "is unsupported" in output
            stages.note(f"benchmark of {name}", "skipped" if cannot_run else "FAILED", output)
    print_curves(curves, sizes)
    return curves


def build_and_measure(stages, folder, cuda):
    built = build(stages, folder, cuda, ["gpu_benchmark", "tandem_packs"])
    return measure(stages, folder, FULL) if built else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build/threads")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, on a finished build")
    options = parser.parse_args()
    stages = Stages()
    if options.rehearse:
        curves = measure(stages, options.build, SMALL)
    else:
        curves = build_and_measure(stages, options.build, "OFF")
    return 0 if curves and all(stage["outcome"] != "FAILED" for stage in stages.done) else 1


if __name__ == "__main__":
    sys.exit(main())
