"""Clients that behave well and badly. Each function makes one request, and checks what it can."""

import json
import random
import time
from contextlib import suppress

from raw_http import Connection, head, post

COMPLETIONS = "/v1/completions"
PREFIXES = [random.Random(seed).choices(range(256), k=100 + 40 * seed) for seed in range(12)]
REFUSED_FOR_LOAD = (429, 503)
ANSWERS = {}  # By prefix, as first seen.


def some_request(rng, **fields):
    tail = rng.choices(range(256), k=rng.choice([1, 10, 100]))
    return {
        "model": "m",
        "prompt": rng.choice(PREFIXES) + tail,
        "max_tokens": rng.choice([1, 20, 150]),
        "n": rng.choice([1, 1, 3]),
        "ignore_eos": True,
        "stream": rng.random() < 0.5,
        "cache_salt": rng.choice(["a", "a", "a", str(rng.random())]),
    } | fields


def answer(connection, request):
    """The whole body, or None if the server was too busy."""
    connection.send(request)
    response = connection.response()
    body = response.read()
    if response.status in REFUSED_FOR_LOAD:
        assert response.headers["Retry-After"]
        time.sleep(0.05)
        return None
    assert response.status == 200 and b'{"error":' not in body, body[-500:]
    return body


def completes(server, rng):
    request = some_request(rng)
    with Connection(server) as connection:
        body = answer(connection, post(COMPLETIONS, request))
    assert body is None or body.count(b'"finish_reason":"length"') == request["n"]


def chats(server, rng):
    messages = [{"role": "system", "content": "Be brief. " * 20}]
    with Connection(server) as connection:
        for _ in range(3):
            messages.append({"role": "user", "content": str(rng.random())})
            request = {"model": "m", "messages": messages, "max_tokens": 10, "stop": "ab"}
            if not (body := answer(connection, post("/v1/chat/completions", request))):
                return
            content = json.loads(body)["choices"][0]["message"]["content"]
            messages.append({"role": "assistant", "content": content})


def repeats_itself(server, rng):
    index = rng.randrange(len(PREFIXES))
    fixed = {"prompt": PREFIXES[index], "max_tokens": 40, "n": 1, "seed": 1, "logprobs": 2}
    with Connection(server) as connection:
        body = answer(connection, post(COMPLETIONS, some_request(rng, stream=False, **fixed)))
    if body:
        choices = json.loads(body)["choices"]
        assert choices == ANSWERS.setdefault(index, choices)


def hangs_up_while_sending(server, rng):
    request = post(COMPLETIONS, some_request(rng))
    Connection(server, request[: rng.choice([0, 10, len(request) // 2, -1])]).close(
        reset=rng.random() < 0.5
    )


def hangs_up_while_waiting(server, rng):
    connection = Connection(server, post(COMPLETIONS, some_request(rng, max_tokens=300)))
    time.sleep(rng.choice([0, 0.002, 0.02, 0.2]))
    connection.close(reset=rng.random() < 0.5)


def hangs_up_while_reading(server, rng):
    request = some_request(rng, max_tokens=300, stream=True)
    connection = Connection(server, post(COMPLETIONS, request))
    connection.response().read(rng.randrange(1, 5000))
    connection.close(reset=rng.random() < 0.5)


def reads_slowly(server, rng):
    """Some pauses are longer than the server's --write-timeout."""
    request = some_request(rng, prompt="slow", max_tokens=500, n=1, logprobs=20, stream=True)
    with Connection(server, post(COMPLETIONS, request), window=4096) as connection:
        connection.socket.recv(1)
        time.sleep(rng.choice([0.5, 5]))
        with suppress(ConnectionError):
            connection.socket.recv(1 << 20)


def sends_slowly(server, rng):
    request = post(COMPLETIONS, some_request(rng))
    with Connection(server, request[: rng.choice([10, -1])]) as connection:
        assert connection.response().status in (408, *REFUSED_FOR_LOAD)


def sends_nonsense(server, rng):
    request, status = rng.choice(
        [
            (post(COMPLETIONS, b"{" + rng.randbytes(100)), 400),
            (post(COMPLETIONS, b"[" * 5000), 400),
            (post(COMPLETIONS, some_request(rng, prompt=[1] * 5000)), 400),
            (post(COMPLETIONS, some_request(rng, prompt=[10**6])), 400),
            (post(COMPLETIONS, some_request(rng, temperature="hot")), 400),
            (post(COMPLETIONS, some_request(rng, model=str(rng.random()))), 404),
            (post(COMPLETIONS, b" " * 300_000), 400),
            (post(COMPLETIONS, b" " * 600_000), 413),
            (head("GET", f"/{rng.random()}"), 404),
            (head("GET", "/health", "A: " + "a" * 40_000), 431),
            (b"\0" + rng.randbytes(100), 400),
        ]
    )
    with Connection(server, request) as connection:
        assert connection.response().status in (status, *REFUSED_FOR_LOAD)


def probes(server, rng):
    with Connection(server, head("GET", rng.choice(["/health", "/metrics"]))) as connection:
        assert connection.response().status == 200


WEIGHTS = {
    completes: 25,
    chats: 10,
    repeats_itself: 10,
    hangs_up_while_sending: 10,
    hangs_up_while_waiting: 10,
    hangs_up_while_reading: 10,
    reads_slowly: 1,
    sends_slowly: 1,
    sends_nonsense: 20,
    probes: 3,
}
