"""Gives miniatures prediction heads of random weights, in safetensors and in GGUF."""

import json
import re
import shutil

import gguf
import numpy as np
from gguf_export import finish, read_tensors
from model_runs import converted, miniature
from safetensors.numpy import save_file

# The names of a head's own tensors: Qwen's, DeepSeek's after the layer's, and GGUF's after that.
OWN_NAMES = [
    ("mtp.fc", "eh_proj", "nextn.eh_proj"),
    ("mtp.pre_fc_norm_embedding", "enorm", "nextn.enorm"),
    ("mtp.pre_fc_norm_hidden", "hnorm", "nextn.hnorm"),
    ("mtp.norm", "shared_head.norm", "nextn.shared_head_norm"),
]
IN_GGUF = {"qwen35": "qwen35+merged", "qwen35-moe": "qwen35-moe+fused"}


def own_tensors(width):
    random = np.random.default_rng(0)
    gains = [1 + random.normal(0, 0.2, width) for _ in range(3)]
    return [one.astype(np.float32) for one in [random.normal(0, 0.2, (width, 2 * width)), *gains]]


def text_config(name):
    config = json.loads((miniature(name) / "config.json").read_text())
    return config.get("text_config", config)


def copied_layer(name):
    """Returns the number of the layer that the head copies, which is the last with attention."""
    config = text_config(name)
    kinds = config.get("layer_types") or [""] * config["num_hidden_layers"]
    return max(index for index, kind in enumerate(kinds) if kind != "linear_attention")


def head_names(name):
    """Returns the prefix of the head's layer, and the names of its own tensors."""
    if name.startswith("qwen"):
        return "mtp.layers.0.", [f"{names[0]}.weight" for names in OWN_NAMES]
    prefix = f"model.layers.{text_config(name)['num_hidden_layers']}."
    return prefix, [f"{prefix}{names[1]}.weight" for names in OWN_NAMES]


def with_head(name, folder):
    shutil.copytree(miniature(name), folder)
    tensors = read_tensors(folder)
    prefix, own_names = head_names(name)
    for key, values in list(tensors.items()):
        if found := re.fullmatch(
            rf"model\.(?:language_model\.)?layers\.{copied_layer(name)}\.(.*)", key
        ):
            tensors[prefix + found[1]] = values
    for key, values in zip(own_names, own_tensors(text_config(name)["hidden_size"]), strict=True):
        tensors[key] = values - 1 if name.startswith("qwen") and values.ndim == 1 else values
    for file in folder.glob("model*.safetensors*"):
        file.unlink()
    save_file(tensors, folder / "model.safetensors")
    return folder


def write_gguf(path, architecture, keys, tensors):
    """Each key has its value and its types."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, (value, types) in keys.items():
        writer.add_key_value(key, value, *types)
    for key, values in tensors.items():
        writer.add_tensor(key, np.ascontiguousarray(values, np.float32))
    finish(writer)
    return path


def gguf_with_head(name, path, alone=False):
    """Has the head of with_head(), after the model's layers or `alone`."""
    reader = gguf.GGUFReader(converted(IN_GGUF.get(name, name)))
    architecture = reader.fields["general.architecture"].contents()
    layers, source = text_config(name)["num_hidden_layers"], copied_layer(name)
    keys = {}
    for key, field in reader.fields.items():
        value = field.contents()
        if key.startswith(architecture) and isinstance(value, list) and len(value) == layers:
            value = value if "indexer.types" in key else [*value, value[source]]
        if not key.startswith("GGUF.") and key != "general.architecture":
            keys[key] = value, field.types
    count = [gguf.GGUFValueType.UINT32]
    keys[f"{architecture}.block_count"] = layers + 1, count
    keys[f"{architecture}.nextn_predict_layers"] = 1, count
    body = {one.name: gguf.dequantize(one.data, one.tensor_type) for one in reader.tensors}
    tensors = {
        key: values for key, values in body.items() if not (alone and key.startswith("blk."))
    }
    for key, values in body.items():
        if key.startswith(f"blk.{source}."):
            tensors[key.replace(f"blk.{source}.", f"blk.{layers}.")] = values
    for names, values in zip(OWN_NAMES, own_tensors(text_config(name)["hidden_size"]), strict=True):
        tensors[f"blk.{layers}.{names[2]}.weight"] = values
    return write_gguf(path, architecture, keys, tensors)


