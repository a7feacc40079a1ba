"""Serves one kind of traffic under --learn, with idle gaps, and compares its end with its start.

No prompt is sent twice, and `ngram` is off. A machine's speed drifts, so a server that does not
learn gets each prompt too, while the other is frozen. That gives the first token's times to compare
with. The two speeds are for the unseen prompts of draft_prompts.py, at the end.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from fixtures import ROOT, Tandem
from model_runs import SMOLLM2
from servers import Server

TOKENS = 128
# The engine must be busy while the first token is delivered, as it is in the other server.
PLAIN_TOKENS = 8
BLOCK = 100  # Requests for each line of progress.
PLAIN_GAP = 0.08  # Long enough for the threads to fall asleep.


def ask(server, prompt, tokens=TOKENS):
    """Returns the seconds to the first token, and the tokens and seconds after it."""
    start = time.monotonic()
    times, usage = [], None
    for chunk in server.client.chat.completions.create(
        model="m",
        max_tokens=tokens,
        temperature=0,
        stream=True,
        stream_options={"include_usage": True},
        **prompt,
    ):
        usage = chunk.usage or usage
        if chunk.choices and chunk.choices[0].delta.content:
            times.append(time.monotonic())
    times = times or [time.monotonic()]  # The first token may have no text.
    return times[0] - start, usage.completion_tokens - 1, times[-1] - times[0]


def serve(*flags):
    flags = ["--served-model-name", "m", "--draft", "off", *flags]
    return Server(Tandem(ROOT / "build/bin/tandem"), SMOLLM2, *flags)


def speed(rows):
    return sum(row[1] for row in rows) / sum(row[2] for row in rows)


def first_token_ms(rows):
    median, tail = 1000 * np.percentile([row[0] for row in rows], [50, 99])
    return f"median {median:.1f} ms, p99 {tail:.1f} ms"


def ask_both(learning, plain, prompt, plain_tokens):
    """The learning server lets its trainer go on only after a pause, so that stays frozen too."""
    ours = ask(learning, prompt)
    learning.process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(PLAIN_GAP)
        return ours, ask(plain, prompt, plain_tokens)
    finally:
        learning.process.send_signal(signal.SIGCONT)


def traffic(learning, plain, prompts, seconds, gap):
    gaps = random.Random(0)
    pairs = []
    end = time.monotonic() + seconds
    while time.monotonic() < end and len(pairs) < len(prompts):
        pairs.append(ask_both(learning, plain, prompts[len(pairs)], PLAIN_TOKENS))
        time.sleep(gaps.expovariate(1 / gap))
        if len(pairs) % BLOCK == 0:
            ours, theirs = zip(*pairs, strict=True)
            print(f"{len(pairs)}: {speed(ours[-BLOCK:]):.0f} tokens/s", end="; ")
            print(f"{first_token_ms(ours)}, against {first_token_ms(theirs)}", flush=True)
    return zip(*pairs, strict=True)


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
        prompts, unseen = (
            [json.loads(line) for line in (folder / name).read_text().splitlines()]
            for name in ["train.jsonl", "unseen.jsonl"]
        )
        with serve("--learn", folder / "learned") as learning, serve() as plain:
            ours, theirs = traffic(learning, plain, prompts, 60 * options.minutes, options.gap)
            pairs = [ask_both(learning, plain, prompt, TOKENS) for prompt in unseen]
        print((folder / "learned/rounds.json").read_text())
    after, before = map(speed, zip(*pairs, strict=True))
    print(f"{len(ours)} requests, the first 40 at {speed(ours[:40]):.0f} tokens/s")
    print(f"unseen prompts: {after:.0f} tokens/s against {before:.0f}: {after / before:.2f} times")
    print(f"first token: {first_token_ms(ours)}, against {first_token_ms(theirs)}")


if __name__ == "__main__":
    main()
