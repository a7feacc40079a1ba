"""Serves one kind of traffic under --learn, with idle gaps, and compares its end with its start.

No prompt is sent twice, and `ngram` is off. The first token's times are compared with those of a
server that does not learn, on the same prompts with the same gaps.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from fixtures import ROOT, Tandem
from model_runs import SMOLLM2
from servers import Server

TIMED = 40  # The first and the last this many requests give the two speeds.


def ask(server, prompt):
    """Returns the seconds to the first token, and the tokens and seconds after it."""
    start = time.monotonic()
    times, usage = [], None
    for chunk in server.client.chat.completions.create(
        model="m",
        max_tokens=192,
        temperature=0,
        stream=True,
        stream_options={"include_usage": True},
        **prompt,
    ):
        usage = chunk.usage or usage
        if chunk.choices and chunk.choices[0].delta.content:
            times.append(time.monotonic())
    return times[0] - start, usage.completion_tokens - 1, times[-1] - times[0]


def traffic(prompts, seconds, gap, *flags):
    gaps = random.Random(0)
    rows = []
    flags = ["--served-model-name", "m", "--draft", "off", *flags]
    with Server(Tandem(ROOT / "build/bin/tandem"), SMOLLM2, *flags) as server:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            rows.append(ask(server, prompts[len(rows)]))
            time.sleep(gaps.expovariate(1 / gap))
    return np.array(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="default: 60")
    parser.add_argument("--gap", type=float, default=1, help="mean idle seconds; default: 1")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(
            [sys.executable, Path(__file__).with_name("draft_prompts.py"), folder], check=True
        )
        prompts = [json.loads(line) for line in (folder / "train.jsonl").read_text().splitlines()]
        learning = traffic(
            prompts, 60 * options.minutes, options.gap, "--learn", folder / "learned"
        )
        print((folder / "learned/rounds.json").read_text())
        plain = traffic(prompts, 15 * options.minutes, options.gap)
    first, last = (
        part[:, 1].sum() / part[:, 2].sum() for part in (learning[:TIMED], learning[-TIMED:])
    )
    print(
        f"{len(learning)} requests: {first:.0f} tokens/s, then {last:.0f}: {last / first:.2f} times"
    )
    ours, theirs = (1000 * np.percentile(rows[:, 0], 99) for rows in (learning, plain))
    print(f"first token's p99: {ours:.1f} ms, against {theirs:.1f} over {len(plain)} requests")


if __name__ == "__main__":
    main()
