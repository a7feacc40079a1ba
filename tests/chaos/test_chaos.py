"""Streams through a gateway whose workers are killed, frozen and restarted at random."""

import json
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from model_runs import miniature
from servers import Gateway, Server, wait_until

STREAMS, CLIENTS, WORKERS = 200, 24, 3
WATCHFUL = ["--health-check-interval-secs", 0.1, "--health-check-timeout-secs", 0.3]


def request_for(number):
    # Only the bytes of é are likely, so most breaks fall inside a character or a held stop string.
    body = {"prompt": f"{number}", "seed": number, "stream": True, "temperature": 10, "n": 4}
    return body | {"max_tokens": 500, "logit_bias": {"195": 100, "169": 100}, "stop": "é" * 6}


def answers(server, number):
    text = server.request("POST", "/v1/completions", request_for(number)).raise_for_status().text
    *events, last = [line[6:] for line in text.split("\n") if line.startswith("data: ")]
    assert last == "[DONE]", last
    choices = [json.loads(event)["choices"][0] for event in events]
    return sorted(choices, key=lambda choice: choice["index"])


def test_no_stream_is_lost_or_changed(tandem):
    def start(*flags):
        return stack.enter_context(Server(tandem, miniature("llama"), "--threads", 1, *flags))

    def await_down(worker):
        wait_until(lambda: not gateway.count("worker_healthy", worker))

    # It always leaves one worker that the gateway knows to be healthy.
    def strike():
        dice = random.Random(1)
        while not done.is_set():
            wait_until(lambda: gateway.count("worker_healthy") >= 2)
            time.sleep(dice.uniform(0, 0.1))
            index = dice.randrange(WORKERS)
            victim = workers[index]
            if dice.random() < 0.25:
                victim.process.send_signal(signal.SIGSTOP)
                await_down(victim)
                victim.process.send_signal(signal.SIGCONT)
                blows.append("frozen")
            else:
                victim.kill()
                await_down(victim)
                workers[index] = start("--port", victim.url.rpartition(":")[2])
                blows.append("killed")

    done, blows = threading.Event(), []
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS + 1) as pool:
        workers = [start() for _ in range(WORKERS)]
        expected = [answers(workers[0], number) for number in range(STREAMS)]
        gateway = stack.enter_context(Gateway(tandem, workers, *WATCHFUL, policy="power_of_two"))
        striking = pool.submit(strike)
        try:
            got = list(pool.map(lambda number: answers(gateway, number), range(STREAMS)))
        finally:
            done.set()
            striking.result()
        resumes = gateway.count("resumes_total")
    print(f"{blows.count('killed')} killed, {blows.count('frozen')} frozen, {resumes:.0f} resumes")
    assert [number for number in range(STREAMS) if got[number] != expected[number]] == []
    assert resumes >= 50 and set(blows) == {"killed", "frozen"}
