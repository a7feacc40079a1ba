"""Each API key's name, limits, usage and turns."""

import contextlib
import re
import time

import pytest
from raw_http import Connection, post
from serve_fixtures import CHAT, COMPLETIONS, MINIATURE, SHORT, TORRENT, refusal
from servers import Gateway, wait_until
from stand_ins import StandIn

LIMITED = (429, "rate_limit_exceeded")
KEYS = """
version 1
# Two keys of one client, as during a rotation.
ann1 name=ann
ann2 name=ann
few requests_per_minute=2  # no name
thin name=thin tokens_per_minute=10
single name=single concurrent_requests=1 priority=3
bob
"""


@pytest.fixture(params=["serve", "gateway", "grpc"])
def start(request, tandem, serve, tmp_path):
    """start(*flags) is a running server with KEYS, whose engine has those flags."""
    (tmp_path / "keys").write_text(KEYS)
    keys = ("--api-key-file", tmp_path / "keys", "--admin-api-key", "root")
    with contextlib.ExitStack() as stack:

        def make(*flags):
            if request.param == "serve":
                return stack.enter_context(serve(*keys, *flags))
            worker = stack.enter_context(serve("--grpc-port", 0, "--api-key", "w", *flags))
            target = worker.by_grpc if request.param == "grpc" else worker
            own = ("--worker-api-key", "w", "--disable-retries")
            return stack.enter_context(Gateway(tandem, [target], *keys, *own))

        yield make


def ask(server, key, path=COMPLETIONS, body=SHORT):
    return server.request("POST", path, body, {"x-api-key": key})


def usage(server, key):
    return server.request("GET", "/tandem/usage", None, {"x-api-key": key}).json()["keys"]


@contextlib.contextmanager
def held(server, key, *headers, body=TORRENT):
    """A stream that lasts for as long as the block, since nothing reads it."""
    request = post(COMPLETIONS, body, f"x-api-key: {key}", *headers)
    with Connection(server, request, window=4096) as connection:
        response = connection.response()
        assert response.status == 200
        while not response.readline().startswith(b"data:"):
            pass
        yield


def test_every_api_is_counted_under_the_keys_name(start):
    server = start()
    chat = CHAT | {"max_tokens": 3, "ignore_eos": True}
    prompt = ask(server, "bob", "/v1/chat/completions", chat).json()["usage"]["prompt_tokens"]
    ollama = CHAT | {"options": {"num_predict": 3}}
    response = {"model": "m", "input": "Hi", "max_output_tokens": 3}
    calls = [
        ("/v1/chat/completions", chat),
        ("/v1/chat/completions", chat | {"stream": True}),
        ("/v1/chat/completions", chat | {"stream": True, "tandem_resume": {}}),
        ("/v1/messages", CHAT | {"max_tokens": 3, "stream": True}),
        ("/v1/responses", response),
        ("/v1/responses", response | {"background": True}),
        ("/api/chat", ollama),
    ]
    for index, call in enumerate(calls):
        ask(server, f"ann{1 + index % 2}", *call).raise_for_status()
    ask(server, "ann1", "/v1/messages/count_tokens", CHAT).raise_for_status()
    wait_until(lambda: usage(server, "ann1")[0]["open_requests"] == 0)
    (own,) = usage(server, "ann2")
    assert (own["name"], own["requests"]) == ("ann", len(calls) + 1)
    assert (own["prompt_tokens"], own["output_tokens"]) == (prompt * len(calls), 3 * len(calls))
    assert server.metric("tandem:key_output_tokens_total", key="ann") == 3 * len(calls)
    server.await_log(rf"prompt_tokens={prompt} .* output_tokens=3 .* model=m key=ann\n")

    everyone = usage(server, "root")
    assert [one["name"] for one in everyone] == ["ann", None, "thin", "single", None]
    assert everyone[1]["limits"] == {"requests_per_minute": 2} and everyone[3]["priority"] == 3
    assert everyone[4]["source"].startswith("line 9 of ") and "source" not in own
    assert refusal(server.request("GET", "/tandem/usage"))[0] == 401
    # Anyone may read the metrics, so they have nothing that comes from a key itself.
    shown = {sample.labels["key"] for sample in server.samples() if "key" in sample.labels}
    assert shown == {"ann", "thin", "single"}


def test_each_limit_refuses_its_own_key_and_says_when_to_come_back(start):
    server = start()
    assert [ask(server, "few").status_code for _ in range(2)] == [200, 200]
    refused = ask(server, "few")
    assert refusal(refused) == LIMITED and 1 <= int(refused.headers["Retry-After"]) <= 30
    assert server.request("GET", "/v1/models", None, {"x-api-key": "few"}).is_success

    ask(server, "thin", body=SHORT | {"max_tokens": 60, "stream": True}).raise_for_status()
    refused = ask(server, "thin")
    assert refusal(refused) == LIMITED and int(refused.headers["Retry-After"]) > 200
    assert "10 tokens a minute" in refused.text

    with held(server, "single"):
        assert refusal(ask(server, "single")) == LIMITED
        assert ask(server, "bob").is_success
    wait_until(lambda: ask(server, "single").is_success)
    (own,) = usage(server, "single")
    assert own["refused_requests"] >= 1 and own["output_tokens"] > SHORT["max_tokens"]


