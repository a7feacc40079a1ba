"""llama.cpp's own routes and field names, grammars, and the routes without /v1."""

import json

import lark
import pytest
from agent_fixtures import DIALECTS, HELLO, RESPONSES, ask, ignored, text_in
from encoder_cases import small_encoder
from ollama_fixtures import FIRST_INFILL_ID, INFILL, with_tokens
from serve_fixtures import COMPLETIONS, refusal

PREFIX, SUFFIX, MIDDLE, PROJECT, FILE = range(FIRST_INFILL_ID, FIRST_INFILL_ID + 5)
GREEDY = {"model": "m", "temperature": 0}
# This is what llama.vim sends.
VIM = GREEDY | {
    "id_slot": 0,
    "input_prefix": "def f(x):\n    return x\n" * 8,
    "prompt": "pri",
    "input_suffix": "\nf(1)",
    "input_extra": [{"filename": "a.py", "text": "import os\n", "time": [1, 2]}],
    "n_predict": 8,
    "n_indent": 0,
    "stop": [],
    "top_k": 40,
    "top_p": 0.9,
    "samplers": ["top_k", "top_p", "infill"],
    "cache_prompt": True,
    "t_max_prompt_ms": 500,
    "t_max_predict_ms": 100_000,
    "response_fields": [
        "content",
        "timings/prompt_n",
        "timings/cache_n",
        "truncated",
        "tokens_cached",
        "a/b",
    ],
}
SUMS = """?start: sum
sum: sum ("+" | "-") atom -> add
   | atom
atom: "(" sum ")" | NAME | INT ~ 1..2 | "\\"é\\n"
NAME: "x"i /[ab]{0,2}/  // A comment.
%import common.DIGIT -> INT
"""


def post(server, path, body):
    return server.request("POST", path, body).raise_for_status().json()


def events(response):
    lines = response.raise_for_status().text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def spelling(text):
    return GREEDY | {"prompt": "a", "grammar": f"root ::= {json.dumps(text)}"}


def test_a_completion_is_openais_under_other_names(agent):
    wanted = post(
        agent,
        COMPLETIONS,
        GREEDY
        | {"prompt": "xyz", "max_tokens": 20, "repetition_penalty": 2, "return_token_ids": True},
    )
    body = GREEDY | {"prompt": ["x", 121, "z"], "n_predict": 20, "repeat_penalty": 2}
    whole = post(agent, "/completion", body | {"return_tokens": True})
    assert (whole["content"], whole["tokens"]) == (
        wanted["choices"][0]["text"],
        wanted["choices"][0]["token_ids"],
    )
    assert (whole["stop"], whole["stop_type"], whole["timings"]["predicted_n"]) == (
        True,
        "limit",
        20,
    )
    *pieces, last = events(agent.request("POST", "/completion", body | {"stream": True}))
    assert "".join(piece["content"] for piece in pieces) == whole["content"] and last["stop"]
    assert (
        post(agent, "/completions", body | {"prompt": "xyz"})["choices"][0]["text"]
        == whole["content"]
    )
    banned = post(
        agent,
        "/completion",
        body | {"return_tokens": True, "logit_bias": [[whole["tokens"][0], False]]},
    )
    assert whole["tokens"][0] not in banned["tokens"]


@pytest.mark.parametrize(
    ("fields", "content", "stop_type"),
    [
        ({}, "a\n  b\n\n   c\n d\n", "eos"),
        ({"stop": ["c"]}, "a\n  b\n\n   ", "word"),
        ({"n_indent": 2}, "a\n  b\n\n   c\n", "limit"),
        ({"t_max_predict_ms": 1e-9}, "a\n", "limit"),
    ],
)
def test_each_way_to_end_a_completion(agent_worker, fields, content, stop_type):
    reply = post(agent_worker, "/completion", spelling("a\n  b\n\n   c\n d\n") | fields)
    assert (reply["content"], reply["stop_type"]) == (content, stop_type)


def test_an_editor_warms_the_cache_and_keeps_it_over_a_keystroke(pair_front):
    body = VIM | {"cache_salt": pair_front.url}
    empty = dict.fromkeys(["input_prefix", "input_suffix", "prompt"], "")
    assert (
        post(pair_front, "/infill", body | empty | {"n_predict": 0, "samplers": []})["content"]
        == ""
    )
    first = post(pair_front, "/infill", body)
    assert list(first) == sorted(VIM["response_fields"][:-1]) and first["timings/cache_n"] >= 10
    second = post(pair_front, "/infill", body | {"prompt": "prin"})
    assert second["timings/prompt_n"] == len("n") + len(VIM["input_suffix"]) + 2
    alone = post(pair_front, "/infill", body | {"input_extra": []})
    asked = {"prompt": VIM["input_prefix"] + "pri", "suffix": VIM["input_suffix"], "max_tokens": 8}
    assert alone["content"] == post(pair_front, COMPLETIONS, GREEDY | asked)["choices"][0]["text"]


