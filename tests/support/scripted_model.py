"""A GPT-2 whose position alone decides its next token, so that it says what a test has written."""

import json
import re

import numpy as np
import safetensors.numpy
from tiny_checkpoints import byte_tokenizer

WIDTH = 288  # One column for each token.
FIRST_START, SPACING = 1800, 200


def start_of(index):
    """Returns the prompt length after which the model says the script at `index`."""
    return FIRST_START + SPACING * index


def save(folder, template, markers, scripts):
    """`markers` become special tokens, and the first of them ends an answer."""
    ids = {marker: 256 + index for index, marker in enumerate(markers)}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": ids[text], "content": text, "special": True, **plain} for text in markers]
    positions = np.zeros((start_of(len(scripts)), WIDTH), np.float32)
    positions[:, 256] = 50
    for index, script in enumerate(scripts):
        parts = re.split(f"({'|'.join(map(re.escape, markers))})", script)
        tokens = [one for part in parts for one in ([ids[part]] if part in ids else part.encode())]
        positions[start_of(index) - 1 + np.arange(len(tokens)), tokens] = 100

    tensors = {"wte.weight": np.eye(WIDTH), "wpe.weight": positions}
    shapes = dict.fromkeys(["ln_f", "h.0.ln_1", "h.0.ln_2"], (WIDTH,))
    shapes |= {"h.0.attn.c_attn": (WIDTH, 3 * WIDTH), "h.0.attn.c_proj": (WIDTH, WIDTH)}
    shapes |= {"h.0.mlp.c_fc": (WIDTH, 32), "h.0.mlp.c_proj": (32, WIDTH)}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = np.full(shape, name == "ln_f")
        tensors[f"{name}.bias"] = np.zeros(shape[-1])
    floats = {name: values.astype(np.float32) for name, values in tensors.items()}
    safetensors.numpy.save_file(floats, folder / "model.safetensors")
    config = {"model_type": "gpt2", "n_embd": WIDTH, "n_head": 1, "n_inner": 32, "n_layer": 1}
    config |= {"n_positions": len(positions), "vocab_size": WIDTH, "eos_token_id": 256}
    files = {
        "config.json": config,
        "tokenizer.json": byte_tokenizer() | {"added_tokens": added},
        "tokenizer_config.json": {"eos_token": markers[0], "chat_template": template},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
