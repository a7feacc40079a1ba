"""A recurrent model cannot be wound back, so a chat's next turn depends on where snapshots lie."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from gguf_export import read_tensors
from model_runs import miniature

CHATS = "/v1/chat/completions"
QUESTION = {"role": "user", "content": "Tell me about rivers. " * 11}
MOST_RECOMPUTED, MOST_SNAPSHOTS, PAGE = 64, 4, 32
# Only letters, so that an answer's text gives its tokens again.
LETTERS = {str(byte): 40 for byte in b"cdefghijklmnop"}


def ask(server, messages, **fields):
    body = {"messages": messages, "max_tokens": 150, "seed": 1, "logit_bias": LETTERS}
    reply = server.request("POST", CHATS, body | {"return_token_ids": True} | fields)
    reply = reply.raise_for_status().json()
    [choice] = reply["choices"]
    cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    return reply["prompt_token_ids"], choice, cached


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("follower", ["user", "tool"])
def test_a_second_turn_recomputes_little_of_what_it_shares(
    serve, shared, tmp_path, restart, thinking, follower
):
    """After a tool's result the template repeats the answer, and after a user's it may not."""
    template = ["--chat-template", shared / "corpus/templates/Qwen3.5-4B.jinja"]
    settings = {"chat_template_kwargs": {"enable_thinking": thinking}}

    def start(folder):
        return serve(*template, "--cache-dir", tmp_path / folder, model=miniature("qwen35"))

    with start("cache") as server:
        prompt, choice, _ = ask(server, [QUESTION], **settings)
        messages = [QUESTION, choice["message"], {"role": follower, "content": "And lakes?"}]
        if follower == "tool":
            function = {"name": "f", "arguments": "{}"}
            messages[1]["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
            messages[-1]["tool_call_id"] = "1"
        if not restart:
            second = ask(server, messages, **settings)
    if restart:
        with start("cache") as server:
            second = ask(server, messages, **settings)
    with start("empty") as server:
        afresh = ask(server, messages, **settings)

    pairs = zip([*prompt, *choice["token_ids"], None], second[0], strict=False)
    in_common = [ours == theirs for ours, theirs in pairs].index(False)
    assert in_common > len(prompt) + (100 if follower == "tool" else -PAGE)
    assert in_common - second[2] <= MOST_RECOMPUTED
    assert (second[1], afresh[2]) == (afresh[1], 0)


def test_a_turn_saves_at_most_four_snapshots(serve, tmp_path):
    def pages_beyond_the_text(folder, prompt, count):
        with serve("--cache-dir", tmp_path / folder, model=miniature("qwen35")) as server:
            body = {"prompt": prompt, "max_tokens": count, "ignore_eos": True}
            server.request("POST", "/v1/completions", body).raise_for_status()
        return len(list((tmp_path / folder).rglob("*.page"))) - (len(prompt) + count - 1) // PAGE

    snapshot = pages_beyond_the_text("one", [1] * (PAGE + 1), 1)
    assert (
        0
        < 2 * snapshot
        < pages_beyond_the_text("many", [1] * 700, 300)
        <= MOST_SNAPSHOTS * snapshot
    )


def test_answers_that_end_together_all_keep_their_snapshots(serve, tmp_path):
    """Their 24 snapshots, of 4 MiB each, are more than may wait in memory for the disk."""
    model = shutil.copytree(miniature("qwen35"), tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    text = config["text_config"]
    heads, size, hidden = 2, 512, text["hidden_size"]
    text |= {f"linear_num_{kind}_heads": heads for kind in ("key", "value")}
    text |= {f"linear_{kind}_head_dim": size for kind in ("key", "value")}
    shapes = dict.fromkeys(["in_proj_a.weight", "in_proj_b.weight"], (heads, hidden))
    shapes |= {"A_log": (heads,), "dt_bias": (heads,), "norm.weight": (size,)}
    shapes |= {
        "in_proj_qkv.weight": (3 * heads * size, hidden),
        "conv1d.weight": (3 * heads * size, 4),
    }
    shapes |= {
        "in_proj_z.weight": (heads * size, hidden),
        "out_proj.weight": (hidden, heads * size),
    }
    tensors = {
        name: np.resize(values, shapes.get(name.partition("linear_attn.")[2], values.shape))
        for name, values in read_tensors(model).items()
    }
    safetensors.numpy.save_file(tensors, model / "model.safetensors")
    (model / "config.json").write_text(json.dumps(config))

    def complete(server, **body):
        return server.request("POST", "/v1/completions", body).raise_for_status().json()

    flags, prompt = ("--cache-dir", tmp_path / "cache", "--kv-memory", "256M"), list(range(100))
    with serve(*flags, model=model) as server:
        settings = {"n": 12, "seed": 1, "temperature": 5, "ignore_eos": True, "max_tokens": 80}
        choices = complete(server, prompt=prompt, return_token_ids=True, **settings)["choices"]
    with serve(*flags, model=model) as server:
        for choice in choices:
            usage = complete(server, prompt=prompt + choice["token_ids"], max_tokens=1)["usage"]
            assert usage["prompt_tokens_details"]["cached_tokens"] == 160
