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
    SPARSE,
    TOLERANCE,
    converted,
    converted_miniatures,
    expected,
    greedy,
    largest_error,
    miniature,
    miniatures_in_gguf,
)


def check_against_transformers(tandem, path, reference):
    assert largest_error(tandem, path, reference) < TOLERANCE
    answer = greedy(tandem, path, reference["prompt"], len(reference["tokens"]), *EXACT)
    assert answer["prompt_tokens"] == len(reference["prompt_tokens"])
    assert answer["tokens"] == reference["tokens"]
    assert answer["logprobs"] == pytest.approx(reference["logprobs"], abs=TOLERANCE)
    return answer


@pytest.mark.parametrize("name", MINIATURES)
def test_a_miniature_matches_from_safetensors(tandem, name):
    answer = check_against_transformers(tandem, miniature(name), expected(name))
    assert (answer["skipped_keys"] > 0) == (name in SPARSE)


@pytest.mark.parametrize("name", miniatures_in_gguf())
def test_a_miniature_matches_from_gguf(tandem, name, tmp_path):
    path = gguf_export.export(miniature(name), tmp_path / "model.gguf")
    check_against_transformers(tandem, path, expected(name))


@pytest.mark.parametrize("name", converted_miniatures())
def test_a_miniature_matches_from_the_gguf_of_llama_cpps_converter(tandem, name):
    check_against_transformers(tandem, converted(name), expected(name.partition("+")[0]))


@pytest.mark.parametrize("in_gguf", [False, True])
@pytest.mark.parametrize("name", ["phi3", "phi4-mini"])
def test_longrope_takes_its_long_factors_only_for_a_context_that_is_asked_for(
    tandem, name, in_gguf
):
    model = converted(name) if in_gguf else miniature(name)
    reference = json.loads((miniature(name) / "long.json").read_text())
    count = len(reference["tokens"])
    answer = greedy(tandem, model, reference["prompt"], count, *EXACT, "--max-model-len", 2048)
    assert answer["tokens"] == reference["tokens"]
    assert answer["logprobs"] == pytest.approx(reference["logprobs"], abs=TOLERANCE)
    refusal = tandem("run", model, "--raw", "-p", reference["prompt"], check=False)
    assert "1024" in refusal.stderr
    assert "raise --max-model-len" in refusal.stderr


@pytest.mark.parametrize("model", [SMOLLM2, GPT2])
def test_a_real_model_matches(tandem, hub_model, model):
    check_against_transformers(tandem, hub_model(model), expected(model))


def stack_experts(tensors, _config):
    """As transformers holds them in memory, and as some files have them."""
    for layer in {name.partition("experts.")[0] for name in tensors if ".experts." in name}:
        gate, up, down = (
            np.stack([tensors.pop(f"{layer}experts.{i}.{role}_proj.weight") for i in range(6)])
            for role in ("gate", "up", "down")
        )
        tensors[f"{layer}experts.gate_up_proj"] = np.concatenate([gate, up], axis=1)
        tensors[f"{layer}experts.down_proj"] = down
    tensors["mtp.fc.weight"] = np.zeros(3, np.float32)


