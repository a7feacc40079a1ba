"""What llama.cpp's conventions add for mixtures of experts, Qwen3.5, Gemma and gpt-oss."""

import re

import numpy as np

ARCHITECTURES = {
    "mistral": "llama",
    "qwen3_moe": "qwen3moe",
    "qwen3_5": "qwen35",
    "qwen3_5_moe": "qwen35moe",
    "gemma4_unified": "gemma4",
    "gpt_oss": "gpt-oss",
}
# The gguf package's own table lacks these names.
LAYER_NAMES = {
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "self_attn.sinks": "attn_sinks.weight",
    "layer_scalar": "layer_output_scale.weight",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "experts.down_proj": "ffn_down_exps.weight",
}


def add_family(writer, config):
    if experts := config.get("num_experts") or config.get("num_local_experts"):
        writer.add_expert_count(experts)
        writer.add_expert_used_count(config.get("top_k_experts") or config["num_experts_per_tok"])
        size = config.get("moe_intermediate_size") or config["intermediate_size"]
        writer.add_expert_feed_forward_length(size)
    if experts and writer.arch.startswith("qwen"):
        shared = config.get("shared_expert_intermediate_size", 0)
        writer.add_expert_shared_feed_forward_length(shared)
    if cap := config.get("final_logit_softcapping"):
        writer.add_final_logit_softcapping(cap)
    if writer.arch.startswith("qwen35"):
        writer.add_full_attention_interval(config["layer_types"].index("full_attention") + 1)
        if experts:  # Newer converters list them too.
            recurrent = [kind == "linear_attention" for kind in config["layer_types"]]
            writer.add_array(f"{writer.arch}.attention.recurrent_layers", recurrent)
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_group_count(config["linear_num_key_heads"])
        writer.add_ssm_time_step_rank(config["linear_num_value_heads"])
        writer.add_ssm_inner_size(
            config["linear_num_value_heads"] * config["linear_value_head_dim"]
        )
        writer.add_rope_dimension_sections([2, 1, 1, 0])
    if writer.arch == "gemma4":
        writer.add_sliding_window_pattern(
            [kind == "sliding_attention" for kind in config["layer_types"]]
        )
        writer.add_shared_kv_layers(config["num_kv_shared_layers"])
        writer.add_embedding_length_per_layer_input(config.get("hidden_size_per_layer_input", 0))
        writer.add_key_length_swa(config["head_dim"])
        writer.add_value_length_swa(config["head_dim"])
        writer.add_rope_dimension_count_swa(config["head_dim"])


def tile_value_heads(name, values, config):
    """GGUF has every key head's first value head, then every second one, and so on."""
    key_heads, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]

    def tiled(rows):
        grouped = rows.reshape(key_heads, heads // key_heads, -1)
        return grouped.swapaxes(0, 1).reshape(rows.shape)

    if "out_proj" in name:
        return tiled(values.T).T
    if "qkv" in name or "conv1d" in name:
        keys = 2 * key_heads * config["linear_key_head_dim"]
        return np.concatenate([values[:keys], tiled(values[keys:])]).squeeze()
    return values if "norm" in name else tiled(values)


def convert_tensors(architecture, config, tensors):
    """Gives the text model's tensors, by transformers' names or already by GGUF's."""
    if any("language_model." in name for name in tensors):
        text = {name.partition("language_model.")[2]: values for name, values in tensors.items()}
        tensors = {"model." + name.removeprefix("model."): text[name] for name in text if name}
    converted = {}
    for name, values in tensors.items():
        layer, rest = re.fullmatch(r"(?:model\.layers\.(\d+)\.)?(.*)", name).groups()
        if rest.startswith("linear_attn."):
            values = tile_value_heads(rest, -np.exp(values) if "A_log" in rest else values, config)
        elif architecture.startswith(("qwen35", "gemma3")) and rest.endswith("norm.weight"):
            values = values + 1
        elif "shared_expert_gate" in rest:
            values = values.squeeze()
        if single := re.fullmatch(r"mlp\.experts\.(\d+)\.(\w+)_proj\.weight", rest):
            count = config.get("num_experts") or config["num_local_experts"]
            empty = np.zeros((count, *values.shape), np.float32)
            stack = converted.setdefault(f"blk.{layer}.ffn_{single[2]}_exps.weight", empty)
            stack[int(single[1])] = values
        elif architecture == "gpt-oss" and "experts" in rest:
            suffix, values = (
                ("bias", values) if "bias" in rest else ("weight", values.swapaxes(1, 2))
            )
            parts = (
                {"down": values}
                if "down" in rest
                else {"gate": values[:, ::2], "up": values[:, 1::2]}
            )
            converted |= {f"blk.{layer}.ffn_{role}_exps.{suffix}": parts[role] for role in parts}
        else:
            converted[f"blk.{layer}.{LAYER_NAMES[rest]}" if rest in LAYER_NAMES else name] = values
    return converted
