"""Which worker gets a request, what it is sent, and how an operator changes the pool."""

import json
import re
from collections import Counter
from contextlib import ExitStack

import pytest
from completions import together
from serve_fixtures import COMPLETIONS, SHORT, assert_serves, make_certificate, refusal
from servers import Gateway, wait_until
from stand_ins import StandIn, refusing

ADMIN = {"Authorization": "Bearer admin"}


@pytest.fixture
def trio():
    with ExitStack() as stack:
        yield [stack.enter_context(StandIn()) for _ in range(3)]


def served_by(gateway, headers=None, **fields):
    return gateway.request("POST", COMPLETIONS, SHORT | fields, headers).json()["from"]


def listed(gateway):
    return {one["url"]: one for one in gateway.request("GET", "/workers").json()["workers"]}


def test_round_robin_is_even_for_each_model_though_their_requests_alternate(tandem, trio):
    trio[2].models = ["other"]
    with Gateway(tandem, trio) as gateway:
        counts = Counter(served_by(gateway, model=model) for model in ["m", "other"] * 6)
        assert [counts[worker.url] for worker in trio] == [3, 3, 6]
        assert [model.id for model in gateway.client.models.list()] == ["m", "other"]
        for body, error in [
            ({"model": "x"}, (404, "model_not_found")),
            ({}, (400, "invalid_value")),
        ]:
            assert refusal(gateway.request("POST", COMPLETIONS, body)) == error


@pytest.mark.parametrize("policy", ["random", "power_of_two", "consistent_hashing", "cache_aware"])
def test_requests_with_nothing_in_common_reach_every_worker(tandem, trio, policy):
    with Gateway(tandem, trio, policy=policy) as gateway:
        assert len({served_by(gateway, prompt=f"{n} " * 99) for n in range(60)}) == 3


def test_consistent_hashing_moves_only_the_keys_of_a_worker_that_leaves(tandem, trio):
    def owners():
        return [served_by(gateway, {"X-SMG-Routing-Key": str(key)}) for key in range(60)]

    with Gateway(tandem, trio, policy="consistent_hashing") as gateway:
        before = owners()
        assert len(set(before)) == 3 and owners() == before
        assert served_by(gateway, {"X-SMG-Target-Worker": "2"}) == trio[2].url
        beyond = gateway.request("POST", COMPLETIONS, SHORT, {"X-SMG-Target-Worker": "3"})
        assert refusal(beyond) == (400, "invalid_request")
        gateway.request("DELETE", "/workers/" + listed(gateway)[trio[0].url]["id"])
        assert [old != new for old, new in zip(before, owners(), strict=True)] == [
            old == trio[0].url for old in before
        ]


