"""Runs models through the built program, and finds the outputs that transformers gave for them."""

import io
import json
import subprocess

import numpy as np
from fixtures import ROOT

DATA = ROOT / "tests/data"
MINIATURES = sorted(folder.name for folder in (DATA / "miniatures").iterdir())
SPARSE = ["deepseek-v32", "glm5", "minimax-m3", "qwen4"]
LATENT_OR_SPARSE = ["deepseek-v3", "glm4-moe-lite", "kimi-k2", "kimi-k25", *SPARSE]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
EXACT = ["--weights", "f32", "--kv", "f32"]
TOLERANCE = 1e-3


def miniature(name):
    return DATA / "miniatures" / name


def gguf_conventions(folder):
    file = folder / "gguf.json"
    return json.loads(file.read_text()) if file.exists() else {}


def converted(name):
    """Returns the file that llama.cpp's converter wrote. After a "+", a name has its options."""
    return DATA / "converted" / f"{name}.gguf"


def converted_miniatures():
    names = sorted(file.stem for file in (DATA / "converted").iterdir())
    return [name for name in names if name.partition("+")[0] in MINIATURES]


def miniatures_in_gguf():
    """Lists those that gguf_export converts."""
    return [
        name
        for name in MINIATURES
        if "impossible" not in gguf_conventions(miniature(name)) and not converted(name).exists()
    ]


def expected_file(model):
    """Returns the file of transformers' outputs for a miniature or a real model."""
    if model in MINIATURES:
        return miniature(model) / "expected.json"
    return DATA / "real" / f"{model.split('/')[1]}.json"


def expected(model):
    return json.loads(expected_file(model).read_text())


def run_json(tandem, model, prompt, *flags, **options):
    return json.loads(tandem("run", model, "-p", prompt, "--json", *flags, **options).stdout)


def greedy(tandem, model, prompt, count, *flags):
    settings = ["--raw", "--temperature", 0, "--ignore-eos", "-n", count]
    return run_json(tandem, model, prompt, *settings, *flags)


def f32_logits(tandem, model, tokens, adapter=None):
    """[position, vocabulary]"""
    tool = tandem.path.parents[1] / "tests/dump_logits"
    ids = " ".join(map(str, tokens)).encode()
    command = [tool, model, *([adapter] if adapter else [])]
    raw = subprocess.run(command, input=ids, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(raw, np.float32).reshape(len(tokens), -1)


def decoded_tensors(tandem, model):
    """The values that tandem reads from a model's files, by their names in GGUF."""
    tool = tandem.path.parents[1] / "tests/dump_checkpoint"
    stream = io.BytesIO(subprocess.run([tool, model], stdout=subprocess.PIPE, check=True).stdout)
    tensors = {}
    while line := stream.readline():
        name, rows, columns = line.decode().split()
        values = np.frombuffer(stream.read(4 * int(rows) * int(columns)), np.float32)
        tensors[name] = values.reshape(int(rows), -1).squeeze()
    return tensors


def largest_error(tandem, model, reference):
    """Against the logits of an expected.json."""
    logits = f32_logits(tandem, model, reference["prompt_tokens"])
    ours = logits[np.ix_(reference["positions"], reference["columns"])]
    return np.abs(ours - np.array(reference["logits"])).max()


def draft_logits(tandem, model, draft, tokens, newest):
    """Returns a row for each draft token after tokens[newest], as if each were the text's next."""
    command = [tandem.path.parents[1] / "tests/dump_draft_logits", model, draft, str(newest)]
    ids = " ".join(map(str, tokens)).encode()
    raw = subprocess.run(command, input=ids, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(raw, np.float32)
