"""Races transformers on PyTorch to the first token after an image.

Both sides start from the image's file, with their weights loaded and a first image behind them.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import transformers
from fixtures import ROOT, Tandem
from pictures import SMOLVLM, part, saved, sign, turn
from servers import Server

QUESTION = "What does the sign say?"


def timed(work, *arguments):
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def load_peer(name, dtype):
    processor = transformers.AutoProcessor.from_pretrained(name, backend="pil")
    model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)

    def first_token(file):
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch) / "image.png").write_bytes(file)
            content = [{"type": "image", "path": str(path)}, {"type": "text", "text": QUESTION}]
            inputs = processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        model.generate(**inputs, do_sample=False, max_new_tokens=1)

    return first_token


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=SMOLVLM)
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 720), help="default: 1280 720")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--dtype", default="float32", help="PyTorch's; bfloat16 suits some CPUs")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    peer = load_peer(options.model, getattr(torch, options.dtype))
    with Server(Tandem(ROOT / "build/bin/tandem"), options.model, "-t", options.threads) as server:

        def ours(file):
            body = {"messages": [turn(part(file), QUESTION)], "max_tokens": 1}
            server.request("POST", "/v1/chat/completions", body).raise_for_status()

        for side in (peer, ours):
            side(saved(sign(400, 40)))
        ratios = []
        for number in range(options.rounds):
            file = saved(sign(*options.size, f"No. {number}"))
            theirs, own = timed(peer, file), timed(ours, file)
            print(f"transformers: {theirs:.2f} s, tandem: {own:.2f} s", flush=True)
            ratios.append(theirs / own)
    print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
