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
SMALL = DECODER | {"hidden_size": 32, "intermediate_size": 48, "head_dim": 16}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
HYBRID = SMALL | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
SLIDING = SMALL | {"sliding_window": 70, "pad_token_id": 257}
LOCAL, GLOBAL = "sliding_attention", "full_attention"
GEMMA4 = SLIDING | {"global_head_dim": 32, "layer_types": [LOCAL, GLOBAL]}
KEYS_AS_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
EYES = {"hidden_size": 8, "intermediate_size": 8}
# These are saved as their makers publish them, with a tower for images beside the text model.
TOWERS = {
    "qwen35": (
        transformers.Qwen3_5Config,
        EYES
        | {
            "depth": 1,
            "num_heads": 1,
            "out_hidden_size": 32,
            "patch_size": 2,
            "num_position_embeddings": 4,
        },
    ),
    "gemma3": (
        transformers.Gemma3Config,
        EYES
        | {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32, "patch_size": 2},
    ),
    "gemma4": (
        transformers.Gemma4Config,
        EYES
        | {
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "num_key_value_heads": 1,
            "head_dim": 8,
            "patch_size": 2,
            "position_embedding_size": 4,
        },
    ),
}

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
    "qwen3-moe": (
        transformers.Qwen3MoeConfig,
        SMALL | EXPERTS | {"norm_topk_prob": True},
        torch.bfloat16,
    ),
    "qwen35": (
        transformers.Qwen3_5TextConfig,
        HYBRID
        | {"head_dim": 32, "linear_key_head_dim": 32, "linear_value_head_dim": 32}
        | {"tie_word_embeddings": True}
        | {
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e7}
            | {"partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1], "mrope_interleaved": True}
        },
        torch.bfloat16,
    ),
    "qwen35-moe": (
        transformers.Qwen3_5MoeTextConfig,
        HYBRID
        | EXPERTS
        | {
            "linear_key_head_dim": 16,
            "linear_value_head_dim": 16,
            "shared_expert_intermediate_size": 40,
        }
        | {
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "partial_rotary_factor": 0.5,
            }
        },
        torch.bfloat16,
    ),
    "gemma3": (
        transformers.Gemma3TextConfig,
        SLIDING
        | {"num_hidden_layers": 7, "query_pre_attn_scalar": 16}
        | {
            "rope_parameters": {
                LOCAL: {"rope_type": "default", "rope_theta": 1e4},
                GLOBAL: {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
            }
        },
        torch.bfloat16,
    ),
    "gemma4": (
        transformers.Gemma4TextConfig,
        GEMMA4
        | {
            "num_hidden_layers": 4,
            "layer_types": [LOCAL, GLOBAL] * 2,
            "final_logit_softcapping": 9.0,
        }
        | {"num_kv_shared_layers": 2, "use_double_wide_mlp": True}
        | {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 260},
        torch.bfloat16,
    ),
    "gemma4-moe": (
        transformers.Gemma4TextConfig,
        GEMMA4
        | KEYS_AS_VALUES
        | {
            "enable_moe_block": True,
            "num_experts": 6,
            "top_k_experts": 2,
            "moe_intermediate_size": 24,
        }
        | {"hidden_size_per_layer_input": 0, "final_logit_softcapping": 30.0},
        torch.bfloat16,
    ),
    "gemma4-unified": (
        transformers.Gemma4UnifiedTextConfig,
        GEMMA4 | KEYS_AS_VALUES | {"final_logit_softcapping": 30.0},
        torch.bfloat16,
    ),
    "gpt-oss": (
        transformers.GptOssConfig,
        SLIDING
        | {"intermediate_size": 64, "num_local_experts": 4, "num_experts_per_tok": 2}
        | {"rope_parameters": YARN | {"rope_theta": 1.5e5, "truncate": False}},
        torch.bfloat16,
    ),
}


def randomise(model):
    """transformers starts norms at 1, biases at 0 and matrices tiny, which would hide mistakes."""
    random = torch.Generator().manual_seed(0)
    kind = model.config.model_type
    scalars = [item for item in model.named_buffers() if item[0].endswith("layer_scalar")]
    for name, tensor in [*model.named_parameters(), *scalars]:
        # Integers, since normal draws differ in their last bits from one CPU to another.
        noise = torch.randint(-1000, 1001, tensor.shape, generator=random) / 1000
        if name.endswith("bias"):
            tensor.data = 0.5 * noise
        elif name.endswith("A_log"):
            tensor.data = 3 * noise - 3  # Some heads remember the whole prompt.
        elif tensor.ndim == 1:
            from_zero = kind.startswith(("qwen3_5", "gemma3")) and "linear_attn" not in name
            tensor.data = (0 if from_zero else 1) + 0.6 * noise
        elif any(part in name for part in ("embed_tokens", "lm_head", "wte", "wpe")):
            tensor.data = 0.6 * noise
        elif kind == "gpt_oss" and tensor.ndim == 3:
            # Values that MXFP4 holds exactly, large enough to meet the limit on gates.
            levels = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[(noise.abs() * 7.99).long()]
            tensor.data = levels * noise.sign() / (4 if "gate_up" in name else 128)
        else:
            tensor.data = 2.5 * noise / tensor.shape[0 if kind == "gpt2" else -1] ** 0.5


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


def class_for(config):
    if hasattr(config, "text_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def save(name, folder):
    """Replaces what is in `folder`, apart from the expected outputs."""
    config_class, settings, dtype = RECIPES[name]
    config = config_class(**TOKENS, **settings)
    if name in TOWERS:
        whole, tower = TOWERS[name]
        config = whole(text_config=config, vision_config=tower, tie_word_embeddings=True)
    model = class_for(config).from_config(config)
    randomise(model)
    for stale in folder.glob("model*"):
        stale.unlink()
    model.to(dtype).save_pretrained(folder, max_shard_size="200KB" if name == "qwen2" else "1GB")
    save_tokenizer(folder)
