"""Seeded text, and small tokenizers that are trained on it with the pipelines of real models."""

import base64
import json
import random
import re
import subprocess
import unicodedata

import gguf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
PATTERNS = {
    "llama3": rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*|{SPACES}",
    "qwen2": rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}|{SYMBOLS}[\r\n]*|{SPACES}",
    "tekken": rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SYMBOLS}[\r\n/]*|{SPACES}",
}
NO_HAN = [rf"{letters[:-1]}&&[^\p{{Han}}]]" for letters in (UPPER, LOWER)]
KIMI_PATTERN = (
    rf"[\p{{Han}}]+|{LEAD}{NO_HAN[0]}*{NO_HAN[1]}+{CONTRACTION}?"
    rf"|{LEAD}{NO_HAN[0]}+{NO_HAN[1]}*{CONTRACTION}?|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*|{SPACES}"
)
GGUF_NAMES = {"llama3": "llama-bpe", "qwen2": "qwen2", "tekken": "tekken", "smollm": "smollm"}
PIPELINES = ["llama2", "mistral", *GGUF_NAMES]
SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|endoftext|>"]

FRAGMENTS = [
    *["the", "quick", "Brown", "FOX", "camelCase", "HTTPServer", "naïve", "Straße", "ǅ", "İ"],
    *["'s", "'S", "'ll", "'RE", "'d", "'ſ", "’t", "7", "42", "1234567", "3.14", "٣٤", "½", "Ⅷ"],
    *[" ", " ", " ", " ", "  ", "     ", "\t", "\n", "\n\n", "\r\n", " \n ", "\x0b", "\x1c", "\0"],
    *["\x85", "\xa0", "\u180e", "\u2003", "\u2028", "\u200b", "\u3000", "\ufeff", "▁", "▁▁"],
    *["e\u0301", "a\u0323\u0307", "a\u0307\u0323", "\u0301", "\u212b", "ﬁ", "\u0958", "\u0f73"],
    *["\u1100\u1161\u11a8", "가\u11a7", "한국어", "你好", "日本語", "привет", "مرحبا", "नमस्ते"],
    *["🙂", "👩\u200d👩\u200d👧", "🇫🇷", "❤\ufe0f", ".", ",", "!?", "...", "//", "->", "_", "$"],
    *["<", ">", "<|im_", "<think>", "</think>", "[left]", "[right]", "word", *SPECIAL],
]


def random_character(rng):
    """Returns an emoji, or a character of Unicode 3.2, on which every library's tables agree."""
    while True:
        character = chr(rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x10000, 0x30000])))
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
            return character
        if 0x1F300 <= ord(character) < 0x1F650:
            return character


def random_texts(seed, count, pieces=40):
    rng = random.Random(seed)
    return [
        "".join(
            random_character(rng) if rng.random() < 0.2 else rng.choice(FRAGMENTS)
            for _ in range(rng.randrange(pieces))
        )
        for _ in range(count)
    ]


ENCODER_TEXTS = [
    *["", " ", "  Two  spaces, and more.  ", "don't re-enter ##ing $5+3=8", "[CLS] a[SEP]b [MASK]"],
    *["a <mask> b", "x" * 100, "x" * 101, "é" * 101, "0" * 23, "." * 14, "ΟΔΟΣ İstanbul ẞ"],
    *["ＡＢＣ ｶﾞｷﾞ ㍿ ﷺ", "a\r\nb", "ª\u0301 ½\u0301 \u00a0\u0301", "\u0600a", "\ufffd\ue000 a"],
    *["北京大学的学生", "ภาษาไทยน้ำ", "Tiếng Việt", "Tie\u0302\u0301ng", "\U0002b820\U0002b920"],
]


def training_texts():
    """Returns texts without special tokens, since no real vocabulary can reach one by merges."""
    special = re.compile("|".join(map(re.escape, SPECIAL)))
    return [special.sub("", text) for text in random_texts(seed=0, count=400)]


def train(tokenizer, **options):
    trainer = trainers.BpeTrainer(vocab_size=2500, show_progress=False, **options)
    tokenizer.train_from_iterator(training_texts(), trainer)


