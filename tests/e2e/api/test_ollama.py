"""Ollama's API, against the same requests in OpenAI's, and as each of its clients reads it."""

import datetime
import json
import re
import threading

import httpx
import numpy as np
import pytest
from agent_fixtures import CHAT_TOOL, CHATS, HELLO
from pictures import digits, noise, turn
from serve_fixtures import COMPLETIONS
from servers import Gateway, wait_until
from stand_ins import StandIn

CHAT, GENERATE, EMBED = "/api/chat", "/api/generate", "/api/embed"
OPTIONS = {"seed": 3, "num_predict": 20, "ignore_eos": True}
# These are Ollama's defaults, for a model that has none of its own.
SAME = {"seed": 3, "max_tokens": 20, "ignore_eos": True}
SAME |= {"temperature": 0.8, "top_k": 40, "top_p": 0.9}


def post(server, path, **fields):
    return server.request("POST", path, {"model": "m"} | fields)


def lines_of(response):
    assert response.status_code == 200, response.text
    return [json.loads(line) for line in response.text.removesuffix("\n").split("\n")]


def whole(server, path, options=None, **fields):
    [reply] = lines_of(
        post(server, path, stream=False, options=OPTIONS | (options or {}), **fields)
    )
    return reply


def openai_s(server, path, **fields):
    return post(server, path, **SAME | fields).raise_for_status().json()


def listed(server, path):
    return {one["name"]: one for one in server.request("GET", path).json()["models"]}


def test_a_chat_streams_by_default_and_is_the_chat_completion(pair, pair_front):
    expected = openai_s(pair, CHATS, messages=HELLO)
    text = expected["choices"][0]["message"]["content"]
    response = post(pair_front, CHAT, model="m:latest", messages=HELLO, options=OPTIONS)
    assert response.headers["Content-Type"] == "application/x-ndjson"
    *pieces, last = lines_of(response)
    assert "".join(piece["message"]["content"] for piece in pieces) == text
    assert {(piece["model"], piece["done"]) for piece in pieces} == {("m:latest", False)}
    assert (last["done"], last["done_reason"], last["eval_count"]) == (True, "length", 20)
    assert last["prompt_eval_count"] == expected["usage"]["prompt_tokens"]
    parts = [last[f"{part}_duration"] for part in ("load", "prompt_eval", "eval")]
    assert min(parts) > 0 and sum(parts) == pytest.approx(last["total_duration"], abs=3)
    assert whole(pair_front, CHAT, messages=HELLO)["message"] == {
        "role": "assistant",
        "content": text,
    }


def test_options_are_the_settings_of_the_same_meaning(pair, pair_front):
    shared = {"temperature": 1.5, "top_k": 9, "top_p": 0.95, "min_p": 0.01, "presence_penalty": 1}
    options, fields = shared | {"repeat_penalty": 2}, shared | {"repetition_penalty": 2}
    text = openai_s(pair, COMPLETIONS, prompt="Hi", **fields)["choices"][0]["text"]
    assert whole(pair_front, GENERATE, options, prompt="Hi", raw=True)["response"] == text
    stop = re.search("[ -~]", text[1:])[0]
    cut = whole(pair_front, GENERATE, options | {"stop": [stop]}, prompt="Hi", raw=True)
    assert (cut["response"], cut["done_reason"]) == (text.partition(stop)[0], "stop")
    said = openai_s(pair, CHATS, messages=HELLO, **fields)["choices"][0]["message"]["content"]
    assert whole(pair_front, CHAT, options, messages=HELLO)["message"]["content"] == said


def test_generate_applies_the_template_to_a_system_message_and_images(pair, pair_front):
    image = noise(40, 30)
    messages = [{"role": "system", "content": "Be brief."}, turn(image, "Hi")]
    text = openai_s(pair, CHATS, messages=messages)["choices"][0]["message"]["content"]
    shown = {"images": [digits(image)]}
    assert whole(pair_front, GENERATE, prompt="Hi", system="Be brief.", **shown)["response"] == text
    messages[1] = {"role": "user", "content": "Hi"} | shown
    assert whole(pair_front, CHAT, messages=messages)["message"]["content"] == text


