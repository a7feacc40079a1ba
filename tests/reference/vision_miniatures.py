"""Writes tests/data/vision: small models that see, and what transformers answers with each.

Run it in the reference environment, with tests/support and tests/e2e/fixtures on the path. Give it
the folder of llama.cpp's source, whose converter writes the GGUF files, and perhaps some names.
"""

import importlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import miniatures
import safetensors.torch
import torch
import transformers
from convert_miniatures import convert
from pictures import SEEING, TURNS

ANSWER_TOKENS = 6
TEXT = {
    "vocab_size": 288,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-3,
    "bos_token_id": None,
    "eos_token_id": 257,
    "pad_token_id": 257,
}
TOWER = {"hidden_size": 32, "intermediate_size": 40}
SIGLIP = TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
SLIDING, FULL = "sliding_attention", "full_attention"
# The converter cuts Gemma's embeddings to the tokenizer's size.
GEMMA = TEXT | {
    "vocab_size": 264,
    "head_dim": 16,
    "sliding_window": 40,
    "layer_types": [SLIDING, SLIDING, FULL],
}
GEMMA4 = GEMMA | {"global_head_dim": 32, "vocab_size_per_layer_input": 264, "pad_token_id": 263}
GEMMA4_TOWER = SIGLIP | {"head_dim": 16, "num_key_value_heads": 2, "position_embedding_size": 216}
QWEN3_TOWER = TOWER | {
    "depth": 3,
    "num_heads": 2,
    "patch_size": 4,
    "out_hidden_size": 32,
    "num_position_embeddings": 25,
}


def qwen_rope(sections, **more):
    return {"rope_type": "default", "rope_theta": 100.0, "mrope_section": sections, **more}