def assistant_config(name, width=24):
    target = text_config(name)
    text = {key: value for key, value in target.items() if key != "architectures"}
    text |= {"hidden_size": width, "intermediate_size": 64, "num_hidden_layers": 2}
    text |= {"layer_types": target["layer_types"][-2:], "num_kv_shared_layers": 2}
    text |= {"per_layer_config": {"1": target["per_layer_config"]["1"]}}
    text |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
    text |= {"enable_moe_block": False, "use_double_wide_mlp": False}
    kind = target["model_type"].removesuffix("_text") + "_assistant"
    return {"model_type": kind, "text_config": text, "backbone_hidden_size": target["hidden_size"]}


def assistant_tensors(config):
    """Lists each tensor's name in safetensors and in GGUF, and its values."""
    text, outer = config["text_config"], config["backbone_hidden_size"]
    width, inner = text["hidden_size"], text["intermediate_size"]
    shapes = [
        ("pre_projection.weight", "nextn.pre_projection", (width, 2 * outer)),
        ("post_projection.weight", "nextn.post_projection", (outer, width)),
        ("model.embed_tokens.weight", "token_embd", (text["vocab_size"], width)),
        ("model.norm.weight", "output_norm", (width,)),
    ]
    for index, head in enumerate([text["head_dim"], text["per_layer_config"]["1"]["head_dim"]]):
        queries = text["num_attention_heads"] * head
        shapes += [
            (f"model.layers.{index}.{own}", f"blk.{index}.{in_gguf}", shape)
            for own, in_gguf, shape in [
                ("input_layernorm.weight", "attn_norm", (width,)),
                ("self_attn.q_proj.weight", "attn_q", (queries, width)),
                ("self_attn.q_norm.weight", "attn_q_norm", (head,)),
                ("self_attn.o_proj.weight", "attn_output", (width, queries)),
                ("post_attention_layernorm.weight", "post_attention_norm", (width,)),
                ("pre_feedforward_layernorm.weight", "ffn_norm", (width,)),
                ("mlp.gate_proj.weight", "ffn_gate", (inner, width)),
                ("mlp.up_proj.weight", "ffn_up", (inner, width)),
                ("mlp.down_proj.weight", "ffn_down", (width, inner)),
                ("post_feedforward_layernorm.weight", "post_ffw_norm", (width,)),
                ("layer_scalar", "layer_output_scale", (1,)),
            ]
        ]
    random = np.random.default_rng(0)
    return [
        (own, f"{in_gguf}.weight", random.normal(len(shape) == 1, 0.2, shape).astype(np.float32))
        for own, in_gguf, shape in shapes
    ]


def assistant(name, folder):
    config = assistant_config(name)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {own: values for own, _, values in assistant_tensors(config)}
    save_file(tensors, folder / "model.safetensors")
    return folder


def gguf_assistant(name, path):
    config = assistant_config(name)
    text = config["text_config"]
    head, wide_head = text["head_dim"], text["per_layer_config"]["1"]["head_dim"]
    full, sliding = (text["rope_parameters"][f"{kind}_attention"] for kind in ("full", "sliding"))
    settings = {
        "block_count": 2,
        "nextn_predict_layers": 2,
        "context_length": text["max_position_embeddings"],
        "embedding_length": text["hidden_size"],
        "embedding_length_out": config["backbone_hidden_size"],
        "feed_forward_length": text["intermediate_size"],
        "attention.head_count": text["num_attention_heads"],
        "attention.head_count_kv": text["num_key_value_heads"],
        "attention.key_length": wide_head,
        "attention.key_length_swa": head,
        "attention.layer_norm_rms_epsilon": text["rms_norm_eps"],
        "attention.shared_kv_layers": 2,
        "attention.sliding_window": text["sliding_window"],
        "attention.sliding_window_pattern": [True, False],
        "rope.freq_base": full["rope_theta"],
        "rope.freq_base_swa": sliding["rope_theta"],
    }
    keys = {
        f"gemma4-assistant.{key}": (value, [gguf.GGUFValueType.get_type(value)])
        for key, value in settings.items()
    }
    tensors = {in_gguf: values for _, in_gguf, values in assistant_tensors(config)}
    turning = np.arange(wide_head // 2) < wide_head // 2 * full["partial_rotary_factor"]
    tensors["rope_freqs.weight"] = np.where(turning, 1, 1e30)
    return write_gguf(path, "gemma4-assistant", keys, tensors)
