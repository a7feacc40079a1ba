"""The peer of `make test-gpu` does a Llama's work, as far as a CPU can show."""

import importlib.util
import json
import subprocess
import sys

import torch
import transformers
from fixtures import ROOT

SCRIPT = ROOT / "tests/gpu/torch_benchmark.py"


def test_it_prints_its_times():
    sizes = ["1", "64", "96", "4", "2", "50", "9", "2", "1"]
    done = subprocess.run([sys.executable, SCRIPT, "cpu", *sizes], capture_output=True, check=True)
    result = json.loads(done.stdout)
    assert min(result[key] for key in ("prefill", "decode", "streams", "copy_bandwidth")) > 0
    assert result["decode_bytes"] == 2 * (64 * (50 + 128 + 64 + 3 * 96) + 2 * 2 * 10 * 16)


def test_its_model_has_the_logits_of_transformers():
    spec = importlib.util.spec_from_file_location("torch_benchmark", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    ours = module.Llama(1, 64, 96, 4, 2, 50, 10, 1)

    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 50, "rms_norm_eps": 1e-5}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
    theirs = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **counts))
    attention, mlp = theirs.model.layers[0].self_attn, theirs.model.layers[0].mlp
    qkv, out, gate_up, down = ours.layers[0]
    layers = [attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj]
    layers += [mlp.gate_proj, mlp.up_proj, mlp.down_proj, theirs.lm_head, theirs.model.embed_tokens]
    weights = [*qkv.split([64, 32, 32]), out, *gate_up.chunk(2), down, ours.output, ours.embedding]
    for layer, weight in zip(layers, weights, strict=True):
        layer.weight.data = weight.float()

    tokens = torch.arange(10)[None]
    with torch.inference_mode():
        expected = theirs(tokens).logits[0]
        assert (ours.forward(tokens[:, :9], 0)[0] - expected[8]).abs().max() < 0.06
        assert (ours.forward(tokens[:, 9:], 9)[0] - expected[9]).abs().max() < 0.06