def test_other_files_get_their_tokens_and_a_long_file_is_cut_in_the_same_place(serve, tmp_path):
    model = with_tokens(tmp_path / "m", [*INFILL, "<|repo_name|>", "<|file_sep|>"])
    with serve("--record", tmp_path / "log", "--max-model-len", 512, model=model) as server:
        body = VIM | {"input_prefix": "<|file_sep|>"}
        assert not post(server, "/infill", body)["truncated"]
        [recorded] = json.loads((tmp_path / "log").read_text()).values()
        parts = [PROJECT, b"myproject\n", FILE, b"a.py\nimport os\n", FILE, b"filename\n"]
        parts += [PREFIX, b"<|file_sep|>pri", SUFFIX, b"\nf(1)", MIDDLE]
        assert recorded == [
            one for part in parts for one in ([part] if isinstance(part, int) else part)
        ]
        long = VIM | {
            "input_prefix": "".join(f"é{line}\n" for line in range(9999)),
            "input_suffix": "é" * 9999,
        }
        assert post(server, "/infill", long)["truncated"]
        assert post(server, "/infill", long | {"prompt": "prin"})["timings/cache_n"] > 100


def test_a_client_learns_of_the_model_its_template_and_its_tokens(agent, agent_worker):
    props = agent.request("GET", "/props").json()
    assert (
        props["default_generation_settings"]["n_ctx"] == 1024 and not props["modalities"]["vision"]
    )
    own = agent_worker.request("GET", "/props").json()
    assert own["total_slots"] == 128 and "<tool_call>" in own["chat_template"]
    text = post(agent, "/apply-template", {"messages": HELLO})["prompt"]
    assert text == "<|im_start|>user\nHello<|im_end|><|im_start|>assistant\n<think></think>"
    pieces = post(agent, "/tokenize", {"content": "aé", "with_pieces": True})["tokens"]
    assert [one["piece"] for one in pieces] == ["a", [0xC3], [0xA9]]
    assert post(agent, "/detokenize", {"tokens": [one["id"] for one in pieces]})["content"] == "aé"
    assert "no fill-in-the-middle" in agent.request("POST", "/infill", VIM).text


def test_routes_work_without_v1(agent):
    assert agent.request("GET", "/models/m").json()["id"] == "m"
    for path in DIALECTS:
        body = (
            {"messages": HELLO, "max_tokens": 4}
            if path != RESPONSES
            else {"input": "a", "max_output_tokens": 4}
        )
        assert post(agent, path.removeprefix("/v1"), body)["model"] == "m"
    assert agent.request("POST", "/messages", {}).json()["type"] == "error"


def test_a_long_prompt_reports_its_progress_to_a_client_that_asks(pair_front):
    def stream(salt, **fields):
        body = GREEDY | {
            "messages": [{"role": "user", "content": "a" * 900}],
            "max_tokens": 4,
            "stream": True,
        }
        return events(
            pair_front.request(
                "POST",
                "/v1/chat/completions",
                body | fields | {"cache_salt": salt + pair_front.url},
            )
        )

    plain, told = stream("1"), stream("2", return_progress=True)
    progress = [one["prompt_progress"] for one in told[: -len(plain)]]
    assert progress and all(0 < one["processed"] < one["total"] for one in progress)
    assert [one["choices"] for one in told[-len(plain) :]] == [one["choices"] for one in plain]


@pytest.mark.parametrize("path", DIALECTS)
def test_a_grammar_binds_an_answer(agent, path):
    grammar = 'root ::= pair ("," pair)?  # A comment.\npair ::= "<" [a-c\\u00e9] ">"\n'
    length = {"max_output_tokens" if path == RESPONSES else "max_tokens": 20}
    text = text_in(ask(agent, path, grammar=grammar, **length))
    assert all(len(pair) == 3 and pair[1] in "abcé" for pair in text.split(","))
    refused = ask(agent, path, grammar="root ::= nothing")
    assert refused.status_code == 400 and "no rule 'nothing'" in refused.text


def test_a_custom_tools_input_follows_its_lark_grammar(agent):
    def call(definition, seed=0):
        tool = {
            "type": "custom",
            "name": "sum",
            "format": {"type": "grammar", "syntax": "lark", "definition": definition},
        }
        return ask(
            agent,
            RESPONSES,
            tools=[tool],
            tool_choice={"type": "custom", "name": "sum"},
            max_output_tokens=600,
            seed=seed,
        )

    replies = [call(SUMS, seed) for seed in range(20)]
    inputs = {
        reply.json()["output"][-1]["input"]
        for reply in replies
        if reply.json()["status"] == "completed"
    }
    assert len(inputs) > 5 and ignored(replies[0]) == []
    for text in inputs:
        lark.Lark(SUMS, lexer="dynamic_complete").parse(text)
    broken = call("start: (")
    assert refusal(broken)[0] == 400 and "line 1 needs ')'" in broken.text


def test_an_operator_may_have_long_texts_cut(serve):
    body = {"model": "m", "input": "a b " * 2000}
    with serve(model=small_encoder("bert")) as server:
        assert "--truncate-inputs" in server.request("POST", "/v1/embeddings", body).text
        wanted = post(server, "/v1/embeddings", body | {"truncate": True})
    with serve("--truncate-inputs", model=small_encoder("bert")) as server:
        assert post(server, "/embeddings", body) == wanted
        assert (
            server.request("POST", "/v1/embeddings", body | {"truncate": False}).status_code == 400
        )
