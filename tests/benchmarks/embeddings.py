"""embeddings.py [THREADS]: texts a second, from tandem's server and from ONNX Runtime, in turns."""

import random
import statistics
import sys
import time

import huggingface_hub
import numpy as np
import onnxruntime
import tokenizers
from encoder_cases import MINILM, least_cosine
from fixtures import ROOT, Tandem
from servers import Server

ONNX_FILES = {"f32": "onnx/model.onnx", "q8": "onnx/model_quantized.onnx"}
TEXT_COUNT, LONGEST, ROUNDS = 200, 256, 7
BATCH_SIZES = [2, 4, 8, 32]


def mixed_texts(seed):
    """Passages of the licence, of 4 to 200 words, evenly spread on a logarithmic scale."""
    draw, words = random.Random(seed), (ROOT / "LICENSE").read_text().split() * 3
    lengths = [round(4 * 50 ** draw.random()) for _ in range(TEXT_COUNT)]
    return [" ".join(words[draw.randrange(len(words) - count) :][:count]) for count in lengths]


class Onnx:
    def __init__(self, file, threads):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", file)
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.tokenizer = tokenizers.Tokenizer.from_pretrained(MINILM)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(LONGEST)

    def embed(self, texts, batch_size):
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]
        order = np.argsort([len(ids) for ids in tokens])
        vectors = np.zeros((len(texts), 384), np.float32)
        for start in range(0, len(texts), batch_size):
            batch = order[start : start + batch_size]
            ids = np.zeros((len(batch), len(tokens[batch[-1]])), np.int64)
            for row, index in enumerate(batch):
                ids[row, : len(tokens[index])] = tokens[index]
            mask = (ids > 0).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            states = self.session.run(None, inputs)[0]
            vectors[batch] = (mask[:, None].astype(np.float32) @ states)[:, 0]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def ask(server, texts):
    reply = server.client.embeddings.create(
        model=MINILM, input=texts, extra_body={"truncate": True}
    )
    return np.float32([item.embedding for item in reply.data])


def speed(work, *arguments):
    time.sleep(0.3)  # For the other side's threads to stop spinning.
    start = time.perf_counter()
    work(*arguments)
    return TEXT_COUNT / (time.perf_counter() - start)


def main():
    threads = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    exact = None
    for weights, file in ONNX_FILES.items():
        onnx = Onnx(file, threads)
        with Server(
            Tandem(ROOT / "build/bin/tandem"), MINILM, "--weights", weights, "-t", threads
        ) as server:
            texts = mixed_texts(0)
            ours, theirs = ask(server, texts), onnx.embed(texts, BATCH_SIZES[0])
            exact = theirs if exact is None else exact
            _, size = max((speed(onnx.embed, texts, size), size) for size in 2 * BATCH_SIZES)
            rounds = [
                (speed(ask, server, texts), speed(onnx.embed, texts, size))
                for texts in map(mixed_texts, range(1, ROUNDS + 1))
            ]
        ratios = [a / b for a, b in rounds]
        a, b = np.median(rounds, axis=0)
        print(
            f"{weights}: tandem {a:.0f} texts/s, ONNX Runtime {b:.0f} in batches of {size}; ratio "
            f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}); "
            f"least cosines: {least_cosine(ours, exact):.5f} and {least_cosine(theirs, exact):.5f}"
        )


if __name__ == "__main__":
    main()
