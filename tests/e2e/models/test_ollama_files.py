"""GGUF files with the keys and names of Ollama's own converter give the same logits."""

import re

import gguf
import gguf_export
import numpy as np
import pytest
from encoder_cases import expected_outputs, outputs
from model_runs import TOLERANCE, converted, expected, largest_error, miniature

TOWER = {"v.blk.0.attn_q.weight": np.ones((4, 4), np.float32), "mm.0.bias": np.ones(4, np.float32)}


def rewrite(source, target, change, architecture=None, without=None):
    """`change` edits the model's keys, without their prefix, and its tensors, which are F32."""
    reader = gguf.GGUFReader(source)
    old = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(target, architecture or old)
    keys = {}
    for name, field in reader.fields.items():
        if name.startswith(f"{old}."):
            keys[name.removeprefix(f"{old}.")] = field.contents()
        elif name.startswith("tokenizer.") and name != without:
            writer.add_key_value(name, field.contents(), *field.types)
    tensors = {one.name: gguf.dequantize(one.data, one.tensor_type) for one in reader.tensors}
    change(keys, tensors)
    for name, value in keys.items():
        writer.add_key_value(f"{writer.arch}.{name}", value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(values, np.float32))
    gguf_export.finish(writer)
    return target


def rename(items, pattern, replacement):
    names = [name for name in items if re.search(pattern, name)]
    assert names
    items |= {re.sub(pattern, replacement, name): items.pop(name) for name in names}


def gpt_oss(keys, tensors):
    del keys["expert_feed_forward_length"], keys["rope.scaling.type"]
    rename(tensors, "attn_output", "attn_out")
    rename(tensors, "sinks.weight", "sinks")
    rename(tensors, "post_attention_norm", "ffn_norm")


def gemma3(keys, tensors):
    for key in ("rope.freq_base", "rope.scaling.type", "rope.scaling.factor"):
        del keys[key]
    rename(keys, "rope.freq_base_swa", "rope.local.freq_base")
    keys |= {"context_length": 131072, "mm.tokens_per_image": 256, "vision.block_count": 1}
    tensors |= TOWER


def gemma4(keys, tensors):
    rename(tensors, "ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale")
    keys["audio.block_count"] = 1
    tensors |= TOWER | {"a.conv1d.0.weight": np.ones(4, np.float32)}


def qwen35(keys, tensors):
    rename(tensors, "ssm_dt.bias", "ssm_dt")
    heads = keys["attention.head_count_kv"]
    layers = range(keys["block_count"])
    keys["attention.head_count_kv"] = [0 if f"blk.{i}.ssm_a" in tensors else heads for i in layers]
    keys |= {"ssm.v_head_reordered": True, "rope.mrope_interleaved": True, "image_token_id": 5}
    tensors |= TOWER | {"mtp.fc.weight": np.ones(4, np.float32)}


def qwen3_next(keys, tensors):
    """It keeps the fused matrix as transformers has it."""
    rename(tensors, "ssm_dt.bias", "ssm_dt")
    keys["norm_top_k_prob"] = True
    for name, values in gguf_export.read_tensors(miniature("qwen3-next")).items():
        if layer := re.fullmatch(r"model.layers.(\d+).linear_attn.in_proj_qkvz.weight", name):
            del tensors[f"blk.{layer[1]}.attn_qkv.weight"]
            del tensors[f"blk.{layer[1]}.attn_gate.weight"]
            tensors[f"blk.{layer[1]}.ssm_in.weight"] = values


def glm_lite(keys, _tensors):
    for key in ("attention.key_length", "attention.value_length"):
        keys[key], keys[f"{key}_mla"] = keys[f"{key}_mla"], keys[key]
    keys["attention.head_count_kv"] = keys["attention.head_count"]


def olmo3(keys, _tensors):
    rename(keys, "yarn_attn_factor", "attn_factor")


