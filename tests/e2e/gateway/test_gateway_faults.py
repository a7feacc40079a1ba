"""What the gateway does about failing workers, and about too many or too slow clients."""

import json
import threading

import httpx
import openai
import pytest
from completions import together
from serve_fixtures import COMPLETIONS, SHORT, TORRENT, refusal
from servers import Gateway, wait_until
from stand_ins import Call, StandIn, refusing

QUICK = ["--retry-initial-backoff-ms", 1]
WATCHFUL = ["--health-check-interval-secs", 0.02]
EVENT = b'data: {"choices":[{"index":0,"text":"a"}]}\n\n'


def post(gateway, **fields):
    return gateway.request("POST", COMPLETIONS, SHORT | fields)


@pytest.mark.parametrize(
    ("script", "is_its_fault"),
    [(Call.hang_up, True), (refusing(401), True), (refusing(503), True), (refusing(429), False)],
)
def test_another_worker_answers_in_place_of_one_that_cannot(tandem, script, is_its_fault):
    with StandIn(script) as bad, StandIn() as good, Gateway(tandem, [bad, good], *QUICK) as gateway:
        assert post(gateway).json() == {"from": good.url}
        assert gateway.count("retries_total") == 1
        assert gateway.count("worker_failures_total", bad) == is_its_fault


@pytest.mark.parametrize(
    ("status", "headers", "calls"), [(400, {}, 1), (500, {}, 3), (429, {"Retry-After": "7"}, 1)]
)
def test_the_last_refusal_reaches_the_client_as_it_was(tandem, status, headers, calls):
    flags = [*QUICK, "--retry-max-retries", 3]
    with StandIn(refusing(status, headers)) as worker, Gateway(tandem, [worker], *flags) as gateway:
        reply = post(gateway)
    assert (reply.status_code, reply.json()["error"]["message"]) == (status, f"no: {status}")
    assert reply.headers.get("Retry-After") == headers.get("Retry-After")
    assert len(worker.calls) == calls


def test_a_worker_that_refuses_our_key_is_not_the_clients_fault(tandem):
    with StandIn(refusing(401)) as worker, Gateway(tandem, [worker], *QUICK) as gateway:
        reply = post(gateway)
    assert refusal(reply) == (502, "worker_failed") and "--worker-api-key" in reply.text


def test_an_open_circuit_keeps_requests_away_until_trials_succeed(tandem):
    flags = ["--disable-retries", "--cb-failure-threshold", 2, "--cb-timeout-duration-secs"]
    with StandIn(refusing(500)) as worker:
        with Gateway(tandem, [worker], *flags, 1000) as gateway:
            assert [post(gateway).status_code for _ in range(4)] == [500, 500, 503, 503]
            assert len(worker.calls) == 2
        with Gateway(tandem, [worker], *flags, 0.05) as gateway:
            assert [post(gateway).status_code for _ in range(2)] == [500, 500]
            assert gateway.count("worker_circuit_open") == 1
            worker.script = refusing(200)
            wait_until(lambda: post(gateway) and gateway.count("worker_circuit_open") == 0)


def test_an_unhealthy_worker_is_left_out_and_rejoins_with_its_new_models(tandem):
    with StandIn() as one, StandIn() as two, Gateway(tandem, [one, two], *WATCHFUL) as gateway:
        one.health = 503
        gateway.await_log("is down: GET /health gave 503")
        assert {post(gateway).json()["from"] for _ in range(4)} == {two.url}
        one.models, one.health = ["new"], 200
        wait_until(lambda: gateway.count("worker_healthy", one))
        assert post(gateway, model="new").json()["from"] == one.url


@pytest.mark.parametrize("framing", ["chunked", "until closed"])
def test_a_stream_that_nobody_can_finish_ends_in_an_error_event(tandem, framing):
    def script(call):
        if framing == "chunked":
            call.start_stream()
            call.send(EVENT + EVENT[:20])
        else:
            call.begin(200, {"Content-Type": "text/event-stream"})
            call.wfile.write(EVENT)
        call.hang_up()

    with StandIn(script) as one, StandIn() as two, Gateway(tandem, [one, two]) as gateway:
        stream = gateway.client.completions.create(model="m", prompt="a", stream=True)
        assert next(stream).choices[0].text == "a"
        with pytest.raises(openai.APIError, match="no other could finish the answer"):
            next(stream)
    assert not two.calls


