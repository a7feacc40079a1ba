"""LoRA adapters against PEFT and llama.cpp."""

import gguf_export
import httpx
import numpy as np
import peft
import pytest
import torch
from completions import prompt_of
from lora_files import factors_for, save_gguf
from model_runs import MINIATURES, SMOLLM2, TOLERANCE, converted, f32_logits, miniature
from servers import wait_until
from test_llama_server import llama_server
from test_models import load
from transformers.pytorch_utils import Conv1D

TOKENS = prompt_of(100)
# Latent attention folds this matrix into its queries and outputs, and a router chooses experts.
UNADAPTED = ("kv_b_proj", "lm_head", "gate", "router", "router.proj", "router.layer")
IN_GGUF = [
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "gemma2",
    "gemma3",
    "phi3",
    "granite",
    "smollm3",
    "olmo2",
    "olmo3",
    "ministral3",
]


def train(folder, target, **settings):
    """Saves an adapter of random values for every matrix, and returns PEFT's logits with it."""
    torch.manual_seed(0)
    model = load(folder)
    names = [
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and not name.endswith(tuple(f".{end}" for end in UNADAPTED))
        and name != "lm_head"
        and not (model.config.model_type == "nemotron_h" and "out_proj" in name)  # PEFT refuses it.
        and not any(word in name for word in ("vis", "audio", "projector"))
    ]
    config = peft.LoraConfig(**({"r": 8, "lora_alpha": 4, "target_modules": names} | settings))
    adapted = peft.get_peft_model(model, config)
    with torch.no_grad():
        plain = adapted(torch.tensor([TOKENS])).logits[0].numpy()
        for name, values in adapted.named_parameters():
            if "lora_B" in name:
                values.normal_(0, 0.1)
        logits = adapted(torch.tensor([TOKENS])).logits[0].numpy()
    adapted.float().save_pretrained(target)
    assert np.abs(logits - plain).max() > 0.1
    return logits


def error_of(tandem, model, adapter, logits):
    error = np.abs(f32_logits(tandem, model, TOKENS, adapter) - logits).max()
    print(f"{model.name}: largest logit error {error:.1e}")
    return error


@pytest.mark.parametrize("name", MINIATURES)
def test_a_miniature_matches_peft(tandem, tmp_path, name):
    logits = train(miniature(name), tmp_path)
    assert error_of(tandem, miniature(name), tmp_path, logits) < TOLERANCE
    if name in IN_GGUF:
        file = (
            converted(name)
            if converted(name).exists()
            else gguf_export.export(miniature(name), tmp_path / "model.gguf")
        )
        assert error_of(tandem, file, tmp_path, logits) < TOLERANCE


def test_a_real_model_matches_peft_with_ranks_and_scales_of_their_own(tandem, hub_model, tmp_path):
    patterns = {
        "rank_pattern": {"v_proj": 24},
        "alpha_pattern": {r"layers\.1\d\.mlp\..*": 1, "q_proj": 9},
    }
    logits = train(hub_model(SMOLLM2), tmp_path, use_rslora=True, lora_alpha=2, **patterns)
    assert error_of(tandem, hub_model(SMOLLM2), tmp_path, logits) < TOLERANCE


def test_llama_cpp_reads_a_gguf_adapter_alike(tandem, tmp_path):
    model = gguf_export.export(miniature("llama"), tmp_path / "model.gguf")
    adapter = save_gguf(tmp_path / "adapter.gguf", factors_for(miniature("llama"), 1), 32)
    ours = torch.tensor(f32_logits(tandem, model, TOKENS, adapter)[-1]).log_softmax(-1)
    http = httpx.Client(trust_env=False, headers={"Authorization": "Bearer k"}, timeout=300)

    def best_tokens():
        try:
            body = {"prompt": TOKENS, "n_predict": 1, "n_probs": 10, "grammar": 'root ::= "a"'}
            reply = http.post(f"{server.url}/completion", json=body)
        except httpx.ConnectError:
            return None
        return reply.is_success and reply.json()["completion_probabilities"][0]["top_logprobs"]

    with llama_server(
        model, "--lora", adapter, "-ctk", "f32", "-ctv", "f32", "-fa", "off"
    ) as server:
        theirs = wait_until(best_tokens)
    assert [one["logprob"] for one in theirs] == pytest.approx(
        [float(ours[one["id"]]) for one in theirs], abs=TOLERANCE
    )
