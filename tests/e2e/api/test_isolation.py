"""One client cannot learn from another, or harm it."""

import contextlib
import json
import threading

import grpc
import pytest
from agent_fixtures import CHATS, HELLO, MESSAGES, RESPONSES, turn, typed_events
from completions import prompt_of as tokens_of
from serve_fixtures import COMPLETIONS, SHORT, refusal
from servers import Gateway, wait_until
from smg_grpc_proto import sglang_scheduler_pb2 as wire
from smg_grpc_proto import sglang_scheduler_pb2_grpc as service
from stand_ins import StandIn, refusing

KEYS = ("--api-key", "key-a", "key-b")
SECRET = "My PIN is 4821. " * 8


def by(key):
    return {"Authorization": f"Bearer {key}"}


@contextlib.contextmanager
def keyed(tandem, serve, route, *flags, worker_flags=()):
    """What clients with two keys talk to, and the worker that answers them."""
    if route == "direct":
        with serve(*KEYS, *flags, *worker_flags) as server:
            yield server, server
        return
    with contextlib.ExitStack() as stack:
        own = ("--grpc-port", 0, "--api-key", "inner", *worker_flags)
        flags = (*KEYS, "--worker-api-key", "inner", *flags)
        if route == "split":
            prefill = stack.enter_context(serve(*own, "--role", "prefill"))
            worker = stack.enter_context(serve(*own, "--role", "decode"))
            gateway = Gateway(tandem, [], *flags, prefill=[prefill], decode=[worker])
        else:
            worker = stack.enter_context(serve(*own))
            gateway = Gateway(tandem, [worker.by_grpc if route == "grpc" else worker], *flags)
        yield stack.enter_context(gateway), worker


def cached(server, key, path, **fields):
    body = {
        CHATS: {"messages": [turn("user", SECRET + path)], "max_tokens": 1},
        COMPLETIONS: {"prompt": SECRET, "max_tokens": 1},
        MESSAGES: {"messages": [turn("user", SECRET + path)], "max_tokens": 1},
        RESPONSES: {"input": SECRET + path, "max_output_tokens": 1, "store": False},
    }[path]
    usage = server.request("POST", path, body | fields, by(key)).raise_for_status().json()["usage"]
    if path == MESSAGES:
        return usage["cache_read_input_tokens"]
    return usage[f"{'input' if path == RESPONSES else 'prompt'}_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("path", [CHATS, COMPLETIONS, MESSAGES, RESPONSES])
@pytest.mark.parametrize("route", ["direct", "gateway", "grpc", "split"])
def test_cached_tokens_do_not_confirm_a_guess_of_another_keys_prompt(tandem, serve, route, path):
    with keyed(tandem, serve, route) as (server, _):
        for fields in [{}, {"cache_salt": "same"}]:
            assert cached(server, "key-a", path, **fields) == 0
            assert cached(server, "key-a", path, **fields) >= len(SECRET) - 1
            assert cached(server, "key-b", path, **fields) == 0
        assert (
            server.request(
                "POST", CHATS, {"messages": HELLO, "cache_salt": 1}, by("key-a")
            ).status_code
            == 400
        )


@pytest.mark.parametrize("route", ["direct", "gateway"])
def test_an_operator_may_let_keys_share(tandem, serve, route):
    with keyed(tandem, serve, route, "--share-prefix-cache") as (server, _):
        assert cached(server, "key-a", CHATS) == 0
        assert cached(server, "key-b", CHATS) > len(SECRET)


def test_pages_on_disk_stay_their_keys_own_after_a_restart(serve, tmp_path):
    with serve(*KEYS, "--cache-dir", tmp_path) as server:
        assert cached(server, "key-a", CHATS) == 0
    with serve(*KEYS, "--cache-dir", tmp_path) as server:
        assert cached(server, "key-b", CHATS) == 0
        assert cached(server, "key-a", CHATS) >= len(SECRET)


@pytest.mark.parametrize("route", ["direct", "gateway"])
def test_drafts_come_only_from_the_same_keys_replies(tandem, serve, route):
    body = {"prompt": SECRET[:16], "max_tokens": 200, "seed": 1, "ignore_eos": True}
    with keyed(tandem, serve, route, worker_flags=("--draft", "ngram")) as (server, worker):

        def accepted(key):
            before = worker.metric("vllm:spec_decode_num_accepted_tokens_total")
            server.request("POST", COMPLETIONS, body, by(key)).raise_for_status()
            return worker.metric("vllm:spec_decode_num_accepted_tokens_total") - before

        assert accepted("key-a") < 20
        assert accepted("key-b") < 20
        assert accepted("key-a") > 50


def test_a_key_sees_only_its_own_published_prefixes(serve):
    with serve(*KEYS) as server:

        def held(key):
            return server.request("GET", "/tandem/holdings", None, by(key)).json()["keys"]

        cached(server, "key-a", CHATS)
        assert wait_until(lambda: held("key-a")) and held("key-b") == ""


def test_a_keyed_gateway_still_finds_the_worker_with_a_keys_prefix(tandem, serve):
    flags = (*KEYS, "--worker-api-key", "inner")
    with (
        serve("--api-key", "inner") as first,
        serve("--api-key", "inner") as second,
    ):
        body = {"prompt": SECRET * 5, "max_tokens": 1}
        with Gateway(tandem, [second], *flags) as gateway:
            gateway.request("POST", COMPLETIONS, body, by("key-a")).raise_for_status()
        # This one has sent nothing, so it knows only what the workers publish.
        with Gateway(tandem, [first, second], *flags, policy="cache_aware") as gateway:
            wait_until(lambda: second.metric("tandem:http_responses_total") >= 7)
            assert cached(gateway, "key-a", COMPLETIONS, **body) == len(body["prompt"]) - 1


def test_grpc_clients_share_no_prefix_and_cannot_abort_each_other(serve):
    with serve(*KEYS, "--grpc-port", 0) as worker:
        options = [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)]
        stub = service.SglangSchedulerStub(grpc.insecure_channel(worker.by_grpc.address, options))

        def call(method, key, message):
            return method(message, metadata=[("authorization", f"Bearer {key}")])

        def generate(key, **sampling):
            params = wire.SamplingParams(top_k=-1, ignore_eos=True, **sampling)
            tokens = wire.TokenizedInput(input_ids=tokens_of(40))
            request = wire.GenerateRequest(
                request_id="r", tokenized=tokens, sampling_params=params, stream=True
            )
            return call(stub.Generate, key, request)

        hits = [
            list(generate(key, max_new_tokens=1))[-1].complete.cached_tokens
            for key in ["key-a", "key-b", "key-a"]
        ]
        assert hits == [0, 0, 39]
        endless = generate("key-a", max_new_tokens=900, n=64)
        next(endless)
        assert not call(stub.Abort, "key-b", wire.AbortRequest(request_id="r")).success
        assert call(stub.Abort, "key-a", wire.AbortRequest(request_id="r")).success
        endless.cancel()