def sentence_piece(name):
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre.Metaspace()
    train(trained, special_tokens=SPECIAL + byte_tokens, limit_alphabet=300)
    model = json.loads(trained.to_str())["model"]
    merges = [tuple(pair) for pair in model["merges"]]
    tokenizer = Tokenizer(
        models.BPE(model["vocab"], merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    if name == "llama2":
        tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    return tokenizer


def byte_level(name):
    tokenizer = Tokenizer(models.BPE(ignore_merges=name in ("llama3", "tekken")))
    if name == "qwen2":
        tokenizer.normalizer = norm.NFC()
    # Trained without the split, so that merges cross its cuts and a wrong cut changes the ids.
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    train(tokenizer, initial_alphabet=pre.ByteLevel.alphabet(), max_token_length=12)
    if name == "smollm":
        steps = [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]
    else:
        steps = [pre.Split(Regex(PATTERNS[name]), "isolated"), tokenizer.pre_tokenizer]
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def trained_tokenizer(name):
    tokenizer = byte_level(name) if name in GGUF_NAMES else sentence_piece(name)
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "</think>")])
    if name not in ("qwen2", "smollm"):
        bos = [("<s>", tokenizer.token_to_id("<s>"))]
        template = processors.TemplateProcessing(single="<s> $A", special_tokens=bos)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def published_pipelines():
    """Returns the steps of other models' tokenizer.json, by the name that GGUF gives them."""

    def split(pattern, behavior="isolated"):
        return pre.Split(Regex(pattern), behavior)

    ending = f"{CONTRACTION}?"
    cased = rf"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}"
    signs = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    words = r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"
    plain = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    return {
        "laguna": [
            split(r"(?:\r?\n)+(?!\r?\n)", "merged_with_next"),
            split(PATTERNS["qwen2"]),
            plain,
        ],
        "minimax-m2": [split(rf"{cased}|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n/]*|{SPACES}"), plain],
        "chatglm-bpe": [split(PATTERNS["llama3"]), plain],
        "deepseek-v3": [
            split(r"\p{N}{1,3}"),
            split("[一-龥\u3040-\u309f\u30a0-\u30ff]+"),
            split(f"{signs}|{words}|{SPACES}"),
            plain,
        ],
        "deepseek-coder": [
            *map(split, [r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥\u0800-一가-\ud7ff]+"]),
            pre.Digits(individual_digits=True),
            plain,
        ],
        "falcon": [
            pre.Punctuation("contiguous"),
            split(r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"),
            split("[0-9][0-9][0-9]"),
            plain,
        ],
    }


def word_piece():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=12))
    tokenizer.normalizer = norm.BertNormalizer(lowercase=False)
    # Split at spaces alone, so that tokens span punctuation and a wrong cut changes the ids.
    tokenizer.pre_tokenizer = pre.WhitespaceSplit()
    trainer = trainers.WordPieceTrainer(
        vocab_size=4000, show_progress=False, special_tokens=["[UNK]", "[CLS]", "[SEP]"]
    )
    # A GGUF cannot tell "##▁a" from "a", so no token may hold that sign.
    tokenizer.train_from_iterator([text.replace("▁", "") for text in training_texts()], trainer)
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def unigram(byte_fallback=False):
    """Makes a Unigram tokenizer from the pieces of a BPE vocabulary, with seeded scores."""
    rng = random.Random(4)
    vocab = sentence_piece("llama2").get_vocab()
    pieces = [(piece, -rng.uniform(2, 14)) for piece in sorted(vocab, key=vocab.get)]
    tokenizer = Tokenizer(models.Unigram(pieces, vocab["<unk>"], byte_fallback))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.pre_tokenizer = pre.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def save_folder(tokenizer, folder, **config):
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def save_gguf(tokenizer, path, pre_name, edit=lambda writer: None, architecture="llama"):
    """Saves a byte-level tokenizer as llama.cpp's converter stores it."""
    added = tokenizer.get_added_tokens_decoder()
    ids = range(tokenizer.get_vocab_size())
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_name)
    writer.add_token_list([tokenizer.id_to_token(i) for i in ids])
    writer.add_token_types([1 if i not in added else 3 if added[i].special else 4 for i in ids])
    writer.add_token_merges(
        [" ".join(m) for m in json.loads(tokenizer.to_str())["model"]["merges"]]
    )
    if tokenizer.token_to_id("<s>") is not None:
        writer.add_bos_token_id(tokenizer.token_to_id("<s>"))
        writer.add_eos_token_id(tokenizer.token_to_id("</s>"))
    edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def save_encoder_gguf(tokenizer, path, edit=lambda writer: None):
    """Saves a WordPiece or Unigram tokenizer as llama.cpp's converter stores it."""
    document = json.loads(tokenizer.to_str())
    added = tokenizer.get_added_tokens_decoder()
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    writer = gguf.GGUFWriter(path, "bert")
    if document["model"]["type"] == "WordPiece":
        writer.add_tokenizer_model("bert")
        tokens = [
            t if t[0] + t[-1] == "[]" else t[2:] if t.startswith("##") else "▁" + t for t in tokens
        ]
    else:
        writer.add_tokenizer_model("t5")
        writer.add_token_scores([score for _, score in document["model"]["vocab"]])
        writer.add_precompiled_charsmap(
            base64.b64decode(document["normalizer"]["precompiled_charsmap"])
        )
        writer.add_add_space_prefix(True)
        writer.add_remove_extra_whitespaces(True)
        writer.add_bos_token_id(tokenizer.token_to_id("<s>"))
        writer.add_eos_token_id(tokenizer.token_to_id("</s>"))
        writer.add_sep_token_id(tokenizer.token_to_id("</s>"))
    writer.add_token_list(tokens)
    writer.add_token_types([3 if i in added else 1 for i in range(len(tokens))])
    edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def probe(tandem, model, jobs):
    """Runs jobs through tests/text/tools/text_probe.cpp."""
    program = tandem.path.parents[1] / "tests/text_probe"
    done = subprocess.run(
        [program, model], input=json.dumps(jobs).encode(), capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return json.loads(done.stdout)
