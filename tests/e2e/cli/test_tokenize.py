"""`tandem tokenize`, and the detokenizer, against the tokenizers package and the corpus."""

import functools
import io
import json
import random

import gguf
import pytest
import sentencepiece
import token_samples as samples
from tokenizers import AddedToken, Regex, Tokenizer, models, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

TEXTS = samples.random_texts(seed=1, count=400)
trained_json = functools.cache(lambda name: samples.trained_tokenizer(name).to_str())
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENCODERS = {
    "wordpiece": samples.word_piece,
    "unigram": samples.unigram,
    "unigram with bytes": lambda: samples.unigram(byte_fallback=True),
}
encoder_json = functools.cache(lambda name: ENCODERS[name]().to_str())


def encoder(name):
    return Tokenizer.from_str(encoder_json(name))


def trained(name):
    return Tokenizer.from_str(trained_json(name))


def tokenize(tandem, model, text, *flags):
    return json.loads(tandem("tokenize", model, *flags, input=text, timeout=60).stdout)


def assert_encodes_like(tandem, model, reference):
    results = samples.probe(tandem, model, [{"encode": text} for text in TEXTS])
    for text, ids in zip(TEXTS, results, strict=True):
        assert ids == reference.encode(text).ids, ascii(text)
    whole = "".join(TEXTS)
    assert tokenize(tandem, model, whole) == reference.encode(whole).ids
    reference.encode_special_tokens = True
    plain = reference.encode(whole, add_special_tokens=False).ids
    assert tokenize(tandem, model, whole, "--plain") == plain


def assert_frames_like(tandem, model, reference):
    """Single texts and pairs, with their token types."""
    reference.no_truncation()
    reference.no_padding()
    texts = samples.ENCODER_TEXTS + TEXTS + ["".join(TEXTS)]
    pairs = list(zip(texts[:40], texts[40:80], strict=True))
    jobs = [{"encode": text} for text in texts] + [{"pair": pair} for pair in pairs]
    results = samples.probe(tandem, model, jobs)
    for text, ids in zip(texts, results, strict=False):
        assert ids == reference.encode(text).ids, ascii(text[:500])
    assert results[len(texts) :] == [[e.ids, e.type_ids] for e in reference.encode_batch(pairs)]


def assert_refused(done, *words):
    assert done.returncode == 1
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 1
    for word in words:
        assert word in done.stderr


VOCABULARIES = ["bert-bge", "gpt-2", "llama-spm", "starcoder", "deepseek-coder", "deepseek-llm"]
VOCABULARIES += ["falcon", "command-r", "phi-3"]


@pytest.mark.parametrize("name", VOCABULARIES)
def test_corpus_vocabularies_give_the_recorded_ids(tandem, shared, name):
    model = shared / f"corpus/tokenizers/ggml-vocab-{name}.gguf"
    if not model.exists():
        pytest.skip(f"the corpus has no {model.name}")
    texts = model.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    for text, line in zip(texts, lines, strict=True):
        assert tokenize(tandem, model, text, "--plain") == [int(i) for i in line.split()], text


@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_models_encode_random_text_as_tokenizers_does(tandem, hub_model, model):
    folder = hub_model(model)
    assert_encodes_like(tandem, folder, Tokenizer.from_file(str(folder / "tokenizer.json")))


@pytest.mark.parametrize("name", samples.PIPELINES)
def test_each_pipeline_encodes_random_text_as_tokenizers_does(tandem, tmp_path, name):
    assert_encodes_like(tandem, samples.save_folder(trained(name), tmp_path), trained(name))


@pytest.mark.parametrize("name", samples.GGUF_NAMES)
def test_a_gguf_pre_name_stands_for_the_models_own_pipeline(tandem, tmp_path, name):
    model = samples.save_gguf(trained(name), tmp_path / "m.gguf", samples.GGUF_NAMES[name])
    assert_encodes_like(tandem, model, trained(name))


