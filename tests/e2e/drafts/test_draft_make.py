"""`tandem draft make`."""

import json
import signal
import subprocess

import pytest
from draft_fixtures import MODEL
from model_runs import miniature, run_json
from servers import wait_until

QUICK = ["--minutes", "0.03", "-n", "24", "-t", "1", "--json"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("llama", "dflash"),
        *((name, "eagle3") for name in ["gemma2", "gemma3", "gemma4", "gpt-oss"]),
    ],
)
def test_it_makes_a_draft_that_is_accepted(tandem, tmp_path, name, kind):
    model = miniature(name)
    command = ["draft", "make", model, "-o", tmp_path, "--type", kind, "--disk", "2M", *QUICK]
    # A busy machine gives the draft few steps, so it gets several guesses.
    guesses = ["--draft-tokens", 2, "--draft-branches", 4]
    result = json.loads(tandem(*command, *guesses, "--temperature", 0).stdout)
    assert result["accepted_tokens"] > 0 and not (tmp_path / "training/data").exists()
    plain, drafted = (
        run_json(tandem, model, "Hello", "-n", 30, "--seed", 1, "--draft", draft)["text"]
        for draft in ["off", tmp_path]
    )
    assert plain == drafted


def test_its_prompts_vary_and_its_data_stays_in_bounds(tandem, tmp_path):
    command = [tandem.path, "draft", "make", MODEL, "-o", tmp_path, "--disk", "3M", *QUICK]
    slow = [*command[:-7], "--minutes", "5", *QUICK[2:]]
    with subprocess.Popen(slow, stderr=subprocess.DEVNULL) as process:
        making = tmp_path / "training/making.json"
        wait_until(lambda: making.exists() and "training" in making.read_text())
        process.send_signal(signal.SIGKILL)
    sizes = [file.stat().st_size for file in (tmp_path / "training/data").rglob("hs_*")]
    assert 1 << 20 < sum(sizes) <= 3 << 20
    lines = (tmp_path / "training/prompts.jsonl").read_text().split("\n")[:64]
    texts = [json.loads(line)["messages"][-1]["content"] for line in lines]
    assert len({text[:12] for text in texts}) > 30

    again = tandem(*command[1:])
    assert "answered" not in again.stderr and json.loads(again.stdout)["speedup"] > 0
    assert "only measured" not in again.stderr and "only measured" in tandem(*command[1:]).stderr
    assert "a finished eagle3" in tandem(*command[1:], "--type", "dflash", check=False).stderr


def test_it_goes_on_collecting_after_a_kill(tandem, tmp_path):
    command = [tandem.path, "draft", "make", MODEL, "-o", tmp_path, "--minutes", "0.1", *QUICK[2:]]
    first = tmp_path / "training/data/hidden_states/hs_0.safetensors"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_until(first.exists)
        process.kill()
    prompts = (tmp_path / "training/prompts.jsonl").read_text()
    assert "answered" in tandem(*command[1:]).stderr
    assert (tmp_path / "training/prompts.jsonl").read_text().startswith(prompts)


def test_it_leaves_another_model_alone(tandem, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert "another folder" in tandem("draft", "make", MODEL, "-o", tmp_path, check=False).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["config.json"]
