"""Measures what the disk cache saves after a restart, and what a long prompt costs a stream.

Usage: latency.py [MODEL [FLAG...]]. Nothing else should run meanwhile. It fails if a median misses
its bound.
"""

import itertools
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from completions import PAGE, prompt_of
from fixtures import ROOT, Tandem
from model_runs import SMOLLM2
from servers import Server

ROUNDS = 5
PREFIX_TOKENS = 2000
LONG_PROMPT_TOKENS = 4000
USUAL_GAPS = 100
BOUNDS = {
    "  times sooner": lambda ratio: ratio >= 10,
    "  times the usual one": lambda ratio: ratio < 10,
}


def serve(*flags):
    tandem = Tandem(Path(os.environ.get("TANDEM_BIN", ROOT / "build/bin/tandem")))
    return Server(tandem, *(sys.argv[1:] or [SMOLLM2]), "--served-model-name", "model", *flags)


def first_token(server, prompt):
    """The seconds that it takes, and the tokens that were cached."""
    body = {"model": "model", "prompt": prompt, "max_tokens": 1}
    start = time.perf_counter()
    usage = server.request("POST", "/v1/completions", body).raise_for_status().json()["usage"]
    return time.perf_counter() - start, usage["prompt_tokens_details"]["cached_tokens"]


def evict_from_memory(folder):
    os.sync()
    for path in Path(folder).rglob("*.page"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def restart(topic):
    prompt = prompt_of(PREFIX_TOKENS, topic)
    with serve() as server:
        cold, _ = first_token(server, prompt)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:

        def start_and_ask():
            with serve("--cache-dir", folder) as server:
                return first_token(server, prompt)

        start_and_ask()
        restarted, cached = start_and_ask()
        evict_from_memory(folder)
        evicted, also_cached = start_and_ask()
    assert cached == also_cached == PREFIX_TOKENS // PAGE * PAGE
    return {
        "first token, cold (ms)": 1000 * cold,
        "first token, after a restart (ms)": 1000 * restarted,
        "  times sooner": cold / restarted,
        "first token, with the files not in memory (ms)": 1000 * evicted,
        "  times sooner, then": cold / evicted,
    }


def interference(topic):
    """The stream is never cut short, and each of its tokens is an event of its own."""
    with serve() as server, ThreadPoolExecutor(1) as other_client:
        arrivals = []
        long_prompt = None
        with server.client.completions.with_streaming_response.create(
            model="model",
            prompt=prompt_of(30, -1 - topic),
            max_tokens=100_000,
            stream=True,
            extra_body={"ignore_eos": True, "return_token_ids": True},
        ) as stream:
            for line in stream.iter_lines():
                if not line.startswith("data:"):
                    continue
                arrivals.append(time.perf_counter())
                if len(arrivals) == USUAL_GAPS + 1:
                    prompt = prompt_of(LONG_PROMPT_TOKENS, 100 + topic)
                    long_prompt = other_client.submit(first_token, server, prompt)
                if long_prompt and long_prompt.done():
                    break
        assert long_prompt.done(), "the stream ended before the prompt did"
        alone, _ = first_token(server, prompt_of(LONG_PROMPT_TOKENS, 200 + topic))
    gaps = [1000 * (later - earlier) for earlier, later in itertools.pairwise(arrivals)]
    usual, during = statistics.median(gaps[:USUAL_GAPS]), gaps[USUAL_GAPS:]
    return {
        "usual gap (ms)": usual,
        "median gap beside the prompt (ms)": statistics.median(during),
        "longest gap beside the prompt (ms)": max(during),
        "  times the usual one": max(during) / usual,
        "the prompt's time beside the stream (ms)": 1000 * long_prompt.result()[0],
        "the prompt's time alone (ms)": 1000 * alone,
    }


if __name__ == "__main__":
    print(f"{f'{ROUNDS} rounds':50}{'median':>9}{'lowest':>9}{'highest':>9}")
    missed = []
    for measure in (restart, interference):
        rounds = [measure(topic) for topic in range(ROUNDS)]
        for name in rounds[0]:
            values = [figures[name] for figures in rounds]
            summary = (statistics.median(values), min(values), max(values))
            print(f"{name:50}" + "".join(f"{value:9.1f}" for value in summary), flush=True)
            if name in BOUNDS and not BOUNDS[name](summary[0]):
                missed.append(f"{summary[0]:.1f} {name.strip()}")
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")