@pytest.mark.parametrize("name", samples.published_pipelines())
def test_other_published_pipelines_agree_from_either_format(tandem, tmp_path, name):
    tokenizer = trained("smollm")
    tokenizer.pre_tokenizer = pre.Sequence(samples.published_pipelines()[name])
    for model in [
        samples.save_folder(tokenizer, tmp_path),
        samples.save_gguf(tokenizer, tmp_path / "m.gguf", name),
    ]:
        tokenizer.encode_special_tokens = False
        assert_encodes_like(tandem, model, tokenizer)
        lines = "\n" * 50_000
        assert tokenize(tandem, model, lines) == tokenizer.encode(lines).ids


def test_kimis_pattern_in_a_tokenizer_json_splits_as_in_tokenizers(tandem, tmp_path):
    tokenizer = trained("smollm")
    plain = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    split = pre.Split(Regex(samples.KIMI_PATTERN), "isolated")
    tokenizer.pre_tokenizer = pre.Sequence([split, plain])
    assert_encodes_like(tandem, samples.save_folder(tokenizer, tmp_path), tokenizer)


@pytest.mark.parametrize(
    ("architecture", "written", "name"),
    [
        ("mistral3", "default", "tekken"),
        ("qwen3moe", "default", "qwen2"),
        ("olmo2", "llama-bpe", "smollm"),
    ],
)
def test_ollamas_files_get_the_pre_tokenizer_of_their_architecture(
    tandem, tmp_path, architecture, written, name
):
    tokenizer = trained(name)
    if architecture == "olmo2":  # It splits as ChatGLM does, and adds no BOS.
        tokenizer.pre_tokenizer = pre.Sequence(samples.published_pipelines()["chatglm-bpe"])
    model = samples.save_gguf(tokenizer, tmp_path / "m.gguf", written, architecture=architecture)
    assert_encodes_like(tandem, model, tokenizer)


def test_a_gguf_that_records_nfc_is_believed(tandem, tmp_path):
    tokenizer = trained("smollm")
    tokenizer.normalizer = norm.NFC()
    model = samples.save_gguf(
        tokenizer,
        tmp_path / "m.gguf",
        "smollm",
        lambda writer: writer.add_bool("tokenizer.ggml.normalizer.nfc", True),
    )
    assert_encodes_like(tandem, model, tokenizer)


