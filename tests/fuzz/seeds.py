"""seeds.py FOLDER writes valid inputs into FOLDER/NAME, for the fuzzers to start from."""

import io
import json
import sys
import wave
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
import tiny_checkpoints as tiny


def add_optional_keys(writer):
    writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    writer.add_rope_scaling_factor(4)
    writer.add_sliding_window(16)
    writer.add_sampling_temp(0.5)
    writer.add_token_list(["a", "<|im_end|>"])
    writer.add_token_types([1, 3])
    writer.add_token_scores([0.5, 1.5])
    writer.add_eos_token_id(0)
    writer.add_array("nested", [[1, 2], [3]])


def gguf_seeds():
    weights = tiny.llama_weights(width=4, vocab=2)
    extras = {"blk.0.attn_q.bias": np.ones(4, np.float16), "rope_freqs.weight": np.ones(1, "f4")}
    q4 = gguf.GGMLQuantizationType.Q4_0
    blocks = {
        name: gguf.quantize(values, q4) if values.ndim == 2 else values
        for name, values in tiny.llama_weights(width=32, vocab=2).items()
    }
    return (
        tiny.llama_gguf(weights | extras, name="floats", edit=add_optional_keys)
        | tiny.llama_gguf(blocks, name="blocks", matrix_type=q4)
        | tiny.llama_gguf(weights, name="split", parts=2)
    )


def safetensors_seeds():
    shapes = {"ln_f": (2,), "h.0.ln_1": (2,), "h.0.ln_2": (2,), "h.0.attn.c_attn": (2, 6)}
    shapes |= {"h.0.attn.c_proj": (2, 2), "h.0.mlp.c_fc": (2, 8), "h.0.mlp.c_proj": (8, 2)}
    gpt2 = {f"{name}.weight": np.ones((2, 2), "f4") for name in ("wte", "wpe", "lm_head")}
    for name, shape in shapes.items():
        gpt2 |= {f"{name}.weight": np.ones(shape, "f2"), f"{name}.bias": np.ones(shape[-1], "f4")}
    gpt2["h.0.attn.bias"] = np.ones((1, 1, 2, 2), bool)
    return {
        "llama": tiny.llama_folder(width=4, vocab=2)["model.safetensors"],
        "gpt2": safetensors.numpy.save(gpt2, metadata={"format": "pt"}),
    }


def config_seeds():
    llama3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    yarn = {"type": "yarn", "factor": 4, "beta_fast": 16, "mscale": 1, "mscale_all_dim": 1}
    documents = [
        tiny.llama_config() | {"rope_parameters": llama3, "head_dim": 16, "hidden_act": "silu"},
        {"model_type": "qwen3", "rope_scaling": yarn, "original_max_position_embeddings": 64},
        {"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 3},
        {"model_type": "mistral", "num_hidden_layers": 1, "layer_types": ["sliding_attention"]},
        {"model_type": "gpt2", "top_k": 4, "top_p": 0.5, "num_beams": 1, "eos_token_id": [1, 2]},
        {"weight_map": {"a": "b/c.safetensors"}},
    ]
    return {str(index): json.dumps(document).encode() for index, document in enumerate(documents)}


def audio_seeds():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((2, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.arange(256, dtype="<i2").tobytes())
    return {"wav": file.getvalue()}


if __name__ == "__main__":
    seeds = {"gguf": gguf_seeds(), "safetensors": safetensors_seeds(), "config": config_seeds()}
    seeds["audio"] = audio_seeds()
    for target, files in seeds.items():
        tiny.write_files(Path(sys.argv[1]) / target, files)
