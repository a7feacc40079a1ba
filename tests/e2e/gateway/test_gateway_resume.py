"""A stream that breaks is finished by another worker, and the client cannot tell."""

import json
import signal

import httpx
import pytest
from serve_fixtures import CHAT, COMPLETIONS, SHORT, TORRENT, refusal
from servers import Gateway
from stand_ins import breaking
from streams import essence, events_in, stream

QUICK = ["--retry-initial-backoff-ms", 1, "--disable-circuit-breaker"]
CHATS = "/v1/chat/completions"
LONG = {"max_tokens": 40, "temperature": 2, "ignore_eos": True, "stream": True}
LONG |= {"return_token_ids": True, "stream_options": {"include_usage": True}}
WORKINGS = {
    "plain": (COMPLETIONS, SHORT),
    "echo": (COMPLETIONS, SHORT | {"echo": True, "logprobs": 2}),
    "several": (COMPLETIONS, SHORT | {"prompt": ["one", "two"], "n": 2}),
    "chat": (CHATS, CHAT | {"logprobs": True, "top_logprobs": 2, "frequency_penalty": 1.5}),
}


@pytest.fixture(scope="module")
def worker(serve):
    with serve() as running:
        yield running


def text_of(events):
    return "".join(choice["text"] for event in events for choice in event["choices"])


@pytest.mark.parametrize("name", WORKINGS)
def test_a_stream_that_breaks_after_every_event_is_the_undisturbed_one(tandem, worker, name):
    path, body = WORKINGS[name]
    body = body | LONG | {"seed": 5}
    whole = stream(worker, path, body)
    with breaking(worker, 1) as flaky, Gateway(tandem, [flaky], *QUICK) as gateway:
        assert essence(stream(gateway, path, body)) == essence(whole)
        assert gateway.count("resumes_total") == len(whole) - 2


def test_a_break_may_fall_inside_a_character_or_a_held_stop_string(tandem, worker):
    # Only the two bytes of é are likely, so the text is full of it and of its halves.
    body = SHORT | LONG | {"seed": 1, "max_tokens": 200, "logit_bias": {"195": 90, "169": 90}}
    body |= {"temperature": 10, "stop": "ééé"}
    whole = stream(worker, COMPLETIONS, body)
    assert "é" in text_of(whole) and whole[-2]["choices"][0]["finish_reason"] == "stop"
    held = [event["choices"][0] for event in whole[-7:-2]]
    assert [(one["token_ids"], one["text"]) for one in held[1:]] == [([169], ""), ([195], "")] * 2
    with breaking(worker, 1) as flaky, Gateway(tandem, [flaky], *QUICK) as gateway:
        assert essence(stream(gateway, COMPLETIONS, body)) == essence(whole)
        assert gateway.count("resumes_total") == len(whole) - 2


def test_a_stream_without_a_seed_goes_on_with_the_one_that_was_drawn(tandem, worker):
    with breaking(worker, 7) as flaky, Gateway(tandem, [flaky], *QUICK) as gateway:
        events = stream(gateway, COMPLETIONS, SHORT | LONG)
        assert gateway.count("resumes_total") == 5
    ticket = json.loads(flaky.calls[-1].body)["tandem_resume"]["ticket"]
    again = SHORT | LONG | {"tandem_resume": {"ticket": ticket, "answers": []}}
    text = worker.request("POST", COMPLETIONS, again).text
    unmarked = "\n".join(line for line in text.split("\n") if not line.startswith("id: "))
    assert essence(events_in(unmarked)) == essence(events)
    assert text_of(stream(worker, COMPLETIONS, SHORT | LONG)) != text_of(events)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_stream_outlives_its_worker(tandem, serve, worker, blow):
    body = TORRENT | {"seed": 2, "n": 16}
    flags = ["--health-check-interval-secs", 0.1, "--health-check-timeout-secs", 0.5]
    with serve() as victim, Gateway(tandem, [victim, worker], *flags) as gateway:
        with httpx.stream("POST", gateway.url + COMPLETIONS, json=body, timeout=300) as reply:
            lines = reply.iter_lines()
            first = next(line for line in lines if line.startswith("data"))
            victim.process.send_signal(blow)
            text = "\n".join([first, *lines])
        victim.kill()
        assert gateway.count("resumes_total") >= 1
    assert essence(events_in(text)) == essence(stream(worker, COMPLETIONS, body))


def test_a_worker_with_other_numerics_does_not_finish_a_stream(tandem, serve, worker):
    flags = [*QUICK, "--queue-timeout-secs", 2]
    with (
        serve("--weights", "q4") as unlike,
        breaking(worker, 3) as flaky,
        Gateway(tandem, [flaky, unlike], *flags) as gateway,
    ):
        break_once = flaky.script

        def script(call):
            flaky.script = lambda call: call.hang_up()
            break_once(call)

        flaky.script = script
        *events, error = stream(gateway, COMPLETIONS, SHORT | LONG)
        assert len(events) == 3 and error["error"]["code"] == "worker_failed"
        unlike.await_log("status=409.* end=cannot_resume")


@pytest.mark.parametrize(
    ("resume", "status"),
    [
        ({"ticket": "9-1-1-1", "answers": []}, 409),
        ({"ticket": "1-1-1-1", "answers": []}, 409),
        ({"ticket": 1}, 400),
        ([], 400),
    ],
)
def test_a_ticket_that_is_not_the_requests_is_refused(worker, resume, status):
    body = SHORT | LONG | {"tandem_resume": resume}
    assert refusal(worker.request("POST", COMPLETIONS, body))[0] == status