def test_a_key_that_fills_the_engine_and_its_queue_keeps_no_other_out(start):
    server = start("--max-num-seqs", 2, "--max-queued-requests", 6)
    # The client's own claim to another share is not believed.
    claim = {"x-api-key": "ann1", "X-Tandem-Share": "7 100"}

    # A gateway's buffers may swallow some of the answers, which frees their places too soon.
    def only_ann_is_refused():
        wait_until(lambda: usage(server, "ann1")[0]["open_requests"] == 0)
        with held(server, "ann1"):
            assert ask(server, "bob").is_success
            replies = [ask(server, "ann2"), server.request("POST", COMPLETIONS, SHORT, claim)]
            return all(one.is_error and refusal(one) == (429, "queue_full") for one in replies)

    wait_until(only_ann_is_refused)


def test_a_gateway_charges_for_whole_answers_that_come_without_counts(tandem):
    def script(call):
        if call.path == COMPLETIONS:
            call.await_hang_up()
        else:
            call.reply(200, {"content": "word " * 400})

    with StandIn(script) as worker, Gateway(tandem, [worker], "--api-key", "ann") as gateway:
        with Connection(gateway, post(COMPLETIONS, SHORT, "x-api-key: ann")):
            wait_until(lambda: worker.calls)
            time.sleep(0.5)
        wait_until(lambda: worker.hang_ups)
        (left,) = usage(gateway, "ann")
        assert left["prompt_tokens"] > 0 and left["output_tokens"] >= 10
        ask(gateway, "ann", "/completion").raise_for_status()
        assert usage(gateway, "ann")[0]["output_tokens"] >= left["output_tokens"] + 400


def test_keys_take_turns_in_a_gateways_queue(tandem):
    def script(call):
        call.start_stream()
        call.await_hang_up()

    flags = ("--api-key", "ann", "bob", "--max-concurrent-requests", 1, "--queue-size", 4)
    with StandIn(script) as worker, Gateway(tandem, [worker], *flags) as gateway:
        clients = {}
        for name in ("ann0", "ann1", "ann2", "ann3", "ann4", "bob0", "bob1"):
            request = post(COMPLETIONS, SHORT, f"x-api-key: {name[:3]}", f"X-Request-Id: {name}")
            clients[name] = Connection(gateway, request).__enter__()
            wait_until(lambda: gateway.count("requests_waiting") == len(clients) - 1)
        assert [refusal(ask(gateway, key))[0] for key in ("ann", "bob")] == [429, 429]
        for served in range(len(clients)):
            wait_until(lambda served=served: len(worker.calls) > served)
            clients[worker.calls[served].headers["X-Request-Id"]].__exit__(None, None, None)
    order = [call.headers["X-Request-Id"] for call in worker.calls]
    assert order == ["ann0", "bob0", "ann1", "bob1", "ann2", "ann3", "ann4"]
    assert not any("X-Tandem-Share" in call.headers for call in worker.calls)


def test_a_server_that_gives_no_counts_is_estimated_and_one_that_does_is_believed(tandem, brief):
    counts = {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 7}}
    with (
        StandIn(lambda call: call.reply(200, counts), models=["a b"]) as counting,
        Gateway(tandem, [brief, counting]) as gateway,
    ):
        gateway.request("POST", COMPLETIONS, SHORT | {"stream": True}).raise_for_status()
        gateway.await_log("output_tokens=1 tokens=estimated .* end=stop model=m\n")
        gateway.request("POST", COMPLETIONS, SHORT | {"model": "a b"}).raise_for_status()
        gateway.await_log('prompt_tokens=11 cached_tokens=0 output_tokens=7 worker.* model="a b"\n')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hush hush", "line 1 .* word 2 is no setting"),
        ("a\nhush priority=0", "line 2 .* priority must be a whole number from 1 to 100"),
        ("hush tokens_per_minute=1e3", "tokens_per_minute must be a whole number"),
        ("hush name=a name=b", "name is set twice"),
        ("name=ann priority=2", "the key is missing"),
        ("hush name=a\nb name=a priority=2", "line 2 .* line 1 has the same name"),
        ("hush name=a\nhush name=b", "line 2 .* line 1 has the same key"),
        ("version 2\nhush", "Upgrade it"),
    ],
)
def test_a_mistake_in_the_file_names_its_line_and_no_key(tandem, tmp_path, text, cause):
    (tmp_path / "keys").write_text(text)
    done = tandem("serve", MINIATURE, "--port", 0, "--api-key-file", tmp_path / "keys", check=False)
    assert done.returncode == 2 and re.search(cause, done.stderr) and "hush" not in done.stderr
