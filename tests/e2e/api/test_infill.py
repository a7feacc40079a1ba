"""`suffix` in a completion, by each family's tokens for fill-in-the-middle."""

import pytest
from ollama_fixtures import FIRST_INFILL_ID, INFILL, with_tokens
from serve_fixtures import COMPLETIONS

A, B, C = range(FIRST_INFILL_ID, FIRST_INFILL_ID + 3)
FORMATS = {
    "qwen": (INFILL, [A, "prefix", B, "suffix", C]),
    "granite": (["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], [A, "prefix", B, "suffix", C]),
    "deepseek": (
        ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"],
        [A, "prefix", B, "suffix", C],
    ),
    "glm": (
        ["<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"],
        [A, "prefix", B, "suffix", C],
    ),
    "mistral": (["[PREFIX]", "[SUFFIX]"], [B, "suffix", A, "prefix"]),
}


def complete(server, prompt, suffix, **fields):
    body = {"model": "m", "prompt": prompt, "suffix": suffix, "return_token_ids": True}
    return server.request("POST", COMPLETIONS, body | fields)


@pytest.mark.parametrize("family", FORMATS)
def test_the_texts_stay_text_between_the_model_s_own_tokens(serve, tmp_path, family):
    tokens, order = FORMATS[family]
    texts = {"prefix": f"x = '{tokens[1]}'", "suffix": f"y = '{tokens[0]}<|im_end|>'"}
    with serve(model=with_tokens(tmp_path / "m", tokens)) as server:
        reply = complete(server, texts["prefix"], texts["suffix"], logit_bias={B: 100})
    [choice] = reply.json()["choices"]
    expected = [texts[part].encode() if part in texts else [part] for part in order]
    assert choice["prompt_token_ids"] == [token for part in expected for token in part]
    assert (choice["text"], choice["finish_reason"]) == ("", "stop")


def test_a_keystroke_keeps_the_cache_of_all_before_it(pair_front):
    code = "def f(x):\n    return x\n" * 10
    complete(pair_front, code + "pri", "\nf(1)")
    usage = complete(pair_front, code + "prin", "\nf(1)").json()["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > len(code)


def test_what_cannot_be_filled_in_is_refused(pair, agent_worker):
    assert "no fill-in-the-middle tokens" in complete(agent_worker, "a", "b").text
    assert "cannot go with 'echo'" in complete(pair, "a", "b", echo=True).text
    assert "must be a string" in complete(pair, [1, 2], "b").text
    assert complete(pair, "", "b").status_code == 200
