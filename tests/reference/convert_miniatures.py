"""Writes tests/data/converted with llama.cpp's own converter.

Run it in the reference environment, with the folder of llama.cpp's source and perhaps some names.
The committed files are from its commit f5e6915. BF16 and F16 keep every value of the miniatures.
"""

import importlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"
MINIATURES = """devstral gemma2 glm4 glm4-moe granite-moe granite4 granite4-dense laguna lfm2
lfm2-moe minimax-m2 ministral3 mixtral muse-glimmer nemotron-h nemotron3 nemotron3-latent olmo3
phi3 phi4-mini qwen3-next smollm3 deepseek-v3 deepseek-v32 glm4-moe-lite glm5 kimi-k2
minimax-m3 qwen4"""
FUSED = {"fuse_qkv": True, "fuse_gate_up_exps": True}
# For each file, its source and the converter's options.
FILES = {name: (f"miniatures/{name}", {}) for name in MINIATURES.split()} | {
    "qwen35+merged": ("miniatures/qwen35", {}),
    "qwen35-moe+fused": ("miniatures/qwen35-moe", FUSED),
    "smollm3+fused": ("miniatures/smollm3", FUSED),
    "modernbert": ("encoders/modernbert", {}),
    "modernbert-reranker": ("encoders/modernbert-reranker", {}),
    "embeddinggemma": ("encoders/embeddinggemma", {"sentence_transformers_dense_modules": True}),
    "qwen3-reranker": ("encoders/qwen3-reranker", {}),
}


def write_byte_vocabulary(model):
    """Stands in for each family's own step, which knows only the tokenizers of published models."""
    model.get_vocab_base_pre = lambda _tokenizer: "gpt-2"
    file = model.dir_model / "tokenizer_config.json"
    plain = {"tokenizer_class": "PreTrainedTokenizerFast"}
    file.write_text(json.dumps(json.loads(file.read_text()) | plain))
    config = model.dir_model / "config.json"  # transformers does not know Kimi K2's type.
    config.write_text(config.read_text().replace('"kimi_k2"', '"deepseek_v3"'))
    model._set_vocab_gpt2()


def convert(conversion, gguf, source, target, options):
    config = json.loads((source / "config.json").read_text())
    names = config.get("text_config", {}).get("architectures") or config["architectures"]
    kind = conversion.get_model_class(names[0])
    kind.no_mtp = True  # The miniatures have no heads that predict further tokens.
    types = gguf.LlamaFileType
    stored = types.MOSTLY_F16 if config.get("dtype") == "float16" else types.MOSTLY_BF16
    # transformers would give every Nemotron experts, and rename Qwen's layers with an indexer.
    if config["model_type"] in ("nemotron_h", "qwen4_exp_text"):
        options = options | {"hparams": config}
    model = kind(source, stored, target, eager=True, **options)
    model = getattr(model, "impl", model)
    model.set_vocab = lambda: write_byte_vocabulary(model)
    model.write()


def main():
    sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]
    conversion, gguf = map(importlib.import_module, ["conversion", "gguf"])
    for name in sys.argv[2:] or FILES:
        folder, options = FILES[name]
        with tempfile.TemporaryDirectory() as scratch:
            source = shutil.copytree(DATA / folder, Path(scratch) / name)
            convert(conversion, gguf, source, DATA / "converted" / f"{name}.gguf", options)


if __name__ == "__main__":
    main()