@pytest.mark.parametrize(
    "route", [{"messages": HELLO}, {"prompt": "Hi"}, {"prompt": "Hi", "raw": True}]
)
def test_a_format_is_enforced(pair_front, route):
    def answer(form):
        path = CHAT if "messages" in route else GENERATE
        options = {"ignore_eos": False, "num_predict": 200, "logit_bias": {ord("}"): 50}}
        reply = whole(pair_front, path, options, format=form, **route)
        return json.loads(reply["response"] if path == GENERATE else reply["message"]["content"])

    assert answer("json") == {}
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
    assert answer(schema) == {"a": 1}


def test_thinking_has_a_field_of_its_own(pair, pair_front):
    for think, same in ("high", {"reasoning_effort": "high"}), (True, {"enable_thinking": True}):
        thought = whole(pair_front, CHAT, messages=HELLO, think=think)["message"]["thinking"]
        [choice] = openai_s(pair, CHATS, messages=HELLO, **same)["choices"]
        assert thought == choice["message"]["reasoning_content"]
    assert whole(pair_front, GENERATE, prompt="Hello", think=True)["thinking"] == thought
    assert "thinking" not in whole(pair_front, CHAT, messages=HELLO, think=False)["message"]


def test_a_tool_call_comes_whole_with_an_object_for_arguments(pair_front):
    tool = CHAT_TOOL | {"strict": True}
    asked = {
        "messages": HELLO,
        "tools": [tool],
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }
    lines = lines_of(post(pair_front, CHAT, options={"seed": 1}, **asked))
    [[call]] = [line["message"]["tool_calls"] for line in lines if "tool_calls" in line["message"]]
    assert call["function"]["name"] == "weather" and call["function"]["arguments"]["days"] in (1, 2)
    assert lines[-1]["done_reason"] == "stop"
    cut = whole(pair_front, CHAT, {"num_predict": 55, "ignore_eos": False}, **asked)
    assert not cut["message"].get("tool_calls") and cut["done_reason"] == "length"


def test_an_assistant_s_text_at_the_end_is_continued(pair, pair_front):
    messages = [*HELLO, {"role": "assistant", "content": "Well"}]
    expected = openai_s(pair, CHATS, messages=messages, continue_final_message=True)
    assert (
        whole(pair_front, CHAT, messages=messages)["message"]["content"]
        == expected["choices"][0]["message"]["content"]
    )


def test_embeddings_have_unit_length_and_are_cut_to_fit(pair, pair_front):
    def vectors(**fields):
        return post(pair_front, EMBED, model="e", **fields).raise_for_status().json()["embeddings"]

    texts = ["one", "two"]
    data = post(pair, "/v1/embeddings", model="e", input=texts, normalize=True).json()["data"]
    assert vectors(input=texts) == [one["embedding"] for one in data]
    assert vectors(input="two") == [data[1]["embedding"]] and vectors(input=[]) == []
    [short] = vectors(input="word " * 5000, dimensions=8)
    assert len(short) == 8 and np.linalg.norm(short) == pytest.approx(1)
    assert (
        post(pair_front, EMBED, model="e", input="word " * 5000, truncate=False).status_code == 400
    )
    single = post(pair_front, "/api/embeddings", model="e", prompt="one").json()["embedding"]
    assert single / np.linalg.norm(single) == pytest.approx(data[0]["embedding"], abs=1e-6)


