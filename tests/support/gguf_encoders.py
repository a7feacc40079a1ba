"""Converts an encoder's folder to an F32 GGUF file, by llama.cpp's conventions."""

import json

import gguf
import gguf_export

ARCHITECTURES = {
    "bert": "BERT",
    "xlm-roberta": "BERT",
    "nomic_bert": "NOMIC_BERT",
    "qwen3": "QWEN3",
}
HEAD = {"classifier.dense": "cls", "classifier.out_proj": "cls.output"}


def add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = [token["content"] for token in tokenizer["added_tokens"]]
    vocabulary = tokenizer["model"]["vocab"]
    if tokenizer["model"]["type"] == "Unigram":
        tokens = [token for token, _ in vocabulary]
        writer.add_tokenizer_model("t5")
        writer.add_token_scores([score for _, score in vocabulary])
        writer.add_add_space_prefix(True)
        writer.add_add_bos_token(True)
        writer.add_add_eos_token(True)
        first, last, unknown = "<s>", "</s>", "<unk>"
    else:
        tokens = [
            token if token in special else token[2:] if token.startswith("##") else f"▁{token}"
            for token in sorted(vocabulary, key=vocabulary.get)
        ]
        writer.add_tokenizer_model("bert")
        first, last, unknown = "[CLS]", "[SEP]", "[UNK]"
    kinds = gguf.TokenType
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if one in special else kinds.NORMAL for one in tokens])
    writer.add_bos_token_id(tokens.index(first))
    writer.add_eos_token_id(tokens.index(last))
    writer.add_sep_token_id(tokens.index(last))
    writer.add_unk_token_id(tokens.index(unknown))


def add_bert_shape(writer, config, skipped_positions):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"] - skipped_positions)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_token_type_count(config["type_vocab_size"])
    if rope := config.get("rope_parameters"):
        writer.add_rope_freq_base(rope["rope_theta"])


def export(folder, path, pooling=None):
    """`pooling` is a gguf.PoolingType's name. A reranker has none."""
    config = json.loads((folder / "config.json").read_text())
    kind = gguf.MODEL_ARCH[ARCHITECTURES[config["model_type"]]]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[kind])
    skipped = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
    is_decoder = kind == gguf.MODEL_ARCH.QWEN3
    if is_decoder:
        gguf_export.add_shape(writer, config)
        gguf_export.add_tokenizer(writer, folder, {"eos_token_id": 257}, "gpt-2")
        writer.add_add_eos_token(True)
    else:
        add_bert_shape(writer, config, skipped)
        add_tokenizer(writer, folder)
    if pooling:
        writer.add_pooling_type(gguf.PoolingType[pooling])
    names = gguf.get_tensor_name_map(kind, config["num_hidden_layers"])
    for original, values in gguf_export.read_tensors(folder).items():
        module, suffix = original.removeprefix("roberta.").rsplit(".", 1)
        if module.startswith("pooler.") or suffix == "position_ids":
            continue
        name = HEAD.get(module) or names.get_name(f"model.{module}" if is_decoder else module)
        writer.add_tensor(
            f"{name}.{suffix}", values[skipped:] if name == "position_embd" else values
        )
    gguf_export.finish(writer)
    return path
