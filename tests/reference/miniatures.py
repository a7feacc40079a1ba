"""Fills in a miniature from its config.json: a tokenizer, and weights saved by transformers."""

import json

import torch
import transformers
from tiny_checkpoints import byte_tokenizer

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TRAINED_BUFFERS = ("layer_scalar", "e_score_correction_bias", "expert_bias")
EMBEDDINGS = ("embed_tokens", "lm_head", "wte", "wpe", "model.embeddings.weight")


def randomise(model):
    """transformers starts norms at 1, biases at 0 and matrices tiny, which would hide mistakes."""
    random = torch.Generator().manual_seed(0)
    kind = model.config.model_type
    buffers = [item for item in model.named_buffers() if item[0].endswith(TRAINED_BUFFERS)]
    for name, tensor in [*model.named_parameters(), *buffers]:
        # Integers, since normal draws differ in their last bits from one CPU to another.
        noise = torch.randint(-1000, 1001, tensor.shape, generator=random) / 1000
        if name.endswith("bias"):
            tensor.data = 0.5 * noise
        elif name.endswith("A_log"):
            tensor.data = 3 * noise - 3  # Some heads remember the whole prompt.
        elif tensor.ndim == 1:
            from_zero = kind.startswith(
                ("qwen3_5", "qwen3_next", "qwen4", "gemma2", "gemma3", "minimax_m3")
            )
            from_zero |= kind == "muse_glimmer" and "layernorm" in name
            from_zero &= "linear_attn" not in name
            tensor.data = (0 if from_zero else 1) + 0.6 * noise
        elif any(part in name for part in EMBEDDINGS):
            tensor.data = 0.6 * noise
        elif kind == "gpt_oss" and tensor.ndim == 3:
            # Values that MXFP4 holds exactly, large enough to meet the limit on gates.
            levels = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[(noise.abs() * 7.99).long()]
            tensor.data = levels * noise.sign() / (4 if "gate_up" in name else 128)
        else:
            tensor.data = 2.5 * noise / tensor.shape[0 if kind == "gpt2" else -1] ** 0.5
    undo_multipliers(model)


def undo_multipliers(model):
    """Trained weights make up for a model's fixed multipliers, which would flatten its logits."""
    config = model.config
    if config.model_type.startswith("granitemoe"):
        model.model.embed_tokens.weight.data /= config.embedding_multiplier
        model.model.norm.weight.data *= config.embedding_multiplier * config.logits_scaling
    elif config.model_type == "muse_glimmer":
        model.lm_head.weight.data /= config.text_config.output_multiplier
    elif config.model_type == "qwen4_exp_text":
        model.lm_head.weight.data *= 2  # Its streams are joined through sigmoids.


def save_tokenizer(folder):
    """One token for each byte, "ab", and ChatML's markers."""
    tokenizer = byte_tokenizer()
    tokenizer["model"]["vocab"]["ab"] = 256
    tokenizer["model"]["merges"] = ["a b"]
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer["added_tokens"] = [
        {"id": 257 + index, "content": token, "special": True, **plain}
        for index, token in enumerate(SPECIAL_TOKENS)
    ]
    settings = {"eos_token": SPECIAL_TOKENS[0], "chat_template": CHAT_TEMPLATE}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer) + "\n")
    (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")


def read_config(folder):
    """Kimi K2 has a type of its own, which transformers reads as DeepSeek V3."""
    settings = json.loads((folder / "config.json").read_text())
    if settings["model_type"] == "kimi_k2":
        return transformers.DeepseekV3Config.from_dict(settings | {"model_type": "deepseek_v3"})
    return transformers.AutoConfig.from_pretrained(folder)


def class_for(config):
    if hasattr(config, "text_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def save(folder):
    """Replaces the weights and the tokenizer. A miniature that is in shards stays in shards."""
    settings = (folder / "config.json").read_text()
    config = read_config(folder)
    dtype = config.dtype
    model = class_for(config).from_config(config)
    randomise(model)
    is_sharded = (folder / "model.safetensors.index.json").exists()
    for stale in folder.glob("model*"):
        stale.unlink()
    model.to(dtype).save_pretrained(folder, max_shard_size="200KB" if is_sharded else "1GB")
    (folder / "config.json").write_text(settings)  # transformers writes only its newest keys.
    save_tokenizer(folder)
