"""Writes LoRA adapters with random values, and merges them into their models."""

import json
import shutil

import gguf
import gguf_export
import numpy as np
import safetensors.numpy
from tiny_checkpoints import LLAMA_NAMES

PREFIX = "base_model.model."


def random_factors(shapes, seed, rank, spread=1.0):
    """Returns A and B for each module of `shapes`, which has its outputs and inputs."""
    random = np.random.default_rng(seed)
    return {
        name: (
            random.normal(0, inputs**-0.5, (rank, inputs)).astype("f4"),
            random.normal(0, 0.3 * spread * rank**-0.5, (outputs, rank)).astype("f4"),
        )
        for name, (outputs, inputs) in shapes.items()
    }


def factors_for(model, seed, rank=8):
    tensors = gguf_export.read_tensors(model).items()
    shapes = {
        name.removesuffix(".weight"): values.shape
        for name, values in tensors
        if name.endswith(("_proj.weight", "lm_head.weight"))
        and values.ndim == 2
        and "vision" not in name
    }
    return random_factors(shapes, seed, rank)


def save_peft(folder, factors, extra=None, **settings):
    """Its scale is 2, unless `settings` change that."""
    tensors = dict(extra or {})
    for name, (a, b) in factors.items():
        tensors |= {f"{PREFIX}{name}.lora_A.weight": a, f"{PREFIX}{name}.lora_B.weight": b}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": len(a), "lora_alpha": 2 * len(a)} | settings
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def save_gguf(path, factors, head_dim, architecture="llama"):
    """Writes a Llama's adapter as llama.cpp's converter does, with the scale 2."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for name, (a, b) in factors.items():
        own = name.replace("model.layers.", "blk.").replace("lm_head", "output")
        for short, long in LLAMA_NAMES.items():
            own = own.replace(long, short)
        is_rotary = own.endswith(("attn_q", "attn_k"))
        rows = gguf_export.interleave_rotary_halves(b, head_dim) if is_rotary else b
        writer.add_tensor(f"{own}.weight.lora_a", a)
        writer.add_tensor(f"{own}.weight.lora_b", rows)
    writer.add_float32("adapter.lora.alpha", 2 * len(a))
    gguf_export.finish(writer)
    return path


def save_merged(folder, model, factors):
    tensors = gguf_export.read_tensors(model)
    for name, (a, b) in factors.items():
        tensors[f"{name}.weight"] = tensors[f"{name}.weight"] + 2 * b @ a
    shutil.copytree(model, folder)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