@pytest.mark.parametrize(
    ("backend", "field"), [("vllm", "cache_salt"), ("openai", "prompt_cache_key")]
)
def test_another_server_is_given_a_salt_for_each_key_that_no_client_can_choose(
    tandem, backend, field
):
    with StandIn() as worker, Gateway(tandem, [worker], *KEYS, "--backend", backend) as gateway:

        def salt(key, **fields):
            gateway.request("POST", COMPLETIONS, SHORT | fields, by(key)).raise_for_status()
            assert key.encode() not in worker.calls[-1].body
            return json.loads(worker.calls[-1].body)[field]

        own = salt("key-a")
        assert own == salt("key-a") != salt("key-b")
        assert own not in [salt("key-b", **{field: own}), salt("key-a", cache_salt="x")]


DOOMED = [
    {"guided_choice": ["yes"], "stop_token_ids": [121]},
    {"guided_regex": "abcdef", "stop_token_ids": [ord("e")]},
    {"guided_regex": "a{1,2}", "stop_token_ids": [ord("a")], "min_tokens": 4},
]


@pytest.mark.parametrize("fields", DOOMED)
@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_that_a_request_causes_is_its_own_in_every_dialect(agent, fields, stream):
    fields = fields | {"stream": stream}
    for _ in range(3):
        chat = agent.request("POST", CHATS, {"messages": HELLO} | fields)
        text = agent.request("POST", COMPLETIONS, {"prompt": "Hi"} | fields)
        message = agent.request("POST", MESSAGES, {"messages": HELLO, "max_tokens": 9} | fields)
        response = agent.request("POST", RESPONSES, {"input": "Hi"} | fields)
        for reply in [chat, text, message, response]:
            assert "stop_token_ids" in reply.text and "invalid_request" in reply.text, reply.text
            # A stream may have begun before the answer came to its dead end.
            assert reply.status_code in ((200, 400) if stream else (400,))
        if response.status_code == 200:
            assert typed_events(response.text)[-1]["type"] == "response.failed"
    if isinstance(agent, Gateway):
        assert agent.count("retries_total") == agent.count("worker_failures_total") == 0
    assert agent.request("POST", COMPLETIONS, SHORT).status_code == 200


@pytest.mark.parametrize("status", [500, 504])
def test_a_request_that_breaks_every_server_and_a_busy_server_open_no_circuit(tandem, status):
    quick = ("--retry-initial-backoff-ms", 1)
    with StandIn(refusing(status)) as worker, Gateway(tandem, [worker], *quick) as gateway:
        for _ in range(12):
            assert gateway.request("POST", COMPLETIONS, SHORT).status_code == status
        assert (len(worker.calls), gateway.count("worker_failures_total")) == (60, 0)
        worker.script = refusing(503, {"Retry-After": 1})
        for _ in range(12):
            assert gateway.request("POST", COMPLETIONS, SHORT).status_code == 503
        assert (len(worker.calls), gateway.count("worker_circuit_open")) == (72, 0)


