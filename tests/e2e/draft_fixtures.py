"""What the tests of drafts share."""

import json

import numpy as np
import pytest
from model_runs import miniature

MODEL = miniature("llama")
TYPES = ["eagle3", "dflash"]
# NumPy has no bf16, so those are left as their bits.
DTYPES = {"F32": np.float32, "BF16": np.uint16, "I64": np.int64, "BOOL": np.bool_}


def read_sample(file):
    """Or any safetensors file."""
    content = file.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = {}
    for name, entry in json.loads(content[8:start]).items():
        if name != "__metadata__":
            raw = content[start:][slice(*entry["data_offsets"])]
            tensors[name] = np.frombuffer(raw, DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return tensors


def read_samples(folder):
    return [read_sample(file) for file in sorted(folder.glob("hidden_states/*"))]


def prompt_of(sample):
    return sample["token_ids"][~sample["loss_mask"]].tolist()


def collect(tandem, folder, lines, *flags, model=MODEL, **options):
    """Writes the lines, of which any but a string is JSON, and collects into `folder`/data."""
    folder.mkdir(exist_ok=True)
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    (folder / "prompts").write_text("\n".join(texts) + "\n")
    files = ["--prompts", folder / "prompts", "-o", folder / "data"]
    length = [] if "-n" in flags else ["-n", 12]
    return tandem("draft", "collect", model, *files, *length, *flags, **options)


def train_command(data, output, *flags):
    command = ["draft", "train", MODEL, "--data", data, "-o", output, "--total-seq-len", 256]
    return [str(word) for word in [*command, "--threads", 1, *flags]]


@pytest.fixture(scope="session")
def draft_data(tandem, tmp_path_factory):
    folder = tmp_path_factory.mktemp("collected")
    prompts = [f"{number} " * (1 + number % 7) for number in range(40)]
    collect(tandem, folder, prompts, "-n", 50)
    return folder / "data"
