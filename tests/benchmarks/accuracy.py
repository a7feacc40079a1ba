"""Measures what the default formats lose on long texts, against GGUF's formats with an f16 cache.

Usage: accuracy.py [PART...], where a part is `texts`, `outliers` or `recall`. It fails if a figure
misses its bound. The figures are the same on every CPU.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import gguf_export
import numpy as np
from fixtures import ROOT, Tandem
from huggingface_hub import snapshot_download
from model_runs import SMOLLM2
from safetensors.numpy import save_file
from servers import Server
from tokenizers import Tokenizer

LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"
TOKENS = 4096
TEXTS = {
    "law": Path("/usr/share/common-licenses/GPL-3").read_text(),
    "manual": " ".join(topics["specialnames"].split()),
    "code": Path(argparse.__file__).read_text(),
}
# Each ratio is of two of the cases in measure(), and has an upper bound.
RATIOS = [("q8", "Q8_0, f16", 0.85), ("Q8_0", "Q8_0, f16", 1.15), ("q4", "Q4_0, f16", 0.5)]
OUTLIER = 32
SHRINKING = 2**14
RECALL_TOKENS = 8000
FACTS = 160


def download(name):
    return Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))


def measure(label, model, texts):
    """Prints the divergences, and returns whether they are within their bounds."""
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        q8_0 = gguf_export.export(model, f"{folder}/8.gguf", "smollm", lambda name: "Q8_0")
        q4_0 = gguf_export.export(
            model, f"{folder}/4.gguf", "smollm", lambda name: "Q4_0" if "blk" in name else "Q8_0"
        )
        cases = {
            "Q8_0, f16": (q8_0, "q8", "f16"),
            "Q8_0": (q8_0, "q8", "q8"),
            "q8": (model, "q8", "q8"),
            "Q4_0, f16": (q4_0, "q8", "f16"),
            "q4": (model, "q4", "q8"),
        }
        words = [word for case in cases.values() for word in case]
        for text in texts:
            tokens = tokenizer.encode(TEXTS[text]).ids[:TOKENS]
            assert len(tokens) == TOKENS
            output = subprocess.check_output(
                [ROOT / "build/tests/divergences", model, *words],
                input=" ".join(map(str, tokens)),
                text=True,
            )
            kl = dict(zip(cases, map(float, output.split()), strict=True))
            print(f"{label}, {text}:", "; ".join(f"{case} {kl[case]:.3g}" for case in kl))
            for case, base, bound in RATIOS:
                ratio = kl[case] / kl[base]
                print(f"  {case} over {base}: {ratio:.2f}", "" if ratio <= bound else "MISSED")
                passed &= ratio <= bound
    return passed


def with_outliers(model, folder, place):
    """Copies a model, with two rotary pairs of each head larger in K and as much smaller in Q.

    SmolLM2 has no bias or norm there, so the copy gets one. The norm's input is made far smaller
    than its epsilon, so that it only scales, and the model stays what it was.
    """
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("*.safetensors", "config.json"))
    config = json.loads((model / "config.json").read_text())
    head_dim = config["hidden_size"] // config["num_attention_heads"]
    tensors = gguf_export.read_tensors(model)
    rng = np.random.default_rng(0)
    for name in [name for name in tensors if "self_attn" in name]:
        matrix = tensors[name]
        chosen = np.isin(np.arange(len(matrix)) % (head_dim // 2), [3, head_dim // 2 - 2])
        factor = OUTLIER if "k_proj" in name else 1 / OUTLIER if "q_proj" in name else 1
        factors = np.where(chosen, factor, 1).astype(np.float32)
        if place == "norm":
            if factor != 1:
                gains = factors[:head_dim] * config["rms_norm_eps"] ** 0.5 * SHRINKING
                tensors[name.replace("_proj", "_norm")] = gains
            if "v_proj" in name:
                tensors[name] = matrix * SHRINKING
                norm = name.split("self_attn")[0] + "input_layernorm.weight"
                tensors[norm] = tensors[norm] / SHRINKING
            continue
        bias = np.zeros(len(matrix), np.float32)
        if place == "bias" and "k_proj" in name:
            bias[chosen] = OUTLIER * rng.standard_normal(chosen.sum())
        else:
            tensors[name] = matrix * factors[:, None]
        if place == "bias":
            tensors[name.replace(".weight", ".bias")] = bias
    config["attention_bias"] = place == "bias"
    if place == "norm":
        config |= {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]}
        config["head_dim"] = head_dim
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")
    return folder


def texts():
    return all([measure(name, download(name), TEXTS) for name in (SMOLLM2, LARGER)])  # noqa: C419


def outliers():
    passed = True
    for place in ["projection", "bias", "norm"]:
        with tempfile.TemporaryDirectory() as folder:
            copy = with_outliers(download(SMOLLM2), Path(folder) / "copy", place)
            passed &= measure(f"outliers in a {place}", copy, ["manual"])
    return passed


def recall():
    """Spreads the codes of some words over one long text, and asks for each."""
    model = download(LARGER)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    rng = random.Random(0)
    words = sorted(
        token[1:] for token in tokenizer.get_vocab() if re.fullmatch("Ġ[a-z]{6,}", token)
    )
    codes = {word: rng.randrange(1000, 10000) for word in rng.sample(words, FACTS)}
    filler = tokenizer.encode(TEXTS["manual"]).ids
    prompt = []
    for index, (word, code) in enumerate(codes.items(), 1):
        prompt += tokenizer.encode(f"\nThe code of {word} is {code}.\n").ids
        prompt += filler[len(prompt) : index * RECALL_TOKENS // FACTS]
    recalled = {}
    for kv in ("f16", "q8"):
        flags = ["--served-model-name", "m", "--kv", kv]
        with Server(Tandem(ROOT / "build/bin/tandem"), model, *flags) as server:

            def ask(word, server=server):
                question = tokenizer.encode(f"\nThe code of {word} is").ids
                body = {
                    "model": "m",
                    "prompt": prompt + question,
                    "max_tokens": 5,
                    "temperature": 0,
                }
                reply = server.request("POST", "/v1/completions", body)
                return reply.raise_for_status().json()["choices"][0]["text"].strip()

            recalled[kv] = {word for word, code in codes.items() if ask(word) == str(code)}
        print(f"--kv {kv}: {len(recalled[kv])} of {FACTS} facts recalled in {len(prompt)} tokens")
    lost, gained = len(recalled["f16"] - recalled["q8"]), len(recalled["q8"] - recalled["f16"])
    print(f"q8 lost {lost} and gained {gained}")
    # Any change of rounding tips some close calls each way, so this is a sign test.
    return bool(recalled["f16"]) and lost - gained <= 2 * (lost + gained) ** 0.5


if __name__ == "__main__":
    parts = {"texts": texts, "outliers": outliers, "recall": recall}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(0 if all(results) else 1)