# The first of a family's tokens holds an image's places, and has the id 260.
QWEN = {
    "tokens": ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>"],
    "mark": "<|vision_start|><|image_pad|><|vision_end|>",
    "processor": "Qwen2VL",
}
QWEN3 = QWEN | {
    "pixels": HALVES | {"patch_size": 4, "size": {"shortest_edge": 5120, "longest_edge": 5120}}
}
QWEN3_VL = {
    "text_config": TEXT | {"head_dim": 16, "rope_parameters": qwen_rope([4, 2, 2])},
    "vision_config": QWEN3_TOWER | {"deepstack_visual_indexes": [0, 2]},
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
GEMMA4_FAMILY = {
    "tokens": ["<|image|>", "<|image>", "<image|>", "<pad>"],
    "mark": "<|image|>",
    "processor": "Gemma4",
    "pixels": {"patch_size": 4, "max_soft_tokens": 70},
}
AHEAD = {"use_bidirectional_attention": "vision"}
FAMILIES = {
    "idefics3": {
        "type": "idefics3",
        "config": {
            "text_config": TEXT | {"model_type": "llama", "architectures": ["VLlama3ForCausalLM"]},
            "vision_config": SIGLIP | {"image_size": 32},
            "scale_factor": 2,
        },
        "tokens": ["<image>", "<fake_token_around_image>", "<global-img>"]
        + [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]
        + ["<end_of_utterance>"],
        "mark": "<image>",
        "processor": "Idefics3",
        "pixels": {"size": {"longest_edge": 96}, "max_image_size": {"longest_edge": 32}},
    },
    "qwen25-vl": QWEN
    | {
        "type": "qwen2_5_vl",
        "config": {
            "text_config": TEXT | {"rope_parameters": qwen_rope([2, 3, 3])},
            "vision_config": TOWER
            | {"depth": 4, "num_heads": 2, "out_hidden_size": 32, "fullatt_block_indexes": [1, 3]},
        },
        "pixels": {},
    },
    "qwen3-vl": QWEN3 | {"type": "qwen3_vl", "config": QWEN3_VL},
    "qwen3-vl-moe": QWEN3
    | {
        "type": "qwen3_vl_moe",
        "config": {
            "text_config": QWEN3_VL["text_config"] | EXPERTS,
            # Published towers have heads of this size, which is no multiple of a vector's.
            "vision_config": QWEN3_VL["vision_config"] | {"hidden_size": 72, "num_heads": 1},
        },
    },
    "qwen35": QWEN3
    | {
        "type": "qwen3_5",
        "config": {
            "text_config": TEXT
            | {
                "head_dim": 32,
                "layer_types": ["linear_attention", FULL, "linear_attention"],
                "full_attention_interval": 2,
                "linear_key_head_dim": 16,
                "linear_value_head_dim": 16,
                "linear_num_key_heads": 2,
                "linear_num_value_heads": 2,
                "rope_parameters": qwen_rope([2, 1, 1], partial_rotary_factor=0.25),
            },
            "vision_config": QWEN3_TOWER,
        },
    },
    "gemma3": {
        "type": "gemma3",
        "config": {
            "text_config": GEMMA
            | {
                "query_pre_attn_scalar": 16,
                "num_hidden_layers": 7,
                "layer_types": [*[SLIDING] * 5, FULL, SLIDING],
            },
            "vision_config": SIGLIP | {"image_size": 56, "vision_use_head": False},
            "mm_tokens_per_image": 49,
        },
        "tokens": ["<image_soft_token>", "<start_of_image>", "<end_of_image>", "<pad>"],
        "mark": "<start_of_image>",
        "processor": "Gemma3",
        "pixels": {"size": {"height": 56, "width": 56}, "image_seq_length": 49},
    },
    "gemma4": GEMMA4_FAMILY
    | {
        "type": "gemma4",
        "config": {
            "text_config": GEMMA4 | {"hidden_size_per_layer_input": 8},
            "vision_config": GEMMA4_TOWER | {"use_clipped_linears": True},
        },
    },
    "gemma4-large": GEMMA4_FAMILY
    | {
        "type": "gemma4",
        "config": {
            "text_config": GEMMA4 | AHEAD | {"hidden_size_per_layer_input": 0},
            "vision_config": GEMMA4_TOWER | {"standardize": True},
        },
    },
    "gemma4-unified": GEMMA4_FAMILY
    | {
        "type": "gemma4_unified",
        "config": {
            "text_config": GEMMA | AHEAD | {"global_head_dim": 32, "pad_token_id": 263},
            "vision_config": {
                "patch_size": 4,
                "mm_embed_dim": 32,
                "output_proj_dims": 32,
                "mm_posemb_size": 70,
            },
            "audio_config": {"audio_embed_dim": 8},
        },
    },
}


def save_tokenizer(folder, family):
    miniatures.save_tokenizer(folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    added += [
        added[0] | {"id": 260 + at, "content": text} for at, text in enumerate(family["tokens"])
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer) + "\n")
    content = (
        "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
        "{{ p.text if p.type == 'text' else '" + family["mark"] + "' }}{% endfor %}{% endif %}"
    )
    settings = {
        "eos_token": miniatures.SPECIAL_TOKENS[0],
        "chat_template": miniatures.CHAT_TEMPLATE.replace("{{ m.content }}", content),
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")


def randomise(model):
    miniatures.randomise(model)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if "patch_embed" in name and tensor.ndim > 3:
            tensor.data /= tensor[0].numel() ** 0.5 / 2
        elif name.endswith(("position_embedding.weight", "embedding_table", "pos_embed.weight")):
            tensor.data *= 2
        elif name.endswith(("_min", "_max")):
            # Some bounds clamp, and the others are left infinite.
            bound = torch.inf if "k_proj" in name else 1.5
            tensor.data = torch.tensor(bound if name.endswith("_max") else -bound)
        elif name.endswith(("std_bias", "std_scale")):
            tensor.data = torch.arange(len(tensor)) % 5 / 4 + 0.5


def image_processor(family):
    return getattr(transformers, f"{family['processor']}ImageProcessorPil")(**family["pixels"])


def image_inputs(family, images):
    """Returns the model's inputs for the images, and the text that takes the place of each mark."""
    processor = image_processor(family)
    if family["type"] == "gemma4_unified":
        # Its own processor needs torchvision. Patches of a token's size come to the same.
        processor.patch_size, processor.pooling_kernel_size = 3 * processor.patch_size, 1
    if family["processor"] == "Idefics3":
        inputs = processor([images], return_tensors="pt", return_row_col_info=True)
        whole = object.__new__(transformers.Idefics3Processor)
        whole.image_token, whole.fake_image_token, whole.global_image_tag = family["tokens"][:3]
        whole.image_seq_len = 16
        texts = [whole.replace_image_token(inputs, at) for at in range(len(images))]
        return {"pixel_values": inputs["pixel_values"]}, texts
    inputs = dict(processor(images, return_tensors="pt"))
    filler, before, after = family["tokens"][:3]
    if family["processor"] == "Gemma3":
        del inputs["num_crops"]
        return inputs, [f"\n\n{before}{filler * 49}{after}\n\n"] * len(images)
    if family["processor"] == "Gemma4":
        counts = inputs.pop("num_soft_tokens_per_image")
    else:
        counts = inputs["image_grid_thw"].prod(-1) // 4
    return inputs, [before + filler * int(count) + after for count in counts]


def answer(name):
    """transformers' greedy tokens, each with the log-probabilities of its likeliest rivals."""
    family, folder = FAMILIES[name], SEEING / name
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    images = [item for _, items in TURNS for item in items if not isinstance(item, str)]
    inputs, texts = image_inputs(family, images)
    prompt = ""
    for role, items in TURNS:
        content = "".join(item if isinstance(item, str) else texts.pop(0) for item in items)
        prompt += f"<|im_start|>{role}\n{content}<|im_end|>\n"
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    ids = torch.tensor([tokenizer.encode(prompt + "<|im_start|>assistant\n")])
    if family["processor"] != "Idefics3":
        key = "token_type_ids" if family["type"] == "gemma3" else "mm_token_type_ids"
        inputs[key] = (ids == 260).long()
    if family["type"] == "gemma4_unified":
        # Only with this cache does it use Gemma 4's mask, which keeps global layers causal.
        inputs["cache_implementation"] = "static"
    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        **inputs,
        do_sample=False,
        eos_token_id=None,
        max_new_tokens=ANSWER_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    best = torch.cat(output.logits).log_softmax(-1).topk(20)
    return {
        "prompt_tokens": ids.shape[1],
        "tokens": best.indices[:, 0].tolist(),
        "logprobs": best.values.double().round(decimals=5).tolist(),
    }


def as_published(folder):
    """Gives the tensors the names and shapes of the makers' files, which the converter expects."""
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    for name in list(tensors):
        if folder.name == "gemma3" and name.startswith("vision_tower."):
            tensors[name.replace(".", ".vision_model.", 1)] = tensors.pop(name)
        elif folder.name == "qwen3-vl-moe" and ".experts." in name:
            tensors[name] = tensors[name].transpose(1, 2).contiguous()
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def save(name):
    family, folder = FAMILIES[name], SEEING / name
    shutil.rmtree(folder, ignore_errors=True)
    settings = json.loads(json.dumps(family["config"]))
    settings["image_token_index" if family["type"] == "gemma3" else "image_token_id"] = 260
    config = transformers.AutoConfig.for_model(family["type"], **settings)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    randomise(model)
    model.to(torch.bfloat16).save_pretrained(folder)
    as_published(folder)
    image_processor(family).save_pretrained(folder)
    save_tokenizer(folder, family)
    (folder / "expected.json").write_text(json.dumps(answer(name)) + "\n")


def save_gguf(name, conversion, gguf):
    folder = SEEING / name
    with tempfile.TemporaryDirectory() as scratch:
        source = shutil.copytree(folder, Path(scratch) / name)
        [architecture] = json.loads((source / "config.json").read_text())["architectures"]
        kind = conversion.get_model_class(architecture, mmproj=True)
        kind(source, gguf.LlamaFileType.MOSTLY_BF16, folder / "mmproj.gguf", eager=True).write()
        convert(conversion, gguf, source, folder / "model.gguf", {})


def main():
    sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]
    conversion, gguf = map(importlib.import_module, ["conversion", "gguf"])
    for name in sys.argv[2:] or FAMILIES:
        save(name)
        save_gguf(name, conversion, gguf)


if __name__ == "__main__":
    main()
