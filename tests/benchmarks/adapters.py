"""Times a batch whose requests have four LoRA adapters, against the same batch with none.

The model has random weights, and each adapter changes every matrix of every layer.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import shape_model
from completions import prompt_of, together
from fixtures import ROOT, Tandem
from lora_files import random_factors, save_peft
from servers import Server

NAMES = ["a", "b", "c", "d"]
# Each has its number of requests, and their tokens in and out.
WORKLOADS = [(4, 1, 128), (16, 1, 64), (4, 512, 1)]


def module_shapes(shape):
    queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    matrices = {
        "self_attn.q_proj": (queries, shape.width),
        "self_attn.k_proj": (keys, shape.width),
        "self_attn.v_proj": (keys, shape.width),
        "self_attn.o_proj": (shape.width, queries),
        "mlp.gate_proj": (shape.ffn, shape.width),
        "mlp.up_proj": (shape.ffn, shape.width),
        "mlp.down_proj": (shape.width, shape.ffn),
    }
    return {
        f"model.layers.{layer}.{name}": size
        for layer in range(shape.layers)
        for name, size in matrices.items()
    }


def seconds(server, names, workload):
    count, prompt, output = workload

    def ask(index):
        body = {
            "model": names[index % len(names)],
            "prompt": prompt_of(prompt, time.monotonic_ns()),
        }
        server.request(
            "POST", "/v1/completions", body | {"max_tokens": output, "ignore_eos": True}
        ).raise_for_status()

    start = time.monotonic()
    together(ask, range(count))
    return time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shape", nargs="?", default="qwen3-0.6b", choices=["qwen3-0.6b", "smollm2-135m"]
    )
    parser.add_argument("--rank", type=int, default=16, help="default: 16")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    options = parser.parse_args()
    shape = shape_model.SHAPES[options.shape]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shape_model.write(shape, folder / "m.gguf", shape.layers)
        flags = ["--served-model-name", "m", "--draft", "off", "--lora-modules"]
        for seed, name in enumerate(NAMES):
            factors = random_factors(module_shapes(shape), seed, options.rank, spread=0.05)
            flags.append(f"{name}={save_peft(folder / name, factors)}")
        with Server(Tandem(ROOT / "build/bin/tandem"), folder / "m.gguf", *flags) as server:
            for workload in WORKLOADS:
                seconds(server, NAMES, workload)
                costs = [
                    100 * (1 - seconds(server, ["m"], workload) / seconds(server, NAMES, workload))
                    for _ in range(options.rounds)
                ]
                label = "{} requests, {} tokens in and {} out".format(*workload)
                spread = f"{min(costs):.1f} to {max(costs):.1f}"
                print(f"{label}: {statistics.median(costs):.1f}% slower ({spread})")


if __name__ == "__main__":
    main()
