"""Measures what one busy API key costs another's first token.

Usage: fairness.py [MODEL [FLAG...]]. Nothing else should run meanwhile. It fails if a median is
over three times the median alone.
"""

import contextlib
import itertools
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from completions import prompt_of
from latency import serve
from servers import wait_until

ROUNDS = 20
OPEN_REQUESTS = 64
PROMPT_TOKENS = 512
BOUND = 3
# These are the lengths of the busy key's prompts and answers.
LOADS = {"long answers": (32, 1000), "chats": (512, 128), "long prompts": (2048, 1)}
TOPICS = itertools.count()


def stream(server, key, prompt_tokens, max_tokens):
    prompt = prompt_of(prompt_tokens, next(TOPICS))
    body = {"ignore_eos": True, "return_token_ids": True}
    client = server.client.with_options(api_key=key)
    return client.completions.create(
        model="model", prompt=prompt, max_tokens=max_tokens, stream=True, extra_body=body
    )


def median_first_token(server):
    seconds = []
    for index in range(ROUNDS):
        time.sleep(1 + 0.013 * index)  # Otherwise each would arrive at the same point of a step.
        start = time.perf_counter()
        with stream(server, "quiet", PROMPT_TOKENS, 1) as events:
            next(events)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


@contextlib.contextmanager
def busy_key(server, lengths):
    stopping = threading.Event()

    def keep_asking():
        while not stopping.is_set():
            with stream(server, "busy", *lengths) as events:
                for _ in itertools.takewhile(lambda _: not stopping.is_set(), events):
                    pass

    with ThreadPoolExecutor(OPEN_REQUESTS) as clients:
        asking = [clients.submit(keep_asking) for _ in range(OPEN_REQUESTS)]
        wait_until(lambda: server.metric("vllm:num_requests_running") == OPEN_REQUESTS)
        yield
        assert not any(client.done() for client in asking)
        stopping.set()
        server.kill()


if __name__ == "__main__":
    ratios = []
    for name, lengths in LOADS.items():
        with serve("--api-key", "busy", "--api-key", "quiet") as server:
            alone = median_first_token(server)
            with busy_key(server, lengths):
                beside = median_first_token(server)
        ratios.append(beside / alone)
        times = f"alone {1000 * alone:.0f} ms, beside it {1000 * beside:.0f} ms"
        print(f"{name:13} {times}: {ratios[-1]:.2f} times", flush=True)
    if max(ratios) > BOUND:
        sys.exit(f"missed: {max(ratios):.2f} times")