REFUSALS = [
    (CHAT, {"model": "x", "messages": HELLO}, 404, "'x' was not found"),
    ("/api/pull", {"model": "x", "stream": False}, 409, "tandem serve"),
    (CHAT, {"model": "e", "messages": HELLO}, 400, "an embedding model"),
    (EMBED, {"input": "a"}, 400, "a language model"),
    (CHAT, {"messages": HELLO, "keep_alive": "5 minutes"}, 400, "'keep_alive'"),
    (CHAT, {"messages": HELLO, "options": {"temperature": "hot"}}, 400, "'options.temperature'"),
    (CHAT, {"messages": HELLO, "format": "yaml"}, 400, "JSON Schema"),
    (GENERATE, {"prompt": "a", "context": [1]}, 400, "/api/chat"),
    (GENERATE, {"prompt": "a", "raw": True, "images": ["AA=="]}, 400, "chat template"),
    (GENERATE, {"prompt": "a", "images": ["AA=="]}, 400, "'images[0]'"),
    (GENERATE, {"prompt": "a" * 3000}, 400, "context length"),
    (GENERATE, {"prompt": "a" * 3000, "raw": True}, 400, "context length"),
]


@pytest.mark.parametrize(("path", "fields", "status", "cause"), REFUSALS, ids=range(len(REFUSALS)))
def test_an_error_is_a_string(pair_front, path, fields, status, cause):
    response = post(pair_front, path, **fields)
    assert response.status_code == status and cause in response.json()["error"]


def test_every_route_needs_the_key(start_pair):
    with start_pair("--api-key", "k") as server:
        for name in "tags", "ps", "version", "chat", "generate", "embed", "show", "pull":
            method = "POST" if name == "pull" else "GET"
            response = httpx.request(method, f"{server.url}/api/{name}", trust_env=False)
            assert response.status_code == 401 and "API key" in response.json()["error"]


@pytest.mark.parametrize("raw", [False, True])
def test_every_line_is_json_also_a_heartbeat_and_an_error(tandem, raw):
    def script(call):
        call.start_stream()
        chunk = {"choices": [{"text": "a", "delta": {"content": "a"}}]}
        call.send(f"data: {json.dumps(chunk)}\n\n".encode())
        has_beaten.wait(60)
        call.send(b'data: {"error": {"message": "It broke."}}\n\n')
        call.send(b"")

    has_beaten, lines = threading.Event(), []
    body = {"model": "m", "prompt": "Hi", "raw": raw}
    with (
        StandIn(script) as worker,
        Gateway(tandem, [worker], "--sse-ping-interval", 0.05) as gateway,
        httpx.stream("POST", gateway.url + GENERATE, json=body, trust_env=False) as response,
    ):
        for line in response.iter_lines():
            lines.append(json.loads(line))
            if lines[-1].get("response") == "":
                has_beaten.set()
    assert "".join(line["response"] for line in lines[:-1]) == "a" and len(lines) > 2
    assert "It broke." in lines[-1]["error"]


@pytest.mark.parametrize("raw", [False, True])
def test_a_client_that_leaves_ends_its_answer(tandem, raw):
    def script(call):
        call.start_stream()
        call.send(b'data: {"choices": [{"text": "a", "delta": {"content": "a"}}]}\n\n')
        call.await_hang_up()
        has_left.set()

    has_left, body = threading.Event(), {"model": "m", "prompt": "Hi", "raw": raw}
    with StandIn(script) as worker, Gateway(tandem, [worker]) as gateway:
        with httpx.stream("POST", gateway.url + GENERATE, json=body, trust_env=False) as response:
            next(response.iter_lines())
        assert has_left.wait(60)


