"""Makes a tiny random model of each architecture, and has transformers save it."""

import json

import torch
import transformers
from tiny_checkpoints import byte_tokenizer

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TOKENS = {"vocab_size": 260, "bos_token_id": None, "eos_token_id": 257}
DECODER = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 128}

# The configuration's class and settings, and the type of the saved weights.
RECIPES = {
    "llama": (
        transformers.LlamaConfig,
        DECODER
        | {"head_dim": 32, "attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False}
        | {
            "rope_parameters": LLAMA3
            | {"rope_theta": 5e4, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        },
        torch.bfloat16,
    ),
    # No width of this one fills its vectors.
    "mistral": (
        transformers.MistralConfig,
        DECODER
        | {"hidden_size": 54, "intermediate_size": 77, "num_attention_heads": 6, "head_dim": 12}
        | {
            "sliding_window": 100,
            "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 3e3},
        },
        torch.float16,
    ),
    "qwen2": (
        transformers.Qwen2Config,
        DECODER | {"tie_word_embeddings": True, "rope_parameters": YARN | {"rope_theta": 2e4}},
        torch.float32,
    ),
    "qwen2-window": (
        transformers.Qwen2Config,
        DECODER
        | {
            "hidden_size": 32,
            "use_sliding_window": True,
            "sliding_window": 270,
            "max_window_layers": 1,
        }
        | {
            "rope_parameters": YARN
            | {"rope_theta": 500.0, "attention_factor": 1.3, "beta_fast": 8.0, "truncate": False}
        },
        torch.bfloat16,
    ),
    "qwen3": (
        transformers.Qwen3Config,
        DECODER
        | {
            "head_dim": 32,
            "tie_word_embeddings": True,
            "rope_parameters": YARN | {"rope_theta": 1e6},
        },
        torch.bfloat16,
    ),
    "gpt2": (
        transformers.GPT2Config,
        {"n_embd": 48, "n_layer": 2, "n_head": 3, "n_positions": 640, "layer_norm_epsilon": 1e-3},
        torch.float16,
    ),
}


def randomise(model):
    """transformers starts norms at 1, biases at 0 and matrices tiny, which would hide mistakes."""
    random = torch.Generator().manual_seed(0)
    for name, tensor in model.named_parameters():
        # Integers, since normal draws differ in their last bits from one CPU to another.
        noise = torch.randint(-1000, 1001, tensor.shape, generator=random) / 1000
        if name.endswith("bias"):
            tensor.data = 0.5 * noise
        elif tensor.ndim == 1:
            tensor.data = 1 + 0.6 * noise
        elif any(part in name for part in ("embed_tokens", "lm_head", "wte", "wpe")):
            tensor.data = 0.6 * noise
        else:
            inputs = tensor.shape[0 if model.config.model_type == "gpt2" else 1]
            tensor.data = 2.5 * noise / inputs**0.5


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


def save(name, folder):
    """Replaces what is in `folder`, apart from the expected outputs."""
    config_class, settings, dtype = RECIPES[name]
    model = transformers.AutoModelForCausalLM.from_config(config_class(**TOKENS, **settings))
    randomise(model)
    for stale in folder.glob("model*"):
        stale.unlink()
    model.to(dtype).save_pretrained(folder, max_shard_size="200KB" if name == "qwen2" else "1GB")
    save_tokenizer(folder)
