"""image.py [THREADS]: a picture's time and memory, in tandem and in diffusers, in turns."""

import json
import resource
import statistics
import subprocess
import sys
import time

import diffusers
import diffusers_models
import torch
from fixtures import ROOT

STEPS = 4
ROUNDS = 3


def measure_diffusers(threads: str, layout: str) -> None:
    torch.set_num_threads(int(threads))
    pipeline = diffusers_models.load(diffusers_models.full_size())
    pipeline.scheduler = diffusers.EulerDiscreteScheduler.from_config(pipeline.scheduler.config)
    for model in (pipeline.unet, pipeline.vae):
        model.to(memory_format=getattr(torch, layout))
    pipeline("a photo", num_inference_steps=1)
    start = time.perf_counter()
    pipeline("a photo", num_inference_steps=STEPS)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def json_from(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def measure_tandem(threads: str) -> list[float]:
    flags = ["--scheduler", "euler", "--steps", STEPS, "--warmup", 0, "--rounds", 1, "-t", threads]
    model = diffusers_models.full_size()
    result = json.loads(
        json_from(ROOT / "build/bin/tandem", "bench", "image", model, "--json", *flags)
    )
    return [result["timing"]["step_ms"]["median"] / 1000, result["memory"]["peak_allocated_mb"]]


def main() -> None:
    threads = sys.argv[1] if len(sys.argv) > 1 else "2"
    if len(sys.argv) > 2:
        measure_diffusers(threads, sys.argv[2])
        return
    results: dict[str, list[list[float]]] = {
        "tandem": [],
        "contiguous_format": [],
        "channels_last": [],
    }
    for done in range(ROUNDS):
        if done == 1:  # Only diffusers' faster layout goes on.
            del results[max(list(results)[1:], key=lambda layout: results[layout][0])]
        for name, rounds in results.items():
            rounds.append(
                measure_tandem(threads)
                if name == "tandem"
                else json.loads(json_from(sys.executable, __file__, threads, name))
            )
            print(name, rounds[-1], file=sys.stderr)
    for name, rounds in results.items():
        times, peaks = zip(*rounds, strict=True)
        spread = f"{min(times):.1f} to {max(times):.1f}"
        print(f"{name}: {statistics.median(times):.1f} s ({spread}), peak {max(peaks):.0f} MiB")


if __name__ == "__main__":
    main()
