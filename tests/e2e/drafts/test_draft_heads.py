"""The heads that models ship with, and Gemma's assistants."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import head_files
import numpy as np
import pytest
from completions import prompt_of
from hub_fixtures import contents
from mock_hub import REPO
from model_runs import TOLERANCE, converted, draft_logits, miniature, run_json

LAYERED = [
    "qwen35",
    "qwen35-moe",
    "glm4-moe",
    "glm4-moe-lite",
    "deepseek-v3",
    "deepseek-v32",
    "glm5",
]
ASSISTED = ["gemma4", "gemma4-unified"]
ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"
TOKENS = prompt_of(100)


def crowd(server):
    """Biases leave a few tokens, so that even a random head is often right."""

    def ask(number):
        body = {"model": "m", "prompt": TOKENS[: 1 + 11 * number], "max_tokens": 50, "seed": number}
        body |= {"temperature": number % 3 * 0.5, "logprobs": 2}
        body |= {"logit_bias": {"3": 30, "6": 30, "9": 30}}
        return server.request("POST", "/v1/completions", body).json()["choices"]

    with ThreadPoolExecutor(6) as threads:
        return [ask(0), ask(1), *threads.map(ask, range(2, 9))]


@pytest.mark.parametrize("name", [*LAYERED, "qwen3-next", *ASSISTED])
def test_a_head_changes_no_answer(serve, tmp_path, name):
    if name in ASSISTED:
        model, draft = miniature(name), head_files.assistant(name, tmp_path / "assistant")
    else:
        model, draft = head_files.with_head(name, tmp_path / "model"), "mtp"
    with (
        serve("--draft", "off", model=model) as plain,
        serve("--draft", draft, "--draft-tokens", 3, "--draft-branches", 3, model=model) as drafted,
    ):
        assert crowd(drafted) == crowd(plain)
        assert drafted.metric(ACCEPTED) > 20 and plain.metric(ACCEPTED) == 0
        # The others have windows, recurrent layers or latent attention, and so no branches.
        branches = drafted.metric("tandem:spec_decode_accepted_branches_total")
        assert (branches > 0) == (name == "glm4-moe")


@pytest.mark.parametrize("name", LAYERED)
def test_a_head_in_gguf_is_the_same_head(tandem, tmp_path, name):
    wanted = draft_logits(tandem, head_files.with_head(name, tmp_path / "m"), "mtp", TOKENS, 70)
    whole = head_files.gguf_with_head(name, tmp_path / "whole.gguf")
    alone = head_files.gguf_with_head(name, tmp_path / "alone.gguf", alone=True)
    for model, draft in [(whole, "mtp"), (converted(head_files.IN_GGUF.get(name, name)), alone)]:
        assert np.abs(draft_logits(tandem, model, draft, TOKENS, 70) - wanted).max() < TOLERANCE


def test_an_assistant_in_gguf_is_the_same_assistant(tandem, tmp_path):
    folder = head_files.assistant("gemma4", tmp_path / "assistant")
    file = head_files.gguf_assistant("gemma4", tmp_path / "mtp-gemma.gguf")
    ours, theirs = (
        draft_logits(tandem, miniature("gemma4"), one, TOKENS, 90) for one in (folder, file)
    )
    assert np.abs(ours - theirs).max() < TOLERANCE


def test_a_head_is_used_unless_the_flags_or_the_memory_say_otherwise(tandem, tmp_path):
    model = head_files.with_head("qwen35", tmp_path / "model")

    def log(*flags):
        return tandem("run", model, "-p", "a", "-n", 2, *flags).stderr

    assert "a prediction head" in log()
    assert "prediction head" not in log("--draft", "ngram")
    assert "head is not used" in log("--kv-memory", "1M", "--max-model-len", 64)


def test_prefill_and_decode_workers_have_a_head_only_if_they_ask(serve, tmp_path):
    model = head_files.with_head("qwen35", tmp_path / "model")
    for flags, has_head in [([], False), (["--draft", "ngram,mtp"], True)]:
        with serve("--role", "decode", *flags, model=model) as server:
            assert ("a prediction head" in server.log()) == has_head


def test_a_damaged_head_is_left_out_unless_it_is_asked_for(tandem, tmp_path):
    model = shutil.copy(converted("glm4-moe"), tmp_path / "m.gguf")
    wanted = run_json(tandem, model, "a", "-n", 4, "--temperature", 0)["text"]
    head = head_files.gguf_with_head("glm4-moe", tmp_path / "mtp-m.gguf", alone=True)
    assert "a prediction head" in tandem("run", model, "-p", "a", "-n", 2).stderr
    head.write_bytes(head.read_bytes().replace(b"nextn.enorm", b"nextn.xnorm"))
    assert run_json(tandem, model, "a", "-n", 4, "--temperature", 0)["text"] == wanted
    assert "nextn.enorm" in tandem("run", model, "-p", "a", "--draft", "mtp", check=False).stderr


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("llama", "is no head for"),
        ("qwen35", "head of another model"),
        ("gemma4", "is no head for"),
    ],
)
def test_the_head_of_another_model_is_refused(tandem, tmp_path, model, cause):
    head = head_files.gguf_with_head("glm4-moe", tmp_path / "head.gguf", alone=True)
    assert cause in tandem("run", miniature(model), "-p", "a", "--draft", head, check=False).stderr


def test_a_hub_name_brings_the_head(user, hub, tmp_path):
    head = head_files.gguf_with_head("glm4-moe", tmp_path / "head.gguf", alone=True)
    model = converted("glm4-moe").read_bytes()
    hub.publish({"m-Q4_K_M.gguf": model, "MTP/mtp-m-Q8_0.gguf": head.read_bytes()})
    assert "a prediction head" in user.run("run", REPO, "-p", "a", "-n", 2).stderr
    [cached] = user.repo_folder.glob("snapshots/*/MTP/*")
    cached.resolve().unlink()
    cached.unlink()
    user.run("pull", REPO)
    assert "a prediction head" in user.run("run", REPO, "-p", "a", "-n", 2).stderr
    user.run("rm", REPO)
    assert not user.repo_folder.exists()

    hub.publish(contents(head_files.assistant("gemma4", tmp_path / "assistant")))
    done = user.run("run", miniature("gemma4"), "-p", "a", "-n", 2, "--draft", REPO)
    assert "an assistant" in done.stderr
