"""Logits and greedy tokens against transformers. It also renews the outputs in tests/data."""

import json

import miniatures
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from fixtures import ROOT
from model_runs import (
    EXACT,
    GPT2,
    MINIATURES,
    SMOLLM2,
    TOLERANCE,
    expected_file,
    f32_logits,
    greedy,
    miniature,
    run_json,
)

# Each side of a page's end and a span's end, and the start and the end of the prompt.
POSITIONS = [0, 1, 31, 32, 255, 256, 511, 512, -1]
GREEDY_TOKENS = 32
LICENCE = " ".join((ROOT / "LICENSE").read_text().split())


def load(folder):
    """In f64, because PyTorch's own f32 logits for GPT-2 stray from these by more than 1e-3."""
    config = miniatures.read_config(folder)
    # Only the plain attention caps its scores.
    plain = {"attn_implementation": "eager"} if config.model_type == "gemma2" else {}
    return miniatures.class_for(config).from_pretrained(
        folder, config=config, dtype=torch.float64, experts_implementation="eager", **plain
    )


@torch.no_grad()
def continue_greedily(model, prompt, count):
    step = model(torch.tensor([prompt]))
    logits, tokens, logprobs = step.logits[0].numpy(), [], []
    for _ in range(count):
        scores = step.logits[0, -1].log_softmax(-1)
        tokens.append(int(scores.argmax()))
        logprobs.append(float(scores.max()))
        step = model(torch.tensor([tokens[-1:]]), cache=step.cache)
    return logits, tokens, logprobs


def renew(path, outputs):
    """Leaves the file alone if only this machine's last digits differ."""
    if path.exists():
        old = json.loads(path.read_text())
        floats = ("logits", "logprobs")
        if all(
            old.get(key) == value for key, value in outputs.items() if key not in floats
        ) and all(
            np.allclose(old[key], outputs[key], rtol=0, atol=TOLERANCE / 4) for key in floats
        ):
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}"
        for key, value in outputs.items()
    ]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def compare(tandem, name, folder, prompt):
    ids = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(prompt).ids
    assert len(ids) > 2 * 256 + 1, "the prompt has to be longer than two spans"
    logits, tokens, logprobs = continue_greedily(load(folder), ids, GREEDY_TOKENS)
    assert logits.std(axis=1).min() > 1, "flat logits would hide mistakes"

    positions = [position % len(ids) for position in POSITIONS]
    columns = list(range(0, logits.shape[1], max(1, logits.shape[1] // 200)))
    renew(
        expected_file(name),
        {
            "prompt": prompt,
            "prompt_tokens": ids,
            "positions": positions,
            "columns": columns,
            "logits": logits[np.ix_(positions, columns)].astype(float).round(5).tolist(),
            "tokens": tokens,
            "logprobs": np.round(logprobs, 5).tolist(),
        },
    )

    error = np.abs(f32_logits(tandem, folder, ids) - logits).max()
    print(f"{name}: largest logit error {error:.1e} over {len(ids)} positions")
    assert error < TOLERANCE
    answer = greedy(tandem, folder, prompt, GREEDY_TOKENS, *EXACT)
    assert answer["tokens"] == tokens
    assert answer["logprobs"] == pytest.approx(logprobs, abs=TOLERANCE)


@pytest.mark.parametrize("name", MINIATURES)
def test_a_miniature_matches_transformers_at_every_position(tandem, name):
    miniatures.save(miniature(name))
    compare(tandem, name, miniature(name), LICENCE[:600])


@pytest.mark.parametrize("name", ["phi3", "phi4-mini"])
def test_longrope_past_its_original_context_matches_transformers(tandem, name):
    prompt = LICENCE[:1500]
    ids = tokenizers.Tokenizer.from_file(str(miniature(name) / "tokenizer.json")).encode(prompt).ids
    _, tokens, logprobs = continue_greedily(load(miniature(name)), ids, GREEDY_TOKENS)
    outputs = {"prompt": prompt, "logits": [], "tokens": tokens}
    renew(miniature(name) / "long.json", outputs | {"logprobs": np.round(logprobs, 5).tolist()})
    answer = greedy(tandem, miniature(name), prompt, GREEDY_TOKENS, *EXACT, "--max-model-len", 2048)
    assert answer["tokens"] == tokens
    assert answer["logprobs"] == pytest.approx(logprobs, abs=TOLERANCE)


@pytest.mark.parametrize("model", [SMOLLM2, GPT2])
def test_a_real_model_matches_transformers_at_every_position(tandem, hub_model, model):
    compare(tandem, model, hub_model(model), LICENCE[:3000])


def test_smollm3_matches_transformers_on_its_real_weights(tandem, hub_model):
    """In f32 and on a short prompt, since it has three billion weights."""
    folder = hub_model("HuggingFaceTB/SmolLM3-3B")
    ids = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(LICENCE[:300]).ids
    ours = f32_logits(tandem, folder, ids)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        error = np.abs(ours - model(torch.tensor([ids])).logits[0].numpy()).max()
    print(f"SmolLM3: largest logit error {error:.1e} over {len(ids)} positions")
    assert error < TOLERANCE


def test_a_chat_answer_is_the_one_that_transformers_generates(tandem, hub_model):
    folder = hub_model(SMOLLM2)
    question = "Name three rivers in Europe."
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    output = load(folder).generate(
        **inputs, max_new_tokens=60, do_sample=False, repetition_penalty=1.3
    )
    tokens = output[0, inputs["input_ids"].shape[1] :].tolist()

    flags = ["--temperature", 0, "--repetition-penalty", 1.3, "-n", 60]
    answer = run_json(tandem, folder, question, *flags, *EXACT)
    assert answer["tokens"] == tokens
    assert answer["text"] == tokenizer.decode(tokens, skip_special_tokens=True)
