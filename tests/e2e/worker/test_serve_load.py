"""A server whose one place is taken by work that lasts: hang-ups, a full queue and heartbeats."""

import itertools

import openai
import pytest
from raw_http import Connection, post
from serve_fixtures import CHAT, COMPLETIONS, REAL_MODEL, SHORT, assert_serves, refusal
from servers import wait_until

ENDLESS = SHORT | {"max_tokens": 8000}
RUNNING, WAITING = "vllm:num_requests_running", "vllm:num_requests_waiting"
COMPUTED, DRAWN = "tandem:computed_tokens_total", "vllm:generation_tokens_total"
SALTS = map(str, itertools.count())


@pytest.fixture(scope="module")
def started(serve_either, hub_model):
    flags = ("--max-num-seqs", 1, "--max-queued-requests", 1, "--sse-ping-interval", 0.02)
    with serve_either(*flags, model=hub_model(REAL_MODEL)) as server:
        yield server


@pytest.fixture
def server(started):
    yield started
    wait_until(lambda: started.metric(RUNNING) + started.metric(WAITING) == 0)
    assert started.metric("tandem:kv_pages", state="held") == 0
    assert_serves(started)


def begin(server, body, counter):
    """Sends a request, and returns its connection once that has raised a metric."""
    before = server.metric(counter)
    connection = Connection(server, post(COMPLETIONS, body))
    wait_until(lambda: server.metric(counter) > before)
    return connection


def hang_up(server, connection, reset=False):
    """Returns how many steps ended between the server's noticing and the sequence's end."""

    def aborted():
        return server.metric("vllm:request_success_total", finished_reason="abort")

    before, noticed = aborted(), server.log().count("end=disconnected")
    connection.close(reset)
    wait_until(lambda: server.log().count("end=disconnected") > noticed)
    steps = server.metric("tandem:steps_total")
    wait_until(lambda: aborted() > before)
    return server.metric("tandem:steps_total") - steps


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_in_decode_ends_the_work_within_a_step(server, stream):
    connection = begin(server, ENDLESS | {"stream": stream}, DRAWN)
    assert server.metric("vllm:kv_cache_usage_perc") > 0
    assert hang_up(server, connection, reset=stream) <= 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_in_prefill_ends_the_work_within_a_step(server, stream):
    drawn = server.metric(DRAWN)
    body = SHORT | {"prompt": [100] * 8000, "cache_salt": next(SALTS), "stream": stream}
    connection = begin(server, body, COMPUTED)
    assert server.request("GET", "/health").status_code == 200
    assert hang_up(server, connection) <= 1
    assert server.metric(DRAWN) == drawn


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_in_the_queue_frees_the_place(server, stream):
    with begin(server, ENDLESS, DRAWN):
        prompts = server.metric("vllm:prompt_tokens_total")
        hang_up(server, begin(server, ENDLESS | {"stream": stream}, WAITING))
        wait_until(lambda: server.metric(WAITING) == 0)
        assert server.metric(RUNNING) == 1
        assert server.metric("vllm:prompt_tokens_total") == prompts


def test_a_full_queue_answers_429_and_stays_healthy(server):
    with begin(server, ENDLESS, DRAWN) as running, begin(server, SHORT, WAITING) as queued:
        response = server.request("POST", COMPLETIONS, SHORT)
        assert refusal(response)[0] == 429 and int(response.headers["Retry-After"]) >= 1
        with pytest.raises(openai.RateLimitError):
            server.client.chat.completions.create(**CHAT, stream=True)
        assert server.request("GET", "/health").status_code == 200
        running.close()
        assert queued.response().status == 200


def test_a_queued_stream_gets_heartbeats_that_the_official_client_skips(server):
    chat = CHAT | {"max_tokens": 2}
    with begin(server, ENDLESS, DRAWN) as running:
        with Connection(server, post("/v1/chat/completions", chat | {"stream": True})) as queued:
            comments = (line for line in queued.response() if line.startswith(b":"))
            assert len(list(itertools.islice(comments, 3))) == 3
            assert server.metric(WAITING) == 1
            hang_up(server, queued)
        stream = server.client.chat.completions.create(**chat, stream=True)
        drawn = server.metric(DRAWN)
        wait_until(lambda: server.metric(DRAWN) > drawn + 10)
        running.close()
        assert [chunk.choices[0].finish_reason for chunk in stream][-1] == "length"