def test_a_server_that_fails_what_another_answers_has_its_circuit_opened(tandem):
    flags = ("--retry-initial-backoff-ms", 1)
    with (
        StandIn(refusing(500)) as broken,
        StandIn() as sound,
        Gateway(tandem, [broken, sound], *flags) as gateway,
    ):
        for _ in range(40):
            assert gateway.request("POST", COMPLETIONS, SHORT).status_code == 200
        assert (len(broken.calls), gateway.count("worker_circuit_open")) == (10, 1)


def test_one_keys_background_responses_leave_room_for_anothers(tandem):
    done = threading.Event()
    body = {"input": "Hi", "background": True}

    def script(call):
        call.start_stream()
        call.send(b'data: {"choices": [{"delta": {"content": "So"}}]}\n\n')
        done.wait(120)
        call.send(b'data: {"choices": [{"finish_reason": "stop"}]}\n\ndata: [DONE]\n\n')
        call.send(b"")

    flags = (*KEYS, "--history", "memory", "--max-concurrent-requests", 2000)
    with StandIn(script) as worker, Gateway(tandem, [worker], *flags) as gateway:
        try:
            keys = ["key-a"] * 1025 + ["key-b"]
            codes = [gateway.request("POST", RESPONSES, body, by(key)).status_code for key in keys]
        finally:
            done.set()
        assert codes == [200] * 1024 + [429, 200]


@pytest.mark.parametrize("value", ["é".encode(), b"a\tb", b"a" * 20_000])
def test_a_trace_header_that_a_worker_cannot_take_is_not_its_failure(agent, value):
    assert agent.request("POST", COMPLETIONS, SHORT, {"tracestate": value}).status_code == 200


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_a_page_of_an_unlisted_origin_gets_403(agent, origin):
    headers = {"Origin": origin, "Content-Type": "text/plain"}
    for method, path in [("POST", COMPLETIONS), ("POST", "/v1/conversations"), ("GET", "/metrics")]:
        response = agent.request(method, path, json.dumps(SHORT), headers)
        assert refusal(response) == (403, "origin_not_allowed")


def test_the_servers_own_page_may_call_it_also_behind_a_proxy(agent):
    proxied = {"Origin": "https://llm.example", "Sec-Fetch-Site": "same-origin"}
    for headers in [{"Origin": agent.url}, proxied]:
        assert agent.request("POST", COMPLETIONS, SHORT, headers).status_code == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("rebound.example:8000", 403),
        ("localhost.rebound.example", 403),
        ("127.0.0.1.rebound.example", 403),
        ("203.0.113.7", 403),
        ("LocalHost:1", 200),
        ("[::1]:8000", 200),
        ("127.0.0.2", 200),
        ("host.docker.internal:8000", 200),
    ],
)
def test_a_keyless_server_on_loopback_answers_only_to_its_own_names(agent, host, status):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert agent.request("POST", COMPLETIONS, SHORT, headers).status_code == status
    assert agent.request("GET", "/metrics", None, {"Host": host}).status_code == status


def test_a_proxys_name_needs_a_flag_or_a_key(tandem, serve):
    host = {"Host": "llm.example:8443"}
    with serve("--allowed-hosts", "other.example,llm.example") as server:
        assert server.request("GET", "/v1/models", None, host).status_code == 200
        refused = server.request("GET", "/v1/models", None, {"Host": "example"})
        assert refusal(refused) == (403, "host_not_allowed") and "--allowed-hosts" in refused.text
    with serve(*KEYS) as server:
        assert server.request("GET", "/v1/models", None, host | by("key-a")).status_code == 200
    wrong = tandem("gateway", "--allowed-hosts", "https://llm.example", check=False)
    assert wrong.returncode == 2 and "no scheme" in wrong.stderr


@pytest.mark.parametrize(
    ("backend", "admin", "expected"),
    [
        ("openai", False, None),
        ("openai", True, None),
        ("vllm", False, None),
        ("vllm", True, "Bearer secret"),
    ],
)
def test_the_workers_key_goes_only_where_the_operator_sends_it(tandem, backend, admin, expected):
    flags = ("--backend", backend, "--worker-api-key", "secret")
    flags += ("--admin-api-key", "admin") * admin
    with (
        StandIn() as own,
        StandIn(models=["other"]) as added,
        Gateway(tandem, [own], *flags) as gateway,
    ):

        def key_sent(worker, model):
            gateway.request("POST", "/workers", {"url": worker.url}, by("admin")).raise_for_status()
            body = SHORT | {"model": model}
            wait_until(lambda: gateway.request("POST", COMPLETIONS, body).status_code == 200)
            return worker.calls[-1].headers["Authorization"]

        assert key_sent(added, "other") == expected
        first = gateway.request("GET", "/workers", None, by("admin")).json()["workers"][0]
        gateway.request("DELETE", f"/workers/{first['id']}", None, by("admin")).raise_for_status()
        assert key_sent(own, "m") == "Bearer secret"


@pytest.mark.parametrize("role", ["prefill", "decode"])
def test_only_an_admin_adds_a_worker_that_would_get_the_peer_key(tandem, role):
    with StandIn() as worker, Gateway(tandem, []) as gateway:
        response = gateway.request("POST", "/workers", {"url": worker.url, "worker_type": role})
        assert refusal(response) == (403, "admin_key_required")