def test_a_foreign_stream_passes_whole_however_it_is_cut_up(tandem):
    text = (b": hello\n\n" + EVENT * 2 + b"data: [DONE]\n\n").replace(b"\n", b"\r\n")

    def script(call):
        call.start_stream()
        for at in range(len(text) + 1):
            call.send(text[at : at + 1])

    with StandIn(script) as worker, Gateway(tandem, [worker]) as gateway:
        assert post(gateway, stream=True).content == text


def test_a_request_that_takes_too_long_is_cancelled_at_the_worker(tandem):
    flags = ["--request-timeout-secs", 0.5]
    with StandIn(Call.await_hang_up) as worker, Gateway(tandem, [worker], *flags) as gateway:
        assert refusal(post(gateway)) == (504, "request_timeout")
        wait_until(lambda: worker.hang_ups == len(worker.calls))
        assert gateway.count("worker_load") == 0


def test_a_client_that_leaves_stops_the_generation(tandem, serve):
    with serve() as worker, Gateway(tandem, [worker]) as gateway:
        with httpx.stream("POST", gateway.url + COMPLETIONS, json=TORRENT | {"n": 64}) as reply:
            next(reply.iter_raw())
        worker.await_log("route=/v1/completions status=200.* end=disconnected")
        assert gateway.count("worker_load") == gateway.count("worker_failures_total") == 0


def test_a_slow_client_holds_the_worker_back_and_loses_nothing(tandem):
    piece, most = EVENT * 1000, 5000
    sent, blocked = [], threading.Event()

    def script(call):
        call.start_stream()
        while len(sent) < most and not blocked.is_set():
            watch = threading.Timer(0.5, blocked.set)
            watch.start()
            call.send(piece)
            watch.cancel()
            sent.append(piece)
        blocked.set()
        call.send(b"")

    with (
        StandIn(script) as worker,
        Gateway(tandem, [worker]) as gateway,
        httpx.stream("POST", gateway.url + COMPLETIONS, json=SHORT, timeout=300) as reply,
    ):
        assert blocked.wait(120) and len(sent) < most / 2
        assert reply.read() == b"".join(sent)


def test_requests_past_the_limit_wait_in_a_bounded_queue(tandem):
    def script(call):
        assert released.wait(120)
        call.reply(200, {})

    def overflow():
        wait_until(lambda: gateway.count("requests_waiting") == 2 and len(worker.calls) == 1)
        error = refusal(post(gateway))
        released.set()
        return error

    released = threading.Event()
    flags = ["--max-concurrent-requests", 1, "--queue-size", 2]
    with StandIn(script) as worker, Gateway(tandem, [worker], *flags) as gateway:
        steps = [overflow] + [lambda: post(gateway).status_code] * 3
        assert together(lambda step: step(), steps) == [(429, "queue_full"), 200, 200, 200]


def test_a_request_that_the_rate_keeps_waiting_times_out(tandem):
    flags = ["--rate-limit-tokens-per-second", 0.001, "--queue-timeout-secs", 0.05]
    with StandIn() as worker, Gateway(tandem, [worker], *flags) as gateway:
        assert post(gateway).status_code == 200
        assert refusal(post(gateway)) == (408, "queue_timeout")
        assert len(worker.calls) == 1


def test_shutting_down_finishes_what_is_under_way(tandem):
    def script(call):
        gateway.process.terminate()
        gateway.await_log("shutting down")
        call.reply(200, json.loads(gateway.request("GET", "/readiness").text))

    with StandIn(script) as worker, Gateway(tandem, [worker]) as gateway:
        assert post(gateway).json()["error"]["code"] == "shutting_down"
        gateway.await_exit()
