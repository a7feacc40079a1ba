"""Whole models against the outputs of transformers in tests/data."""

import json
import shutil

import gguf_export
import numpy as np
import pytest
import safetensors.numpy
from model_runs import (
    EXACT,
    GPT2,
    MINIATURES,
    SMOLLM2,
    TOLERANCE,
    expected,
    greedy,
    largest_error,
    miniature,
)


def check_against_transformers(tandem, path, reference):
    assert largest_error(tandem, path, reference) < TOLERANCE
    answer = greedy(tandem, path, reference["prompt"], len(reference["tokens"]), *EXACT)
    assert answer["prompt_tokens"] == len(reference["prompt_tokens"])
    assert answer["tokens"] == reference["tokens"]
    assert answer["logprobs"] == pytest.approx(reference["logprobs"], abs=TOLERANCE)


@pytest.mark.parametrize("name", MINIATURES)
def test_a_miniature_matches_from_safetensors(tandem, name):
    check_against_transformers(tandem, miniature(name), expected(name))


# GGUF has no way to say which of Qwen2's layers slide.
@pytest.mark.parametrize("name", [name for name in MINIATURES if name != "qwen2-window"])
def test_a_miniature_matches_from_gguf(tandem, name, tmp_path):
    path = gguf_export.export(miniature(name), tmp_path / "model.gguf")
    check_against_transformers(tandem, path, expected(name))


@pytest.mark.parametrize("model", [SMOLLM2, GPT2])
def test_a_real_model_matches(tandem, hub_model, model):
    check_against_transformers(tandem, hub_model(model), expected(model))


def flatten(tensor, value):
    def damage(tensors, _config):
        tensors[tensor] = np.full_like(tensors[tensor], value)

    return damage


def drop_scaling(_tensors, config):
    config["rope_parameters"] = {
        "rope_type": "default",
        "rope_theta": config["rope_parameters"]["rope_theta"],
    }


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("qwen2", flatten("model.layers.1.self_attn.k_proj.bias", 0)),
        ("llama", flatten("model.layers.0.mlp.up_proj.bias", 0)),
        ("gpt2", flatten("transformer.h.1.ln_2.bias", 0)),
        ("qwen3", flatten("model.layers.1.self_attn.q_norm.weight", 1)),
        ("llama", flatten("model.layers.1.input_layernorm.weight", 1)),
        ("llama", drop_scaling),
        ("mistral", drop_scaling),
        ("qwen2", drop_scaling),
        ("qwen3", lambda _tensors, config: config["rope_parameters"].update(rope_theta=1e4)),
        ("mistral", lambda _tensors, config: config.update(sliding_window=101)),
    ],
)
def test_the_comparison_notices_a_dropped_part(tandem, name, damage, tmp_path):
    tensors = gguf_export.read_tensors(miniature(name))
    config = json.loads((miniature(name) / "config.json").read_text())
    shutil.copy(miniature(name) / "tokenizer.json", tmp_path)

    def error():
        safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps(config))
        return largest_error(tandem, tmp_path, expected(name))

    assert error() < TOLERANCE
    damage(tensors, config)
    assert error() > 10 * TOLERANCE
