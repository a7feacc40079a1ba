"""What q8 and q4 lose, against what llama.cpp's Q8_0 and Q4_0 lose on the same tokens."""

import json
import re
import subprocess

import gguf_export
import pytest
import tokenizers
from fixtures import ROOT
from model_runs import SMOLLM2

WINDOW = 512
WINDOWS = 4


def llama_cpp(tool, *args):
    done = subprocess.run(
        [f"llama-{tool}", *map(str, args)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout + done.stderr


def figure(pattern, report):
    return float(re.search(pattern + r"\s*([\d.]+)", report)[1])


class Trial:
    """The model as a folder and as an F32 GGUF file, a text, and llama.cpp's f32 logits for it."""

    def __init__(self, original, folder):
        self.original = original
        self.folder = folder
        self.f32 = gguf_export.export(original, folder / "f32.gguf", pre="smollm")
        # Whole windows only, since llama.cpp drops the rest. The newline is for it to strip.
        tokenizer = tokenizers.Tokenizer.from_file(str(original / "tokenizer.json"))
        ids = tokenizer.encode(" ".join((ROOT / "LICENSE").read_text().split())).ids
        assert len(ids) > WINDOW * WINDOWS
        self.text = folder / "text.txt"
        self.text.write_text(tokenizer.decode(ids[: WINDOW * WINDOWS]) + "\n")
        self.base = ["-c", WINDOW, "-b", WINDOW, "--kl-divergence-base", folder / "logits"]
        report = llama_cpp(
            "perplexity",
            "-m",
            self.f32,
            "-f",
            self.text,
            "-ctk",
            "f32",
            "-ctv",
            "f32",
            "-fa",
            "off",
            *self.base,
        )
        self.perplexity = figure("Final estimate: PPL =", report)

    def quality(self, tandem, model, *flags):
        done = tandem("quality", model, "--text", self.text, "--json", *flags)
        result = json.loads(done.stdout)
        assert result["tokens"] == WINDOWS * (WINDOW // 2 - 1)
        return result


@pytest.fixture(scope="module")
def trial(hub_model, tmp_path_factory):
    return Trial(hub_model(SMOLLM2), tmp_path_factory.mktemp("quantisation"))


def test_the_f32_perplexity_of_a_gguf_file_is_llama_cpps(tandem, trial):
    ours = trial.quality(
        tandem, trial.f32, "--weights", "f32", "--kv", "f32", "--reference", trial.original
    )
    assert ours["kl"] == 0
    assert ours["perplexity"] == pytest.approx(trial.perplexity, rel=1e-3)


@pytest.mark.parametrize(("weights", "recipe"), [("q8", "Q8_0"), ("q4", "Q4_0"), (None, "Q4_K_M")])
def test_divergence_is_at_most_a_tenth_above_llama_cpps(tandem, trial, weights, recipe):
    quantised = trial.folder / f"{recipe}.gguf"
    llama_cpp("quantize", trial.f32, quantised, recipe)
    # From 32 rows up, conda-forge's build hands matmuls to MKL in f32. Smaller batches keep them on
    # llama.cpp's own kernels, which quantise activations as its usual builds do.
    report = llama_cpp("perplexity", "-m", quantised, "--kl-divergence", "-ub", 16, *trial.base)
    theirs = figure(r"Mean\s+KLD:", report)

    as_llama_cpp = ["--kv", "f16", "--reference", trial.original]
    ours = {"their file": trial.quality(tandem, quantised, *as_llama_cpp)["kl"]}
    if weights:
        ours[f"--weights {weights}"] = trial.quality(tandem, trial.original, "--weights", weights)[
            "kl"
        ]
    print(f"{recipe}: llama.cpp {theirs}, tandem {ours}")
    assert 0 < min(ours.values()) <= max(ours.values()) <= 1.1 * theirs