@pytest.mark.parametrize("architecture", ["llama", "gemma3"])
def test_a_scored_gguf_encodes_as_sentencepiece_does(tandem, tmp_path, architecture):
    """Neither file says whether a space goes before the text."""
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(samples.training_texts()),
        model_writer=proto,
        model_type="bpe",
        vocab_size=2500,
        character_coverage=0.98,
        byte_fallback=True,
        add_dummy_prefix=architecture == "llama",
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
    )
    reference = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    ids = range(reference.vocab_size())
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", architecture)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([reference.id_to_piece(i) for i in ids])
    writer.add_token_scores([reference.get_score(i) for i in ids])
    writer.add_token_types([2, 3, 3] + [6 if reference.is_byte(i) else 1 for i in ids[3:]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    text = "".join(TEXTS)
    assert tokenize(tandem, tmp_path / "m.gguf", text, "--plain") == reference.encode(text)


@pytest.mark.parametrize("name", ["llama2", "mistral", "qwen2"])
@pytest.mark.parametrize("normalized", [False, True])
def test_added_tokens_follow_their_flags(tandem, tmp_path, name, normalized):
    tokenizer = trained(name)
    flags = {"[left]": {"lstrip": True}, "[right]": {"rstrip": True}, "word": {"single_word": True}}
    flags |= {"<|im_": {}, "e\u0301": {}, "你好": {"lstrip": True, "rstrip": True}}
    tokenizer.add_tokens([AddedToken(t, normalized=normalized, **f) for t, f in flags.items()])
    assert_encodes_like(tandem, samples.save_folder(tokenizer, tmp_path), tokenizer)


BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
VARIATIONS = {
    **{form: ("smollm", "normalizer", getattr(norm, form)()) for form in ("NFD", "NFKC", "NFKD")},
    **{
        f"split {behavior} {invert}": (
            "smollm",
            "pre_tokenizer",
            pre.Sequence([pre.Split(Regex(r"\s|\p{N}+"), behavior, invert), BYTES]),
        )
        for behavior in BEHAVIORS
        for invert in (False, True)
    },
    "split on text": ("smollm", "pre_tokenizer", pre.Sequence([pre.Split(".", "isolated"), BYTES])),
    "runs of digits": ("smollm", "pre_tokenizer", pre.Sequence([pre.Digits(), BYTES])),
    "prefix space": ("smollm", "pre_tokenizer", pre.ByteLevel(add_prefix_space=True)),
    "metaspace always": ("mistral", "pre_tokenizer", pre.Metaspace()),
    "metaspace never": ("mistral", "pre_tokenizer", pre.Metaspace(prepend_scheme="never")),
    "eos too": (
        "llama2",
        "post_processor",
        processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]),
    ),
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_other_supported_steps_act_as_in_tokenizers(tandem, tmp_path, variation):
    name, stage, step = VARIATIONS[variation]
    tokenizer = trained(name)
    setattr(tokenizer, stage, step)
    assert_encodes_like(tandem, samples.save_folder(tokenizer, tmp_path), tokenizer)


@pytest.mark.parametrize("fuse", [False, True])
def test_unknown_characters_become_the_unknown_token(tandem, tmp_path, fuse):
    tokenizer = trained("llama2")
    tokenizer.model.byte_fallback = False
    tokenizer.model.fuse_unk = fuse
    assert_encodes_like(tandem, samples.save_folder(tokenizer, tmp_path), tokenizer)


@pytest.mark.parametrize("model", [MINI_LM, MULTILINGUAL])
def test_real_encoders_agree_with_tokenizers_from_either_format(tandem, hub_model, tmp_path, model):
    folder = hub_model(model)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert_frames_like(tandem, folder, reference)
    assert_frames_like(tandem, samples.save_encoder_gguf(reference, tmp_path / "m.gguf"), reference)


def test_a_character_map_before_a_replace_acts_as_in_bge_m3(tandem, hub_model, tmp_path):
    real = Tokenizer.from_file(str(hub_model(MULTILINGUAL) / "tokenizer.json"))
    tokenizer = encoder("unigram with bytes")
    tokenizer.normalizer = norm.Sequence([real.normalizer, norm.Replace(Regex(" {2,}"), " ")])
    assert_frames_like(tandem, samples.save_folder(tokenizer, tmp_path), tokenizer)


ENCODER_STEPS = {
    "as trained": ("decoder", None),
    "uncased": ("normalizer", norm.BertNormalizer()),
    "accents kept": ("normalizer", norm.BertNormalizer(strip_accents=False)),
    "accents only": ("normalizer", norm.BertNormalizer(False, False, True, False)),
    "lower, strip": ("normalizer", norm.Sequence([norm.Lowercase(), norm.Strip()])),
    "strip right": ("normalizer", norm.Strip(left=False)),
    "no marks": ("normalizer", norm.Sequence([norm.NFKD(), norm.StripAccents()])),
    "replace runs": ("normalizer", norm.Replace(Regex(" {2,}"), "▁")),
    "words": ("pre_tokenizer", pre.Whitespace()),
    "spaces": ("pre_tokenizer", pre.WhitespaceSplit()),
    "template": (
        "post_processor",
        processors.TemplateProcessing("B $A", "B $A B:0 $B:1", [("B", 1)]),
    ),
}


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("variation", ENCODER_STEPS)
def test_encoder_steps_act_as_in_tokenizers(tandem, tmp_path, name, variation):
    tokenizer = encoder(name)
    setattr(tokenizer, *ENCODER_STEPS[variation])
    assert_frames_like(tandem, samples.save_folder(tokenizer, tmp_path), tokenizer)


@pytest.mark.parametrize("name", ["wordpiece", "unigram"])
def test_an_old_file_without_a_model_type_is_read(tandem, tmp_path, name):
    document = json.loads(encoder_json(name))
    del document["model"]["type"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    assert_frames_like(tandem, tmp_path, encoder(name))


def test_a_cased_wordpiece_gguf_keeps_case_and_accents(tandem, tmp_path):
    tokenizer = encoder("wordpiece")
    tokenizer.model.max_input_chars_per_word = 100
    assert_frames_like(tandem, samples.save_encoder_gguf(tokenizer, tmp_path / "m.gguf"), tokenizer)


def test_a_wordpiece_gguf_that_records_its_normalizer_is_believed(tandem, tmp_path):
    model = samples.save_encoder_gguf(
        encoder("wordpiece"),
        tmp_path / "m.gguf",
        edit=lambda writer: writer.add_bool("tokenizer.ggml.normalizer.lowercase", True),
    )
    upper, lower = samples.probe(tandem, model, [{"encode": "The CAFÉ"}, {"encode": "the cafe"}])
    assert upper == lower


def test_wordpiece_decodes_as_tokenizers_does(tandem, tmp_path):
    tokenizer = encoder("wordpiece")
    streams = [tokenizer.encode(text).ids for text in TEXTS]
    model = samples.save_folder(tokenizer, tmp_path)
    results = samples.probe(tandem, model, [{"decode": ids} for ids in streams])
    assert results == tokenizer.decode_batch(streams)


@pytest.mark.parametrize("model", [MINI_LM, MULTILINGUAL])
def test_encoders_take_linear_time_on_very_long_runs(tandem, hub_model, model):
    units = ["a", " ", ".", "\u0307\u0323", "\U0001f1eb", "\u0600", "\U000e0100", "\U00030000"]
    assert tokenize(tandem, hub_model(model), "".join(unit * 300_000 for unit in units))


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("wordpiece", "unk_token", "[NONE]", "'[NONE]' is not in 'vocab'"),
        ("unigram", "unk_id", 99_999, "'unk_id' is 99999"),
        ("unigram", "vocab", [["a"]], "not a token and its score"),
    ],
)
def test_a_damaged_encoder_model_is_refused(tandem, tmp_path, name, key, value, cause):
    document = json.loads(encoder_json(name))
    document["model"][key] = value
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    assert_refused(tandem("tokenize", tmp_path, check=False), "tokenizer.json", cause)


