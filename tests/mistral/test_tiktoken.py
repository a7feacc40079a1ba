"""Kimi's tiktoken.model and its GGUF against tiktoken, which comes with mistral-common."""

import base64
import json
from pathlib import Path

import gguf
import mistral_common
import pytest
import tiktoken
import token_samples as samples

# Scripts meet, and share their punctuation.
CHINESE = [
    "中文abc漢字ABC々〇Ⅷ",
    "好。「你」、x・y",
    "a中's 中\u0301文 日本語のカナー",
    "12〇3 ⺀⼀!",
]
TEXTS = samples.random_texts(seed=6, count=1500) + CHINESE + ["[BOS]a<think><|im_end|>"]
NAMED = {0: "[BOS]", 1: "[EOS]", 2: "<|im_end|>", 9: "[EOT]", 17: "<|im_middle|>", 22: "<think>"}
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
SPELLING = {byte: chr(byte) for byte in VISIBLE}
SPELLING |= {byte: chr(256 + n) for n, byte in enumerate(sorted({*range(256)} - {*VISIBLE}))}


def published():
    document = json.loads(
        (Path(mistral_common.__file__).parent / "data/tekken_240911.json").read_text()
    )
    return [base64.b64decode(token["token_bytes"]) for token in document["vocab"][:40_000]]


def uncut():
    """Every pair of bytes in the texts is a token, so that a wrong cut changes the ids."""
    data = "".join(TEXTS).encode()
    pairs = sorted({data[at : at + 2] for at in range(len(data) - 1)}, key=lambda pair: pair[::-1])
    return [bytes([byte]) for byte in range(256)] + pairs


def specials_after(tokens):
    ids = range(len(tokens), len(tokens) + 256)
    return {NAMED.get(i - len(tokens), f"<|reserved_token_{i}|>"): i for i in ids}


def save_folder(tokens, folder):
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens)]
    (folder / "tiktoken.model").write_text("".join(lines))
    added = {
        len(tokens) + n: {"content": text, "special": text != "<think>"}
        for n, text in NAMED.items()
    }
    config = {"added_tokens_decoder": added, "bos_token": "[BOS]", "eos_token": "[EOS]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def save_gguf(tokens, folder):
    writer = gguf.GGUFWriter(folder / "m.gguf", "deepseek2")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("kimi-k2")
    texts = ["".join(SPELLING[byte] for byte in token) for token in tokens]
    writer.add_token_list(texts + list(specials_after(tokens)))
    writer.add_token_types([1] * len(tokens) + [3] * 256)
    writer.add_bos_token_id(len(tokens))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return folder / "m.gguf"


@pytest.mark.parametrize("save", [save_folder, save_gguf])
@pytest.mark.parametrize("vocabulary", [published, uncut])
def test_random_text_encodes_and_decodes_alike(tandem, tmp_path, vocabulary, save):
    tokens = vocabulary()
    reference = tiktoken.Encoding(
        "kimi",
        pat_str=samples.KIMI_PATTERN,
        mergeable_ranks={token: rank for rank, token in enumerate(tokens)},
        special_tokens=specials_after(tokens),
    )
    model = save(tokens, tmp_path)
    texts = [*TEXTS, f"<|reserved_token_{len(tokens) + 255}|>", "a" * 20_000]
    results = samples.probe(tandem, model, [{"encode": text} for text in texts])
    for text, ids in zip(texts, results, strict=True):
        assert ids == reference.encode(text, allowed_special="all"), ascii(text)
    jobs = [{"decode": reference.encode_ordinary(text)} for text in TEXTS]
    assert samples.probe(tandem, model, jobs) == TEXTS


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("tiktoken.model", lambda text: text.replace(" 7\n", " 9\n"), "line 8"),
        ("tiktoken.model", lambda text: "version https://git-lfs\n", "line 1"),
        ("tiktoken.model", lambda text: "x\n", "line 1"),
        ("tiktoken.model", lambda text: "", "no token for the byte 0"),
        ("tokenizer_config.json", lambda text: "{}", "only for Kimi"),
    ],
)
def test_a_damaged_or_foreign_folder_is_refused(tandem, tmp_path, name, damage, cause):
    file = save_folder(uncut(), tmp_path) / name
    file.write_text(damage(file.read_text()))
    done = tandem("tokenize", tmp_path, check=False)
    assert done.returncode == 1 and "tiktoken.model" in done.stderr and cause in done.stderr