def test_cache_aware_keeps_each_conversation_where_its_pages_are(tandem, serve):
    def cached_tokens(topic, turns):
        messages = [{"role": "user", "content": f"{topic} {turn} " * 30} for turn in range(turns)]
        reply = gateway.client.chat.completions.create(model="m", messages=messages, max_tokens=1)
        return reply.usage.prompt_tokens_details.cached_tokens

    with (
        serve() as one,
        serve() as two,
        Gateway(tandem, [one, two], policy="cache_aware") as gateway,
    ):
        assert all(cached_tokens(topic, 1) < 32 for topic in "abc")
        assert all(cached_tokens(topic, 2) >= 96 for topic in "abc")
        assert sorted(gateway.count("worker_requests_total", w) for w in (one, two)) == [2, 4]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_cache_aware_finds_pages_that_it_never_sent_a_request_for(tandem, serve, protocol):
    def cached_tokens(server, topic):
        body = SHORT | {"prompt": f"{topic} " * 150, "cache_salt": topic.strip("a")}
        usage = server.request("POST", COMPLETIONS, body).json()["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    def polls(worker):
        return len(re.findall(r"holdings status=200", worker.log(), re.IGNORECASE))

    options = {"env": {"TANDEM_LOG": "debug"}}
    with serve("--grpc-port", 0, **options) as one, serve("--grpc-port", 0, **options) as two:
        for worker, topic in (one, "a"), (two, "b"), (two, "c"), (one, "d"):
            assert cached_tokens(worker, topic) == 0
        workers = [worker.by_grpc if protocol == "grpc" else worker for worker in (one, two)]
        with Gateway(tandem, workers, policy="cache_aware") as gateway:
            cached_tokens(gateway, "e")
            wait_until(lambda: min(polls(one), polls(two)) >= 2)
            assert all(cached_tokens(gateway, topic) >= 256 for topic in "bcad")


def test_the_body_and_the_trace_pass_unchanged_and_the_clients_key_does_not(tandem, trio):
    body = '{ "model":"m", "stream":true, "new_field":[1e999, 12345678901234567890123, "\\ud800"] }'
    trace = {"X-Request-Id": "r-1", "traceparent": "00-ab-cd-01", "tracestate": "a=b"}
    flags = ["--api-key", "client", "--worker-api-key", "worker"]
    with Gateway(tandem, trio[:1], *flags) as gateway:
        assert refusal(gateway.request("POST", COMPLETIONS, body)) == (401, "invalid_api_key")
        reply = gateway.request("POST", COMPLETIONS, body, trace | {"x-api-key": "client"})
    (call,) = trio[0].calls
    assert call.body == body.encode() and reply.headers["X-Request-Id"] == "r-1"
    assert {name: call.headers[name] for name in trace} == trace
    assert call.headers["Authorization"] == "Bearer worker" and "x-api-key" not in call.headers


def test_a_hosted_api_gets_no_health_check_and_no_field_of_ours(tandem):
    with StandIn(owner="tandem") as api, Gateway(tandem, [api], "--backend", "openai") as gateway:
        served_by(gateway, stream=True)
    assert api.checks == 0 and json.loads(api.calls[0].body) == SHORT | {"stream": True}


def test_a_worker_is_added_drained_and_removed_without_losing_a_request(tandem):
    def slow(call):
        wait_until(lambda: released)
        call.reply(200, {"from": "slow"})

    def manage():
        wait_until(lambda: worker.calls)
        gateway.request("DELETE", place).raise_for_status()
        shown = gateway.request("GET", place).json()
        released.append(True)
        return shown["status"], shown["load"]

    released = []
    with StandIn(slow) as worker, Gateway(tandem, []) as gateway:
        assert refusal(gateway.request("GET", "/readiness")) == (503, "no_available_workers")
        assert gateway.request("GET", "/liveness").status_code == 200
        added = gateway.request("POST", "/workers", {"url": worker.url + "/v1"})
        place = added.headers["Location"]
        assert added.status_code == 202 and place == "/workers/" + added.json()["worker_id"]
        again = gateway.request("POST", "/workers", {"url": worker.url})
        assert refusal(again) == (409, "worker_exists")
        wait_until(lambda: gateway.request("GET", "/readiness").status_code == 200)

        gateway.request("PATCH", place, {"draining": True}).raise_for_status()
        assert refusal(gateway.request("POST", COMPLETIONS, SHORT)) == (503, "no_available_workers")
        gateway.request("PATCH", place, {"draining": False}).raise_for_status()
        steps = [lambda: served_by(gateway), manage]
        assert together(lambda step: step(), steps) == ["slow", ("draining", 1)]
        wait_until(lambda: not listed(gateway))
        assert refusal(gateway.request("GET", place)) == (404, "worker_not_found")


def test_a_worker_that_cannot_be_one_is_refused(tandem):
    good = "http://127.0.0.1:1"
    urls = [
        None,
        5,
        "",
        "127.0.0.1:1",
        "ftp://127.0.0.1",
        good + "/a b",
        "http://u:secret@127.0.0.1",
    ]
    bodies = [{"url": url} for url in urls] + ["[", {"url": good, "api_key": "a\r\nb: c"}]
    with Gateway(tandem, []) as gateway:
        for body in [*bodies, {"url": good, "worker_type": "other"}]:
            reply = gateway.request("POST", "/workers", body)
            assert refusal(reply)[0] == 400 and "secret" not in reply.text
        assert not listed(gateway)


def test_management_needs_its_own_key_unless_the_gateway_is_private(tandem):
    client = {"Authorization": "Bearer client"}
    with Gateway(tandem, [], "--allowed-origins", "*") as gateway:
        from_a_page = gateway.request("POST", "/workers", {}, {"Origin": "http://example.com"})
        assert refusal(from_a_page) == (403, "admin_key_required")
    with Gateway(tandem, [], "--api-key", "client") as gateway:
        assert refusal(gateway.request("GET", "/workers", None, client))[0] == 403
    with Gateway(tandem, [], "--api-key", "client", "--admin-api-key", "admin") as gateway:
        assert refusal(gateway.request("POST", "/start_profile", None, client))[0] == 401
        assert refusal(gateway.request("GET", "/v1/models", None, ADMIN))[0] == 401
        assert gateway.request("GET", "/workers", None, ADMIN).json()["total"] == 0


def test_a_profile_is_fanned_out_and_each_workers_answer_is_shown(tandem, serve, tmp_path):
    profiled = serve("--profiler-config", json.dumps({"profiler": "trace", "dir": str(tmp_path)}))
    with profiled, StandIn() as other, Gateway(tandem, [profiled, other]) as gateway:
        assert gateway.request("POST", "/start_profile").json()["status"] == "SUCCESS"
        assert_serves(profiled)
        other.script = refusing(404)
        stopped = gateway.request("POST", "/stop_profile")
    first, second = stopped.json()["workers"]
    assert (stopped.status_code, first["status"], second["status"]) == (502, 200, 404)
    assert sorted(first["response"]["files"]) == sorted(map(str, tmp_path.iterdir()))


def test_tls_works_on_both_sides_and_a_stranger_is_not_trusted(tandem, serve, tmp_path):
    certificate, key = make_certificate(tmp_path)
    tls = ("--ssl-certfile", certificate, "--ssl-keyfile", key)
    with serve(*tls, certificate=certificate) as worker:
        flags = [*tls, "--ca-cert-path", certificate]
        with Gateway(tandem, [worker], *flags, certificate=certificate) as gateway:
            assert gateway.url.startswith("https:")
            assert_serves(gateway)
        with Gateway(tandem, [worker], ready=False) as gateway:
            gateway.await_log("waiting for worker .*certificate")


def test_metrics_can_have_a_port_of_their_own(tandem, trio):
    with Gateway(tandem, trio, "--prometheus-port", 0) as gateway:
        served_by(gateway)
        assert refusal(gateway.request("GET", "/metrics")) == (404, "unknown_route")
        gateway.url = gateway.await_log(r"metrics are at (\S+)/metrics")[1]
        assert gateway.count("worker_requests_total") == 1
        assert gateway.count("worker_healthy") == 3


@pytest.mark.parametrize(
    "flags",
    [
        ["--policy", "best"],
        ["--worker-urls", "localhost"],
        ["--cache-threshold", "nan"],
        ["--max-concurrent-requests", "0"],
        ["--health-check-endpoint", "/a b"],
        ["--prometheus-host", "127.0.0.1"],
    ],
)
def test_a_wrong_flag_is_a_usage_error(tandem, flags):
    result = tandem("gateway", "--port", 0, *flags, check=False)
    assert result.returncode == 2 and any(word in result.stderr for word in flags)
