"""Drafts in `run`, `serve` and `draft eval`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from draft_fixtures import MODEL, TYPES, train_command
from model_runs import SMOLLM2, miniature, run_json

ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"
DRAFTERS = ["ngram", "model", *TYPES, "both"]


@pytest.fixture(scope="module")
def drafts(tandem, draft_data, tmp_path_factory):
    """For each drafter, the value of --draft."""
    folders = {kind: tmp_path_factory.mktemp(kind) for kind in TYPES}
    for kind, folder in folders.items():
        tandem(*train_command(draft_data, folder, "--type", kind, "--epochs", 10))
    return folders | {"ngram": "ngram", "model": MODEL, "both": f"ngram,{folders['eagle3']}"}


def crowd(server):
    def ask(number):
        body = {"model": "m", "messages": [{"role": "user", "content": f"{number} " * 3}]}
        body |= {"temperature": number % 3 * 0.3, "seed": number, "n": 1 + number % 2}
        body |= {"max_tokens": 80, "logprobs": True, "top_logprobs": 2}
        return server.request("POST", "/v1/chat/completions", body).json()["choices"]

    with ThreadPoolExecutor(8) as threads:
        return [ask(0), ask(1), *threads.map(ask, range(2, 10))]


@pytest.fixture(scope="module")
def plain_answers(serve):
    with serve("--draft", "off") as server:
        answers = crowd(server)
        assert server.metric("vllm:spec_decode_num_drafts_total") == 0
    return answers


@pytest.mark.parametrize("drafter", DRAFTERS)
def test_a_server_answers_as_without_branches(serve, drafts, plain_answers, drafter):
    with serve("--draft", drafts[drafter], "--draft-tokens", 3, "--draft-branches", 5) as server:
        assert crowd(server) == plain_answers
        accepted = server.metric("tandem:spec_decode_accepted_branches_total")
        assert (accepted > 0) == (drafter not in ("ngram", "model"))


@pytest.mark.parametrize("drafter", DRAFTERS)
def test_a_server_answers_as_without_a_draft(serve, drafts, plain_answers, drafter):
    with serve("--draft", drafts[drafter], "--draft-tokens", 4) as server:
        assert crowd(server) == plain_answers
        by_position = "vllm:spec_decode_num_accepted_tokens_per_pos_total"
        assert server.metric(ACCEPTED) == server.metric(by_position) > 0
        assert server.metric(by_position, position=4) == 0
        assert server.metric("vllm:spec_decode_num_draft_tokens_total") >= server.metric(ACCEPTED)


def test_ngram_learns_from_a_tenants_own_replies_only(serve):
    body = {"model": "m", "prompt": "hello", "max_tokens": 60, "ignore_eos": True, "seed": 1}
    with serve("--draft-tokens", 7) as server:
        accepted = [0]
        for tenant in ["a", "b", "a"]:
            drawn = body | {"cache_salt": tenant, "temperature": 5}
            server.request("POST", "/v1/completions", drawn).raise_for_status()
            accepted.append(server.metric(ACCEPTED) - sum(accepted))
    assert accepted[1] == accepted[2] < 10 and accepted[3] > 40


def test_pages_on_disk_keep_a_drafts_state_and_go_to_no_other(serve, drafts, tmp_path):
    body = {"model": "m", "prompt": "7 " * 100, "max_tokens": 20, "temperature": 0}
    answers = []
    for draft in [drafts["dflash"], drafts["dflash"], drafts["eagle3"], "off"]:
        with serve("--draft", draft, "--cache-dir", tmp_path) as server:
            answers.append(server.request("POST", "/v1/completions", body).json())
    cached = [one["usage"]["prompt_tokens_details"]["cached_tokens"] > 0 for one in answers]
    assert cached == [False, True, False, False]
    assert all(one["choices"] == answers[0]["choices"] for one in answers)


@pytest.mark.parametrize("kind", TYPES)
def test_eval_reports_acceptance_by_position(tandem, drafts, draft_data, kind):
    command = ["draft", "eval", MODEL, "--prompts", draft_data.parent / "prompts", "-n", 30]
    command += ["--draft", drafts[kind], "--draft-tokens", 3]
    result = json.loads(tandem(*command, "--json").stdout)
    rates = [position["rate"] for position in result["positions"]]
    assert len(rates) == 3 and rates[0] > rates[2] > 0
    assert result["accepted_tokens"] == sum(one["accepted"] for one in result["positions"])
    steps = result["tokens"] - result["accepted_tokens"]
    assert result["acceptance_length"] == pytest.approx(result["tokens"] / steps)
    assert result["speedup"] == pytest.approx(result["tokens_per_s"] / result["plain_tokens_per_s"])
    assert f"{100 * rates[0]:.1f}%" in tandem(*command).stdout


@pytest.mark.parametrize("kind", TYPES)
def test_a_draft_for_another_model_is_refused(tandem, drafts, tmp_path, kind):
    # The same shapes, with every bf16 weight negated.
    shutil.copytree(MODEL, tmp_path, dirs_exist_ok=True)
    content = bytearray((MODEL / "model.safetensors").read_bytes())
    signs = slice(9 + int.from_bytes(content[:8], "little"), None, 2)
    content[signs] = bytes(byte ^ 0x80 for byte in content[signs])
    (tmp_path / "model.safetensors").write_bytes(content)
    for model, cause in [(miniature("mistral"), "hidden size"), (tmp_path, "embedding")]:
        done = tandem("run", model, "-p", "Hi", "--draft", drafts[kind], check=False)
        assert done.returncode == 1
        assert "is a draft for another model" in done.stderr and cause in done.stderr


def test_a_model_with_another_vocabulary_is_refused(tandem, tmp_path):
    shutil.copytree(MODEL, tmp_path, dirs_exist_ok=True)
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    done = tandem("run", MODEL, "-p", "Hi", "--draft", tmp_path, check=False)
    assert done.returncode == 1 and "same vocabulary" in done.stderr


def test_a_real_model_edits_a_text_with_guesses_by_default(tandem, hub_model):
    code = "def mean(values):\n    total = sum(values)\n    return total / len(values)\n"
    prompt = f"```python\n{code}```\nRename this function to `run`. Reply with the whole code."
    flags = [hub_model(SMOLLM2), prompt, "-n", 40, "--temperature", 0]
    guessed, plain = run_json(tandem, *flags), run_json(tandem, *flags, "--draft", "off")
    assert (guessed["tokens"], guessed["logprobs"]) == (plain["tokens"], plain["logprobs"])
    assert guessed["accepted_tokens"] > 0 == plain["guessed_tokens"]