def pack_experts(tensors, config):
    """As gpt-oss is published: two 4-bit floats to a byte, and an exponent for each 32."""
    config["quantization_config"] = {"quant_method": "mxfp4"}
    for name in [name for name, values in tensors.items() if values.ndim == 3]:
        power = -2 if "gate_up" in name else -7
        values = tensors.pop(name).swapaxes(1, 2) / 2.0**power
        codes = np.searchsorted([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.abs(values)) + 8 * (values < 0)
        pairs = np.ascontiguousarray(codes[..., ::2] + 16 * codes[..., 1::2], np.uint8)
        tensors[f"{name}_blocks"] = blocks = pairs.reshape(*values.shape[:2], -1, 16)
        tensors[f"{name}_scales"] = np.full(blocks.shape[:3], 127 + power, np.uint8)


@pytest.mark.parametrize(
    ("name", "rewrite"), [("qwen35-moe", stack_experts), ("gpt-oss", pack_experts)]
)
def test_experts_match_in_the_other_layouts_of_safetensors(tandem, name, rewrite, tmp_path):
    tensors = gguf_export.read_tensors(miniature(name))
    config = json.loads((miniature(name) / "config.json").read_text())
    before = set(tensors)
    rewrite(tensors, config)
    assert before - set(tensors)
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert largest_error(tandem, tmp_path, expected(name)) < TOLERANCE


@pytest.mark.parametrize("name", ["qwen35", "qwen35-moe"])
def test_an_mlx_copy_of_qwen35_matches(tandem, name, tmp_path):
    """MLX turns the convolutions, adds the 1 to the norms and stacks each matrix of the experts."""
    tensors = {}
    for key, values in gguf_export.read_tensors(miniature(name)).items():
        own = "language_model." + key.replace("language_model.", "")
        layer, _, expert = own.partition("experts.")
        if "visual" in key:
            continue
        if key.endswith("conv1d.weight"):
            tensors[own] = np.ascontiguousarray(values.swapaxes(1, 2))
        elif key.endswith("norm.weight") and "linear_attn" not in key:
            tensors[own] = values + 1
        elif expert:
            index, matrix = expert.split(".", 1)
            stack = np.zeros((6, *values.shape), np.float32)
            tensors.setdefault(f"{layer}switch_mlp.{matrix}", stack)[int(index)] = values
        else:
            tensors[own] = values
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors", {"format": "mlx"})
    shutil.copy(miniature(name) / "config.json", tmp_path)
    assert largest_error(tandem, tmp_path, expected(name)) < TOLERANCE


def flat_rope(config):
    config["rope_parameters"] = config.pop("rope_scaling") | {
        "rope_theta": config.pop("rope_theta")
    }


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("olmo3", flat_rope),
        ("devstral", lambda config: config.pop("tie_word_embeddings")),
        ("nemotron3", lambda config: config.update(time_step_limit=[0.0, float("inf")])),
    ],
)
def test_other_spellings_of_the_settings_give_the_same_model(tandem, name, change, tmp_path):
    model = shutil.copytree(miniature(name), tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    change(config)
    (model / "config.json").write_text(json.dumps(config))
    assert largest_error(tandem, model, expected(name)) < TOLERANCE
    ours, usual = (
        json.loads(tandem("show", one, "--json").stdout) for one in (model, miniature(name))
    )
    assert ours["parameters"] == usual["parameters"]


def test_a_model_whose_layers_never_look_back_is_refused(tandem, tmp_path):
    config = json.loads((miniature("nemotron-h") / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"hybrid_override_pattern": "----"}))
    assert "no layer of this model looks" in tandem("run", tmp_path, "-p", "a", check=False).stderr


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
        ("qwen3-moe", lambda _tensors, config: config.update(norm_topk_prob=False)),
        ("qwen35-moe", flatten("model.layers.0.linear_attn.dt_bias", 0)),
        ("qwen35-moe", flatten("model.layers.2.mlp.shared_expert_gate.weight", 0)),
        ("gemma3", lambda _tensors, config: config["text_config"].update(sliding_window=71)),
        ("gemma3", lambda _tensors, config: config["text_config"].update(query_pre_attn_scalar=17)),
        ("gemma4-moe", flatten("model.layers.0.router.per_expert_scale", 1)),
        ("gpt-oss", flatten("model.layers.1.self_attn.sinks", -30)),
        ("gpt-oss", lambda _tensors, config: config.update(swiglu_limit=70)),
        ("gemma2", lambda _tensors, config: config.update(attn_logit_softcapping=None)),
        ("ministral3", lambda _, config: config["rope_parameters"].update(llama_4_scaling_beta=0)),
        ("smollm3", lambda _tensors, config: config.update(no_rope_layers=[1] * 5)),
        ("olmo3", lambda _tensors, config: config.update(rope_scaling=None)),
        ("glm4-moe", flatten("model.layers.1.mlp.gate.e_score_correction_bias", 0)),
        ("laguna", flatten("model.layers.2.self_attn.g_proj.weight", 0)),
        ("granite4", flatten("model.layers.0.mamba.dt_bias", 0)),
        ("granite4", lambda _tensors, config: config.update(position_embedding_type="rope")),
        ("nemotron3", flatten("backbone.layers.2.mixer.A_log", 0)),
        ("nemotron3", lambda _tensors, config: config.update(time_step_limit=[1, float("inf")])),
        ("lfm2-moe", flatten("model.layers.1.feed_forward.expert_bias", 0)),
        ("deepseek-v3", lambda _tensors, config: config.update(topk_group=4)),
        ("kimi-k2", lambda _, config: config["rope_scaling"].update(mscale=0, mscale_all_dim=0)),
        ("deepseek-v32", lambda _tensors, config: config.update(index_topk=41)),
        ("glm5", flatten("model.layers.2.self_attn.indexer.k_norm.bias", 0)),
        ("minimax-m3", flatten("language_model.model.layers.1.self_attn.index_k_norm.weight", 0)),
        ("qwen4", lambda _tensors, config: config.update(indexer_budget=52)),
        ("qwen4", flatten("model.layers.1.ple.conv1d.weight", 0)),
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


def test_a_suppressed_token_is_never_drawn(tandem, tmp_path):
    model = shutil.copytree(miniature("llama"), tmp_path / "model")
    usual = greedy(tandem, model, "hello", 8)["tokens"]
    (model / "generation_config.json").write_text(json.dumps({"suppress_tokens": usual}))
    assert not set(greedy(tandem, model, "hello", 8)["tokens"]) & set(usual)
