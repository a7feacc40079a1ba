"""Makes a tiny random encoder of each kind, in the layout that the published ones have."""

import json
import string

import tokenizers
import torch
import transformers
from miniatures import randomise
from tokenizers import models, normalizers, pre_tokenizers, processors

LONGEST = 200  # More than two blocks of keys.
SHAPE = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SHAPE |= {"num_attention_heads": 2, "max_position_embeddings": 256}
BERT = SHAPE | {"layer_norm_eps": 1e-3}
ROBERTA = BERT | {"type_vocab_size": 1, "pad_token_id": 1}
QWEN3 = SHAPE | {"num_key_value_heads": 1, "head_dim": 32, "rms_norm_eps": 1e-3}
LETTERS = string.ascii_lowercase + string.digits
ALL_POOLINGS = ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens"]
ALL_POOLINGS += ["weightedmean_tokens", "lasttoken"]


def word_piece():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS, ".", ",", "?", "the"]
    tokens += [f"##{letter}" for letter in LETTERS]
    tokenizer = tokenizers.Tokenizer(
        models.WordPiece({token: index for index, token in enumerate(tokens)}, unk_token="[UNK]")
    )
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(tokens[:4])
    return tokenizer, "[PAD]", ["input_ids", "token_type_ids", "attention_mask"]


def unigram():
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(token, 0.0) for token in special] + [("▁the", -2.5), ("ee", -4.0)]
    pieces += [(letter, -3.0) for letter in "▁" + LETTERS]
    tokenizer = tokenizers.Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(special)
    return tokenizer, "<pad>", ["input_ids", "attention_mask"]


def byte_level():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate([*alphabet, "ab"])}
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    end = "<|endoftext|>"
    tokenizer.add_special_tokens([end])
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"$A {end}", pair=f"$A $B {end}", special_tokens=[(end, 257)]
    )
    return tokenizer, end, ["input_ids", "attention_mask"]


# The class, its settings, its tokenizer, how it pools, and whether it normalises.
RECIPES = {
    "bert": ("BertModel", BERT, word_piece, ALL_POOLINGS, False),
    "xlm-roberta": ("XLMRobertaModel", ROBERTA, unigram, ["cls_token"], True),
    "nomic-bert": ("NomicBertModel", BERT, word_piece, ["mean_tokens"], True),
    "qwen3": ("Qwen3Model", QWEN3, byte_level, ["lasttoken"], True),
    "bert-reranker": ("BertForSequenceClassification", BERT, word_piece, None, False),
    "xlm-roberta-reranker": ("XLMRobertaForSequenceClassification", ROBERTA, unigram, None, False),
}


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content) + "\n")


def save_stages(folder, poolings, normalizes):
    kinds = ["Transformer", "Pooling", "Normalize"][: 2 + normalizes]
    stages = [
        {
            "idx": i,
            "name": str(i),
            "path": f"{i}_{kind}" if i else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for i, kind in enumerate(kinds)
    ]
    write_json(folder / "modules.json", stages)
    modes = {f"pooling_mode_{mode}": mode in poolings for mode in ALL_POOLINGS}
    write_json(folder / "1_Pooling/config.json", modes | {"word_embedding_dimension": 32})
    settings = {"max_seq_length": LONGEST, "do_lower_case": folder.name == "xlm-roberta"}
    write_json(folder / "sentence_bert_config.json", settings)
    prompts = {"prompts": {"query": "ask: ", "document": ""}, "default_prompt_name": None}
    write_json(folder / "config_sentence_transformers.json", prompts)


def save(name, folder):
    class_name, settings, make_tokenizer, poolings, normalizes = RECIPES[name]
    tokenizer, padding, inputs = make_tokenizer()
    kind = getattr(transformers, class_name)
    labels = {} if poolings else {"num_labels": 1}
    model = kind(kind.config_class(vocab_size=tokenizer.get_vocab_size(), **settings, **labels))
    randomise(model)
    model.to(torch.float16).save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer.to_str() + "\n")
    own = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": padding}
    write_json(
        folder / "tokenizer_config.json",
        own | {"model_max_length": LONGEST, "model_input_names": inputs},
    )
    if poolings:
        save_stages(folder, poolings, normalizes)