def test_open_webui_lists_loads_and_unloads(start_pair):
    with start_pair() as server:
        assert re.fullmatch(
            r"\d+\.\d+\.\d+", server.request("GET", "/api/version").json()["version"]
        )
        tags = listed(server, "/api/tags")
        assert [(name, one["model"]) for name, one in tags.items()] == [("m", "m"), ("e", "e")]
        assert tags["m"]["size"] > 100_000 and tags["m"]["details"]["family"] == "qwen3vl"
        assert listed(server, "/api/ps") == {}
        assert post(server, GENERATE).json()["done_reason"] == "load"
        [loaded] = listed(server, "/api/ps").values()
        assert loaded["digest"] == tags["m"]["digest"] != tags["e"]["digest"]
        assert datetime.datetime.fromisoformat(loaded["expires_at"]).year > 2000
        assert post(server, GENERATE, prompt="", keep_alive=0).json()["done_reason"] == "unload"
        wait_until(lambda: listed(server, "/api/ps") == {})


def test_keep_alive_holds_for_one_stay_and_never_for_a_pinned_model(start_pair):
    with start_pair("--pin", "e") as server:
        post(server, EMBED, model="e", input="a", keep_alive=0)
        for time in 0, "0m0.05s":
            assert whole(server, CHAT, messages=HELLO, keep_alive=time)["eval_count"] == 20
            wait_until(lambda: list(listed(server, "/api/ps")) == ["e"])
        for fields in {}, {"keep_alive": "1h"}, {"keep_alive": "-1s"}, {}:
            whole(server, CHAT, messages=HELLO, **fields)
        assert server.metric("tandem:model_loads_total", model_name="m") == 3


def test_continue_finds_the_window_and_fills_in_code(pair, pair_front):
    shown = pair_front.request("POST", "/api/show", {"name": "m"}).json()
    assert ".Suffix" in shown["template"] and shown["parameters"].split() == ["num_ctx", "2048"]
    text = openai_s(pair, COMPLETIONS, prompt="a = ", suffix="\nb")["choices"][0]["text"]
    options = OPTIONS | {
        "num_thread": 4,
        "use_mmap": True,
        "num_gpu": 0,
        "mirostat": 0,
        "num_ctx": 2048,
    }
    response = post(pair_front, GENERATE, prompt="a = ", suffix="\nb", options=options)
    assert "".join(line["response"] for line in lines_of(response)) == text
    assert "X-Tandem-Ignored" not in response.headers
    response = post(
        pair_front, GENERATE, prompt="a", options=options | {"mirostat": 2, "num_ctx": 8192}
    )
    assert re.search("num_ctx.*2048 tokens.*mirostat", response.headers["X-Tandem-Ignored"])


def test_home_assistant_pulls_and_sends_results_with_neither_name_nor_id(pair, pair_front):
    assert post(pair_front, "/api/pull", stream=False).json() == {"status": "success"}
    calls = [{"function": {"name": name, "arguments": {"on": True}}} for name in "ab"]
    start = [*HELLO, {"role": "assistant", "tool_calls": calls}]
    a, b = ({"role": "tool", "content": f"{name} is on"} for name in "ab")
    text = openai_s(pair, CHATS, messages=[*start, a, b])["choices"][0]["message"]["content"]
    for results in [a, b], [b | {"tool_name": "b"}, a]:
        reply = whole(
            pair_front, CHAT, {"num_ctx": 8192}, messages=start + results, keep_alive="-1s"
        )
        assert reply["message"]["content"] == text


def test_copilot_finds_the_version_the_capabilities_and_the_window(pair_front, agent):
    version = pair_front.request("GET", "/api/version").json()["version"]
    assert tuple(map(int, version.split("."))) >= (0, 6, 4)
    shown = post(pair_front, "/api/show").json()
    assert shown["capabilities"] == ["completion", "tools", "insert", "thinking", "vision"]
    info = shown["model_info"]
    assert info[f"{info['general.architecture']}.context_length"] == 2048
    assert post(pair_front, "/api/show", model="e").json()["capabilities"] == ["embedding"]
    plain = post(agent, "/api/show").json()
    assert plain["capabilities"] == ["completion", "tools", "thinking"]
    assert ".Suffix" not in plain["template"] and plain["parameters"] == "num_ctx 1024"
    assert whole(agent, GENERATE, prompt="Hi", raw=True)["eval_count"] == 20
