"""Converts a folder in transformers' layout to an F32 GGUF file, by llama.cpp's conventions.

gpt-oss's experts become MXFP4. A miniature's gguf.json may say what else the converter does for it:
"keys" maps further GGUF keys to those of config.json, "interleaved" pairs up the rotary halves of Q
and K, and "impossible" gives the reason why GGUF cannot hold the model.
"""

import json
import math

import gguf
import numpy as np
import safetensors
from gguf_families import ARCHITECTURES, add_family, convert_tensors
from model_runs import gguf_conventions

NUMPY_TYPES = {"F32": "f4", "F16": "f2", "I64": "i8"}


def read_tensors(folder):
    """Floats come as f32, which numpy could not do for bf16 by itself."""
    tensors = {}
    for file in sorted(folder.glob("*.safetensors")):
        for name, tensor in safetensors.deserialize(file.read_bytes()):
            if tensor["dtype"] == "I64":
                tensors[name] = np.frombuffer(tensor["data"], np.int64).reshape(tensor["shape"])
                continue
            if tensor["dtype"] == "BF16":
                bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
                values = bits.view(np.float32)
            else:
                values = np.frombuffer(tensor["data"], NUMPY_TYPES[tensor["dtype"]])
            tensors[name] = values.astype(np.float32).reshape(tensor["shape"])
    return tensors


def interleave_rotary_halves(values, head_dim):
    halves = values.reshape(-1, 2, head_dim // 2, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)


def llama3_divisors(rope, head_dim):
    frequencies = rope["rope_theta"] ** -(np.arange(0, head_dim, 2) / head_dim)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)


def add_rope(writer, config, head_dim):
    rope = config.get("rope_parameters") or {"rope_theta": config["rope_theta"]}
    if local := rope.get("sliding_attention"):
        writer.add_rope_freq_base_swa(local["rope_theta"])
        rope = rope["full_attention"]
    writer.add_rope_freq_base(rope["rope_theta"])
    turning = int(head_dim * rope.get("partial_rotary_factor", 1))
    kind = rope.get("rope_type", "default")
    writer.add_rope_dimension_count(head_dim if kind == "proportional" else turning)
    if kind == "proportional":
        divisors = np.where(np.arange(0, head_dim, 2) < turning, 1, 1e30)
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
    elif kind == "llama3":
        writer.add_tensor("rope_freqs.weight", llama3_divisors(rope, head_dim))
    elif kind != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
    if kind == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])


def add_shape(writer, config):
    """Returns the number of layers and the size of a head."""
    if config["model_type"] == "gpt2":
        writer.add_block_count(config["n_layer"])
        writer.add_context_length(config["n_positions"])
        writer.add_embedding_length(config["n_embd"])
        writer.add_feed_forward_length(config.get("n_inner") or 4 * config["n_embd"])
        writer.add_head_count(config["n_head"])
        writer.add_layer_norm_eps(config["layer_norm_epsilon"])
        return config["n_layer"], config["n_embd"] // config["n_head"]
    head_dim = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    own = [
        config.get("per_layer_config", {}).get(str(i), {})
        for i in range(config["num_hidden_layers"])
    ]
    head_dim = own[-1].get("head_dim", head_dim)
    kv_heads = [layer.get("num_key_value_heads", config["num_key_value_heads"]) for layer in own]
    ffn = config.get("intermediate_size")
    if config.get("use_double_wide_mlp"):
        shared = config["num_kv_shared_layers"]
        ffn = [ffn] * (len(own) - shared) + [2 * ffn] * shared
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    if ffn:
        writer.add_feed_forward_length(ffn)
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(kv_heads if len(set(kv_heads)) > 1 else kv_heads[0])
    writer.add_key_length(head_dim)
    writer.add_value_length(head_dim)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config.get("sliding_window"):
        writer.add_sliding_window(config["sliding_window"])
    add_rope(writer, config, head_dim)
    add_family(writer, config)
    return config["num_hidden_layers"], head_dim


def add_tokenizer(writer, folder, config, pre):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocab = tokenizer["model"]["vocab"] | added
    tokens = sorted(vocab, key=vocab.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if token in added else kinds.NORMAL for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    if template := settings.get("chat_template"):
        writer.add_chat_template(template)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def export(folder, path, pre="gpt-2", type_of=lambda name: "F32"):
    """`type_of` gives a matrix's type, by its name in the file."""
    config = json.loads((folder / "config.json").read_text())
    config = config.get("text_config", config)
    model_type = config["model_type"].removesuffix("_text")
    architecture = ARCHITECTURES.get(model_type, model_type)
    writer = gguf.GGUFWriter(path, architecture)
    layers, head_dim = add_shape(writer, config)
    own = gguf_conventions(folder)
    for key, setting in own.get("keys", {}).items():
        writer.add_float32(f"{architecture}.{key}", config[setting])
    interleaved = own.get("interleaved", architecture == "llama")
    add_tokenizer(writer, folder, config, pre)
    kind = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(kind, layers)
    for original, values in convert_tensors(architecture, config, read_tensors(folder)).items():
        if original.endswith((".attn.bias", ".attn.masked_bias")):
            continue
        name = (
            original
            if original.startswith("blk.")
            else names.get_name(original, try_suffixes=(".weight", ".bias"))
        )
        if architecture == "gpt2" and name.startswith("blk."):
            values = values.T
        if interleaved and (".attn_q." in name or ".attn_k." in name):
            values = interleave_rotary_halves(values, head_dim)
        values = np.ascontiguousarray(values)
        is_mxfp4 = architecture == "gpt-oss" and values.ndim == 3
        if is_mxfp4 or (values.ndim == 2 and type_of(name) != "F32"):
            stored = gguf.GGMLQuantizationType["MXFP4" if is_mxfp4 else type_of(name)]
            writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)
        else:
            writer.add_tensor(name, values)
    finish(writer)
    return path
