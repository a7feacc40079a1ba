"""A recurrent model cannot be wound back, so a chat's next turn depends on where snapshots lie."""

import pytest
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
