"""Routes, names, keys, browsers, the log and the metrics."""

import re

import openai
import pytest
from pool_fixtures import EVERY_ROUTE
from raw_http import Connection, head
from serve_fixtures import CHAT, COMPLETIONS, SHORT, assert_serves, refusal

ORIGIN = {"Origin": "https://app.example"}
PREFLIGHT = ORIGIN | {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization, x-stainless-os",
}


@pytest.fixture(scope="module")
def server(serve):
    with serve() as server:
        yield server


@pytest.fixture(scope="module")
def guarded(serve, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys.txt"
    keys.write_bytes(b"\xef\xbb\xbfsecret-first\r\n#note\r\n\r\n  secret-second  \r\n")
    flags = ("--api-key", "secret-flag", "--api-key-file", keys)
    origins = ("--allowed-origins", '["https://other.example", "https://app.example"]')
    env = {"TANDEM_API_KEY": "secret-env", "TANDEM_LOG": "debug"}
    with serve(*flags, *origins, env=env, api_key="secret-flag") as server:
        yield server
    assert "secret" not in server.log()


@pytest.mark.model("aliased")
@EVERY_ROUTE
def test_a_model_answers_to_each_of_its_names(pooled):
    server = pooled
    assert [model.id for model in server.client.models.list()] == ["m", "owner/name", "short"]
    for name in ("owner/name", "short"):
        assert server.client.models.retrieve(name).id == name
        assert server.client.chat.completions.create(**CHAT | {"model": name}, max_tokens=1).choices
    for path in ("owner/name", "owner%2Fname", "owner%2fname?a=b"):
        assert server.request("GET", f"/v1/models/{path}").json()["id"] == "owner/name"
    assert refusal(server.request("GET", "/v1/models/owner/%FF")) == (404, "model_not_found")


def test_an_unknown_route_or_method_is_an_api_error(server):
    response = server.request("POST", "/v2/chat/completions", {})
    assert refusal(response) == (404, "unknown_route")
    assert "/v1/chat/completions" in response.json()["error"]["message"]
    for method, path, allowed in (("GET", COMPLETIONS, "POST"), ("PUT", "/health", "GET, HEAD")):
        response = server.request(method, path)
        assert refusal(response) == (405, "method_not_allowed")
        assert response.headers["Allow"] == allowed
    assert server.request("GET", "/v1/models/").json()["object"] == "list"


def test_a_stream_that_is_known_to_fail_gets_a_real_status(server):
    messages = [{"role": "user", "content": "a" * 2000}]
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        server.client.chat.completions.create(model="m", messages=messages, stream=True)


def test_every_route_but_the_probes_needs_a_key(guarded):
    for path in ("/v1/chat/completions", COMPLETIONS, "/tokenize", "/detokenize", "/other"):
        assert refusal(guarded.request("POST", path, SHORT)) == (401, "invalid_api_key")
    for path in (
        "/v1/models",
        "/v1/models/m",
        "/tandem/stats",
        "/v1/responses/a",
        "/v1/models/health",
        "/healthy",
    ):
        response = guarded.request("GET", path)
        assert refusal(response) == (401, "invalid_api_key")
        assert response.headers["WWW-Authenticate"] == "Bearer"
    for path in ("/health", "/metrics", "/"):
        assert guarded.request("GET", path).status_code == 200
    assert_serves(guarded)


def test_a_key_from_any_source_is_taken_in_either_header(guarded):
    def status(headers):
        return guarded.request("GET", "/v1/models", headers=headers).status_code

    for key in ("secret-flag", "secret-env", "secret-first", "secret-second"):
        assert status({"Authorization": f"bearer {key}"}) == 200
        assert status({"x-api-key": key, "Authorization": "Bearer other"}) == 200
    for wrong in (
        "Bearer secret-fla",
        "Bearer secret-flags",
        "Bearer",
        "Bearer #note",
        "secret-flag",
        "",
    ):
        assert status({"Authorization": wrong, "x-api-key": ""}) == 401


def test_the_key_is_checked_before_the_body_is_awaited(guarded):
    ask = head("POST", COMPLETIONS, "Content-Length: 1000", "Expect: 100-continue")
    with Connection(guarded, ask) as connection:
        assert connection.read_to_close().startswith(b"HTTP/1.1 401 ")


def test_browsers_are_not_let_in_by_default(server):
    response = server.request("OPTIONS", COMPLETIONS, headers=PREFLIGHT)
    assert refusal(response) == (403, "origin_not_allowed")
    for answer in (response, server.request("GET", "/v1/models", headers=ORIGIN)):
        assert not [name for name in answer.headers if name.startswith("access-control")]


def test_a_named_origin_passes_its_preflight_and_can_read_streams_and_errors(guarded):
    response = guarded.request("OPTIONS", COMPLETIONS, headers=PREFLIGHT)
    assert response.status_code == 204
    assert response.headers["Access-Control-Allow-Headers"] == "authorization, x-stainless-os"
    for key, status in (("secret-flag", 200), ("wrong", 401)):
        headers = ORIGIN | {"x-api-key": key}
        response = guarded.request("POST", COMPLETIONS, SHORT | {"stream": True}, headers)
        assert (response.status_code, response.headers["Vary"]) == (status, "Origin")
        assert response.headers["Access-Control-Allow-Origin"] == ORIGIN["Origin"]
    stranger = PREFLIGHT | {"Origin": "https://app.example.net"}
    assert guarded.request("OPTIONS", COMPLETIONS, headers=stranger).status_code == 403


def test_a_sane_request_id_is_kept_and_any_other_replaced(server):
    def answered(given):
        response = server.request("POST", COMPLETIONS, SHORT, {"X-Request-Id": given})
        assert response.headers["X-Request-Id"] in response.json()["id"]
        return response.headers["X-Request-Id"]

    assert answered("trace-1.a_B:2") == "trace-1.a_B:2"
    made = {answered(given) for given in ("", "a status=500", 'a"b', "x" * 129)}
    assert len(made) == 4 and all(re.fullmatch("[0-9a-f]{32}", one) for one in made)


def test_each_request_has_one_log_line_with_none_of_its_text(server, guarded):
    body = SHORT | {"prompt": "private " * 5, "user": "private"}
    for name in ("cold", "warm"):
        server.request("POST", f"{COMPLETIONS}?private", body, {"X-Request-Id": name})
    server.request("POST", COMPLETIONS, body | {"model": "private"})
    server.request("POST", COMPLETIONS, body | {"top_p": "private"})
    server.request("GET", "/v1/models/private")
    server.request("GET", "/health", headers={"X-Request-Id": "probe"})
    server.request("private", "/private", headers={"X-Request-Id": "last"})
    server.await_log(r"id=last .* method=- route=- status=404 .* end=unknown_route\n")
    (line,) = re.findall("request id=warm (.*)", server.log())
    assert re.fullmatch(
        r"client=127.0.0.1 method=POST route=/v1/completions status=200 prompt_tokens=40 "
        r"cached_tokens=3\d output_tokens=4 seconds=\d+\.\d{3} end=length model=m",
        line,
    )
    assert "private" not in server.log().lower()
    assert "id=probe" not in server.log()
    guarded.request("GET", "/health", headers={"X-Request-Id": "probe"})
    guarded.await_log("id=probe .* route=/health status=200")


def test_the_metrics_have_vllms_names_and_count_what_happened(serve, tmp_path):
    with serve("--kv-memory", "640K", "--cache-dir", tmp_path, "--draft", "off") as server:
        body = SHORT | {"prompt": "a" * 100, "max_tokens": 5}
        usages = [server.request("POST", COMPLETIONS, body).json()["usage"] for _ in range(2)]
        hits = usages[1]["prompt_tokens_details"]["cached_tokens"]
        server.request("GET", "/nowhere")
        expected = {
            "vllm:num_requests_running": 0,
            "vllm:num_requests_waiting": 0,
            "vllm:kv_cache_usage_perc": 0,
            "vllm:num_preemptions_total": 0,
            "vllm:prompt_tokens_total": 200,
            "vllm:generation_tokens_total": 10,
            "vllm:prefix_cache_queries_total": 200,
            "vllm:prefix_cache_hits_total": hits,
            "vllm:time_to_first_token_seconds_count": 2,
            "vllm:inter_token_latency_seconds_count": 8,
            "vllm:e2e_request_latency_seconds_count": 2,
            "vllm:request_queue_time_seconds_count": 2,
            "vllm:request_prefill_time_seconds_count": 2,
            "vllm:request_decode_time_seconds_count": 2,
            "vllm:request_prompt_tokens_sum": 200,
            "vllm:request_generation_tokens_sum": 10,
            "tandem:computed_tokens_total": 200 - hits + 8,
            "tandem:kv_pages": 64,
            "tandem:disk_cache_pages_read_total": 0,
            "tandem:disk_cache_read_failures_total": 0,
            "tandem:disk_cache_write_failures_total": 0,
            "tandem:http_open_connections": 1,
        }
        assert {name: server.metric(name) for name in expected} == expected
        assert hits >= 96 and server.metric("tandem:kv_pages", state="cached") >= 3
        assert server.metric("vllm:request_success_total", finished_reason="length") == 2
        assert server.metric("vllm:cache_config_info", block_size=32, num_gpu_blocks=64) == 1
        buckets = [server.metric("vllm:request_prompt_tokens_bucket", le=le) for le in (50, 100)]
        assert buckets == [0, 2]
        assert server.metric("tandem:steps_total", kind="replayed") >= 10
        assert server.metric("tandem:steps_total", kind="eager") == 0
        assert server.metric("tandem:http_responses_total", status=404) == 1
        assert {sample.labels["model_name"] for sample in server.samples()} == {"m"}
