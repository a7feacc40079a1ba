"""Streams through a gateway whose workers are killed, frozen and restarted at random."""

import random
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from model_runs import miniature
from servers import Gateway, Server, wait_until
from streams import essence, events_in

STREAMS, CLIENTS, WORKERS = 200, 24, 3
BROKEN_STREAMS = 50
FIRST_BYTE, SECOND_BYTE = "é".encode()
WATCHFUL = ["--health-check-interval-secs", 0.1, "--health-check-timeout-secs", 0.3]


def request_for(number):
    # Only the bytes of é are likely, so most breaks fall inside a character or a held stop string.
    body = {"prompt": f"{number}", "seed": number, "stream": True, "temperature": 10, "n": 4}
    body |= {"max_tokens": 500, "return_token_ids": True, "stop": "é" * 6}
    return body | {"logit_bias": {FIRST_BYTE: 100, SECOND_BYTE: 100}}


def events_of(server, number):
    name = {"X-Request-Id": str(number)}
    body = request_for(number % STREAMS)
    return events_in(server.request("POST", "/v1/completions", body, name).text)


def breaks_in(gateway):
    """Each broken stream's number, with the events that its client had by then."""
    return set(re.findall(r"id=(\d+) failed at .* after ([1-9]\d*) events", gateway.log()))


def held_tokens(events):
    """The last token of each answer, where its text has yet to be sent."""
    last = {choice["index"]: choice for event in events for choice in event["choices"]}
    return {
        one["token_ids"][0] for one in last.values() if not (one["text"] or one["finish_reason"])
    }


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_no_stream_is_lost_or_changed(tandem, protocol):
    def start(port=0):
        ports = ("--port", port) if protocol == "http" else ("--grpc-port", port)
        return stack.enter_context(Server(tandem, miniature("llama"), "--threads", 1, *ports))

    def reach(worker):
        return worker if protocol == "http" else worker.by_grpc

    def await_down(worker):
        wait_until(lambda: not gateway.count("worker_healthy", reach(worker)))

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
                workers[index] = start(reach(victim).url.rpartition(":")[2])
                blows.append("killed")

    done, blows = threading.Event(), []
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS + 1) as pool:
        workers = [start() for _ in range(WORKERS)]
        expected = [essence(events_of(workers[0], number)) for number in range(STREAMS)]
        gateway = stack.enter_context(
            Gateway(tandem, map(reach, workers), *WATCHFUL, policy="power_of_two")
        )
        striking = pool.submit(strike)
        got = []
        try:
            # A fast machine ends the streams before enough of them have been broken.
            while len(dict(breaks_in(gateway))) < BROKEN_STREAMS and len(got) < 20 * STREAMS:
                numbers = range(len(got), len(got) + STREAMS)
                got += pool.map(lambda number: events_of(gateway, number), numbers)
        finally:
            done.set()
            striking.result()
        resumes = gateway.count("resumes_total")
    assert [at for at, one in enumerate(got) if essence(one) != expected[at % STREAMS]] == []
    breaks = breaks_in(gateway)
    held = [held_tokens(got[int(number)][: int(sent)]) for number, sent in breaks]
    in_character, in_stop = (sum(byte in one for one in held) for byte in (FIRST_BYTE, SECOND_BYTE))
    streams = len(dict(breaks))
    print(f"\n{blows.count('killed')} killed, {blows.count('frozen')} frozen;", end=" ")
    print(f"{resumes:.0f} resumes of {streams} streams in {len(got)},", end=" ")
    print(f"{in_character} in a character, {in_stop} in a held stop string")
    assert in_character > 0 and in_stop > 0
    assert min(resumes, streams) >= BROKEN_STREAMS and set(blows) == {"killed", "frozen"}