def mistral3(keys, tensors):
    rename(keys, "yarn_beta", "beta")
    rename(keys, "yarn_log_multiplier", "mscale_all_dim")
    rename(keys, "attention.temperature_scale", "rope.scaling_beta")
    keys |= {"rope.scaling.mscale": 1.0, "spatial_merge_size": 2, "image_token_index": 10}
    tensors |= TOWER


def lfm2(keys, tensors):
    keys["feed_forward_length"] = 66
    rename(tensors, "token_embd_norm", "output_norm")


def laguna(keys, tensors):
    rename(tensors, "attn_gate", "attn_g")
    rename(keys, r"rope\.(.*)_swa", r"rope.swa.\1")
    rename(keys, "scaling.yarn_", "scaling.")
    keys |= {"attention.sink_enabled": False, "attention.gating_type": 1, "dense_layers": [0]}
    keys |= {"rope.swa.scaling.type": "linear", "rope.swa.scaling.factor": 1.0}


def nemotron(keys, tensors):
    del keys["moe_latent_size"]
    rename(tensors, "latent_down", "latent_in")
    rename(tensors, "latent_up", "latent_out")


def as_gguf(name, folder):
    if converted(name).exists():
        return converted(name)
    return gguf_export.export(miniature(name), folder / "plain.gguf")


@pytest.mark.parametrize(
    ("name", "change", "architecture"),
    [
        ("gpt-oss", gpt_oss, "gptoss"),
        ("gemma3", gemma3, None),
        ("gemma4-moe", gemma4, None),
        ("qwen35", qwen35, None),
        ("qwen3-next", qwen3_next, None),
        ("glm4-moe-lite", glm_lite, "glm4moelite"),
        ("olmo3", olmo3, "olmo3"),
        ("devstral", mistral3, None),
        ("lfm2", lfm2, None),
        ("laguna", laguna, None),
        ("nemotron3-latent", nemotron, None),
    ],
)
def test_a_model_matches_transformers(tandem, tmp_path, name, change, architecture):
    model = rewrite(as_gguf(name, tmp_path), tmp_path / "ollama.gguf", change, architecture)
    assert largest_error(tandem, model, expected(name)) < TOLERANCE


def test_gemma3_chats_though_its_file_has_no_template(serve, tmp_path):
    source = as_gguf("gemma3", tmp_path)
    model = rewrite(source, tmp_path / "ollama.gguf", gemma3, without="tokenizer.chat_template")
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello "), ("user", "Bye")]
    messages = [{"role": role, "content": content} for role, content in turns]
    with serve(model=model) as server:
        tokens = server.request("POST", "/tokenize", {"messages": messages}).json()["tokens"]
        text = server.request("POST", "/detokenize", {"tokens": tokens}).json()["prompt"]
    assert text == (
        "<start_of_turn>user\nBe brief.\n\nHi<end_of_turn>\n"
        "<start_of_turn>model\nHello<end_of_turn>\n"
        "<start_of_turn>user\nBye<end_of_turn>\n<start_of_turn>model\n"
    )


def test_embeddinggemma_matches_under_gemma3s_name(serve, tmp_path):
    def change(_keys, tensors):
        rename(tensors, "dense_2", "dense.0")
        rename(tensors, "dense_3", "dense.1")
        rename(tensors, "^output_norm", "norm")

    name = "embeddinggemma"
    model = rewrite(converted(name), tmp_path / "ollama.gguf", change, "gemma3")
    with serve("--weights", "f32", "--max-model-len", 200, model=model) as server:
        assert np.abs(outputs(server, name) - expected_outputs(name)).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("gemma3", lambda keys, _: keys.pop("attention.layer_norm_rms_epsilon"), "is missing"),
        ("laguna", lambda keys, _: keys.update({"attention.sink_enabled": True}), "not supported"),
    ],
)
def test_other_files_are_still_refused(tandem, tmp_path, name, change, cause):
    model = rewrite(as_gguf(name, tmp_path), tmp_path / "model.gguf", change)
    assert cause in tandem("run", model, "-p", "a", check=False).stderr
