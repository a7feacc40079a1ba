"""Writes a GGUF file with a large mixture's shapes and random Q4_K weights, for timing.

It has only a few layers, and a vocabulary in proportion, so the output matrix keeps its share.
"""

import argparse
from pathlib import Path

import gguf
import numpy as np
from shape_model import add_tokenizer

TYPES = gguf.GGMLQuantizationType
SIGMOID = gguf.ExpertGatingFuncType.SIGMOID


class Mixture:
    architecture, layers, vocabulary, width, heads = "", 0, 0, 0, 0
    experts, used, expert_size, has_shared_expert = 0, 0, 0, True

    def __init__(self, path):
        self.writer = gguf.GGUFWriter(path, self.architecture)
        self.random = np.random.default_rng(0)

    def keys(self, **values):
        for name, value in values.items():
            getattr(self.writer, f"add_{name}")(value)

    def matrix(self, name, *shape, gain=1.0):
        """Rows that do not divide into Q4_K's blocks get Q8_0, as quantisers give them."""
        spread = gain / shape[-1] ** 0.5
        kind = TYPES.Q4_K if shape[-1] % 256 == 0 else TYPES.Q8_0
        values, size = gguf.GGML_QUANT_SIZES[kind]
        count = int(np.prod(shape)) // values
        words = self.random.bit_generator.random_raw((count * size + 7) // 8)
        blocks = words.view(np.uint8)[: count * size].reshape(count, size)
        if kind == TYPES.Q4_K:
            # Each group's scale and minimum are 8, and its codes deviate by 4.6 from 7.5.
            step = spread / (8 * 4.6)
            blocks[:, :4] = np.array([step, 7.5 * step], np.float16).view(np.uint8)
            blocks[:, 4:16] = [8] * 8 + [0x88] * 4
        else:
            blocks[:, 2:] |= 1  # No quantiser writes -128.
            blocks[:, :2] = np.array([spread / 74], np.float16).view(np.uint8)
        self.writer.add_tensor(f"{name}.weight", blocks.reshape(*shape[:-1], -1), raw_dtype=kind)

    def floats(self, name, *shape):
        values = self.random.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        self.writer.add_tensor(name, values)

    def norm(self, name, size):
        self.writer.add_tensor(f"{name}.weight", np.ones(size, np.float32))

    def grouped_attention(self, block):
        for name, rows in ("q", self.heads * 128), ("k", 4 * 128), ("v", 4 * 128):
            self.matrix(f"{block}.attn_{name}", rows, self.width)
        self.norm(f"{block}.attn_q_norm", 128)
        self.norm(f"{block}.attn_k_norm", 128)
        self.matrix(f"{block}.attn_output", self.width, self.heads * 128)

    def write(self, layers, experts):
        self.keys(file_type=gguf.LlamaFileType.MOSTLY_Q4_K_S, block_count=layers)
        self.keys(context_length=131072, embedding_length=self.width, head_count=self.heads)
        self.keys(feed_forward_length=2 * self.width, rope_freq_base=1e6, layer_norm_rms_eps=1e-6)
        self.keys(expert_count=experts, expert_used_count=self.used)
        self.keys(expert_feed_forward_length=self.expert_size)
        if self.has_shared_expert:
            self.keys(expert_shared_count=1, expert_gating_func=SIGMOID, expert_weights_norm=True)
            self.keys(expert_weights_scale=2.0, leading_dense_block_count=0)
        self.own_keys()
        size = len(add_tokenizer(self.writer, self.vocabulary * layers // self.layers // 128 * 128))
        self.keys(vocab_size=size)
        # Large embeddings keep each token's routing its own.
        self.matrix("token_embd", size, self.width, gain=4 * self.width**0.5)
        self.norm("output_norm", self.width)
        self.matrix("output", size, self.width)
        inward, outward = (self.expert_size, self.width), (self.width, self.expert_size)
        for block in (f"blk.{layer}" for layer in range(layers)):
            self.norm(f"{block}.attn_norm", self.width)
            self.attention(block)
            self.norm(f"{block}.ffn_norm", self.width)
            self.floats(f"{block}.ffn_gate_inp.weight", experts, self.width)
            for name, shape in ("gate", inward), ("up", inward), ("down", outward):
                self.matrix(f"{block}.ffn_{name}_exps", experts, *shape)
                if self.has_shared_expert:
                    self.matrix(f"{block}.ffn_{name}_shexp", *shape)
            if self.has_shared_expert:
                self.writer.add_tensor(f"{block}.exp_probs_b.bias", np.zeros(experts, np.float32))
        self.writer.write_header_to_file()
        self.writer.write_kv_data_to_file()
        self.writer.write_tensors_to_file()
        self.writer.close()


class Glm5(Mixture):
    architecture, layers, vocabulary, width, heads = "glm-dsa", 78, 154880, 6144, 64
    experts, used, expert_size = 256, 8, 2048

    def own_keys(self):
        self.keys(head_count_kv=1, key_length=576, value_length=512, rope_dimension_count=64)
        self.keys(q_lora_rank=2048, kv_lora_rank=512, key_length_mla=256, value_length_mla=256)
        self.keys(indexer_head_count=32, indexer_key_length=128, indexer_top_k=2048)
        self.keys(expert_group_count=1, expert_group_used_count=1)

    def attention(self, block):
        self.matrix(f"{block}.attn_q_a", 2048, self.width)
        self.norm(f"{block}.attn_q_a_norm", 2048)
        self.matrix(f"{block}.attn_q_b", self.heads * 256, 2048)
        self.matrix(f"{block}.attn_kv_a_mqa", 576, self.width)
        self.norm(f"{block}.attn_kv_a_norm", 512)
        self.matrix(f"{block}.attn_k_b", self.heads, 512, 192)
        self.matrix(f"{block}.attn_v_b", self.heads, 256, 512)
        self.matrix(f"{block}.attn_output", self.width, self.heads * 256)
        self.matrix(f"{block}.indexer.attn_q_b", 32 * 128, 2048)
        self.matrix(f"{block}.indexer.attn_k", 128, self.width)
        self.norm(f"{block}.indexer.k_norm", 128)
        self.floats(f"{block}.indexer.k_norm.bias", 128)
        self.floats(f"{block}.indexer.proj.weight", 32, self.width)


class MiniMaxM3(Mixture):
    architecture, layers, vocabulary, width, heads = "minimax-m3", 60, 200064, 6144, 64
    experts, used, expert_size = 128, 4, 3072

    def own_keys(self):
        self.keys(head_count_kv=4, key_length=128, value_length=128, rope_dimension_count=64)
        self.keys(indexer_head_count=4, indexer_key_length=128, indexer_top_k=16)
        for key, value in ("block_size", 128), ("local_blocks", 1):
            self.writer.add_uint32(f"{self.architecture}.attention.indexer.{key}", value)

    def attention(self, block):
        self.grouped_attention(block)
        for name, rows in ("q", 4 * 128), ("k", 128):
            self.floats(f"{block}.indexer.{name}_proj.weight", rows, self.width)
            self.norm(f"{block}.indexer.{name}_norm", 128)


class DenseMiniMaxM3(MiniMaxM3):
    """ik_llama.cpp has no sparse attention for it, and refuses a file with its indexer."""

    attention = Mixture.grouped_attention


class Qwen3Moe(Mixture):
    architecture, layers, vocabulary, width, heads = "qwen3moe", 48, 151936, 2048, 32
    experts, used, expert_size, has_shared_expert = 128, 8, 768, False
    attention = Mixture.grouped_attention

    def own_keys(self):
        self.keys(head_count_kv=4, key_length=128, value_length=128)


SHAPES = {
    "glm-5": Glm5,
    "minimax-m3": MiniMaxM3,
    "minimax-m3-dense": DenseMiniMaxM3,
    "qwen3-30b-a3b": Qwen3Moe,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("file", type=Path)
    parser.add_argument("--layers", type=int, default=3, help="default: 3")
    parser.add_argument("--experts", type=int, help="fewer than the model has")
    options = parser.parse_args()
    shape = SHAPES[options.shape]
    options.file.parent.mkdir(parents=True, exist_ok=True)
    shape(options.file).write(options.layers, options.experts or shape.experts)


if __name__ == "__main__":
    main()