def test_merges_written_as_strings_and_a_bom_are_read(tandem, tmp_path):
    document = json.loads(trained_json("qwen2"))
    document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    (tmp_path / "tokenizer.json").write_text("\ufeff" + json.dumps(document))
    assert_encodes_like(tandem, tmp_path, trained("qwen2"))


@pytest.mark.parametrize("name", samples.PIPELINES)
def test_streamed_decoding_equals_tokenizers_decode(tandem, tmp_path, name):
    tokenizer = trained(name)
    streams = [tokenizer.encode(text).ids for text in TEXTS]
    if name in samples.GGUF_NAMES:
        rng = random.Random(2)
        streams += [rng.choices(range(tokenizer.get_vocab_size()), k=12) for _ in range(400)]
    model = samples.save_folder(tokenizer, tmp_path)
    results = samples.probe(tandem, model, [{"decode": ids} for ids in streams])
    assert results == tokenizer.decode_batch(streams)


@pytest.mark.parametrize("name", ["llama2", "qwen2", "tekken", "smollm"])
@pytest.mark.parametrize("unit", ["a", "A", " ", " \n", "7", "\u0307\u0323", "<|im_"], ids=ascii)
def test_a_very_long_run_does_not_take_quadratic_time(tandem, tmp_path, name, unit):
    tokenizer = trained(name)
    text = unit * (500_000 // len(unit.encode()))
    ids = tokenize(tandem, samples.save_folder(tokenizer, tmp_path), text, "--plain")
    assert sorted(tokenizer.decode(ids)) == sorted(text)  # NFC reorders the accents.


@pytest.mark.parametrize(
    ("stage", "step", "named"),
    [
        ("normalizer", norm.Sequence([norm.NFC(), norm.Nmt()]), "'Nmt'"),
        ("normalizer", norm.Replace(Regex(" *"), " "), "can match no text"),
        ("pre_tokenizer", pre.UnicodeScripts(), "'UnicodeScripts'"),
        ("pre_tokenizer", pre.Split(Regex(r"[\p{L}&&[^a]]"), "isolated"), "&&"),
        ("post_processor", processors.TemplateProcessing("$A $A"), "exactly one $A"),
        ("model", models.WordLevel({"a": 0}, "a"), "'WordLevel'"),
        ("model", models.BPE({"a": 0}, [], dropout=0.1), "'dropout'"),
        ("model", models.BPE({"a": 0}, [], end_of_word_suffix="</w>"), "'end_of_word_suffix'"),
    ],
)
def test_an_unsupported_step_is_refused_by_name(tandem, tmp_path, stage, step, named):
    tokenizer = trained("qwen2")
    setattr(tokenizer, stage, step)
    done = tandem("tokenize", samples.save_folder(tokenizer, tmp_path), check=False)
    assert_refused(done, "tokenizer.json", named, "not supported")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[" * 100_000 + "]" * 100_000, "not valid JSON"),
        (lambda text: "{}", "'model' is missing"),
        (lambda text: text.replace('"vocab":{', '"vocab":{"zz":-1,'), "token id -1"),
        (lambda text: text.replace('"vocab":{', '"vocab":{"zz":5,'), "two tokens have the id 5"),
        (lambda text: text.replace('"merges":[', '"merges":[["no","such"],'), "'such'"),
        (lambda text: text.replace('"merges":[', '"merges":[7,'), "'merges' has the wrong type"),
    ],
)
def test_a_damaged_file_gets_one_line_that_names_the_cause(tandem, tmp_path, damage, cause):
    (tmp_path / "tokenizer.json").write_text(damage(trained_json("qwen2")))
    assert_refused(tandem("tokenize", tmp_path, check=False), "tokenizer.json", cause)


def test_an_unknown_gguf_pre_name_is_refused(tandem, tmp_path):
    model = samples.save_gguf(trained("qwen2"), tmp_path / "m.gguf", "novel")
    assert_refused(tandem("tokenize", model, check=False), "m.gguf", "'novel'")


def test_a_gguf_that_names_no_pre_tokenizer_is_refused_unless_its_vocabulary_tells(
    tandem, tmp_path
):
    model = samples.save_gguf(trained("qwen2"), tmp_path / "m.gguf", "default")
    assert_refused(tandem("tokenize", model, check=False), "does not name its pre-tokenizer")
    llama = trained("llama3")
    llama.add_special_tokens(["<|start_header_id|>"])
    text = "It's 1234567 (or so).\n\n"
    named, unnamed = (
        tandem(
            "tokenize", samples.save_gguf(llama, tmp_path / f"{name}.gguf", name), input=text
        ).stdout
        for name in ["llama-bpe", "default"]
    )
    assert unnamed == named


def test_a_gguf_token_id_beyond_its_vocabulary_is_refused(tandem, tmp_path):
    path = tmp_path / "m.gguf"
    samples.save_gguf(trained("qwen2"), path, "qwen2", lambda w: w.add_eot_token_id(99_999))
    assert_refused(tandem("tokenize", path, check=False), "m.gguf", "eot_token_id is 99999")


@pytest.mark.parametrize(
    ("data", "cause"), [(b"caf\xe9 au lait", "offset 3"), ("hi".encode("utf-16"), "UTF-16")]
)
def test_input_in_another_encoding_is_refused(tandem, tmp_path, data, cause):
    model = samples.save_folder(trained("qwen2"), tmp_path)
    assert_refused(tandem("tokenize", model, input=data, check=False), "Standard input", cause)
