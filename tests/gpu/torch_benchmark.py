"""torch_benchmark.py DEVICE LAYERS HIDDEN FFN HEADS KV_HEADS VOCABULARY PROMPT STREAMS REPEATS

The work of benchmark.cpp in PyTorch: bf16, with merged projections, fused attention and CUDA
graphs, but not compiled. Prints JSON, or exits with CANNOT_RUN.
"""

import json
import statistics
import sys
import time

CANNOT_RUN = 77

try:
    import torch
    from torch.nn import functional
except (ImportError, OSError) as error:
    print(error)
    sys.exit(CANNOT_RUN)


class Llama:
    def __init__(self, layers, hidden, ffn, heads, kv_heads, vocabulary, positions, streams):
        def matrix(rows, columns):
            return torch.randn(rows, columns, dtype=torch.bfloat16).mul_(columns**-0.5)

        self.heads, self.kv_heads, head_dim = heads, kv_heads, hidden // heads
        self.embedding, self.output = matrix(vocabulary, hidden), matrix(vocabulary, hidden)
        shapes = [
            ((heads + 2 * kv_heads) * head_dim, hidden),
            (hidden, hidden),
            (2 * ffn, hidden),
            (hidden, ffn),
        ]
        self.layers = [[matrix(*shape) for shape in shapes] for _ in range(layers)]
        self.gain = torch.ones(hidden, dtype=torch.bfloat16)
        self.cache = torch.randn(
            layers, 2, streams, kv_heads, positions, head_dim, dtype=torch.bfloat16
        )
        frequencies = 10000 ** -(torch.arange(0, head_dim, 2) / head_dim)
        angles = torch.outer(torch.arange(positions).float(), frequencies).repeat(1, 2)
        self.cos, self.sin = angles.cos().bfloat16(), angles.sin().bfloat16()

    def norm(self, x):
        return functional.rms_norm(x, self.gain.shape, self.gain, 1e-5)

    def forward(self, tokens, first):
        """Takes a whole prompt, or one token of each stream."""
        streams, rows = tokens.shape
        end = first + rows
        x = functional.embedding(tokens, self.embedding)
        for (qkv, out, gate_up, down), cache in zip(self.layers, self.cache, strict=True):
            heads = functional.linear(self.norm(x), qkv)
            heads = heads.view(streams, rows, -1, self.cos.shape[1]).transpose(1, 2)
            turned, v = heads.split([self.heads + self.kv_heads, self.kv_heads], 1)
            low, high = turned.chunk(2, -1)
            turned = (
                turned * self.cos[first:end] + torch.cat([-high, low], -1) * self.sin[first:end]
            )
            q, k = turned.split([self.heads, self.kv_heads], 1)
            keys, values = cache[:, :streams, :, :end]
            keys[:, :, first:], values[:, :, first:] = k, v
            attended = functional.scaled_dot_product_attention(
                q, keys, values, is_causal=rows > 1, enable_gqa=True
            )
            x = x + functional.linear(attended.transpose(1, 2).flatten(2), out)
            gate, up = functional.linear(self.norm(x), gate_up).chunk(2, -1)
            x = x + functional.linear(functional.silu(gate) * up, down)
        return functional.linear(self.norm(x[:, -1]), self.output).float()

    def decode_bytes(self):
        tensors = [self.output, self.cache[:, :, 0], *(m for layer in self.layers for m in layer)]
        return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def median_seconds(work, repeats, on_gpu):
    def once():
        start = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    once()
    return statistics.median(once() for _ in range(repeats))


def as_graph(forward):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        forward()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = forward()

    def replay():
        graph.replay()
        return logits

    return replay


def time_step(model, shape, first, repeats, on_gpu):
    tokens = torch.zeros(shape, dtype=torch.long)

    def forward():
        return model.forward(tokens, first)

    step = as_graph(forward) if on_gpu else forward
    on_host = torch.empty(step().shape, device="cpu", pin_memory=on_gpu)
    seconds = median_seconds(lambda: on_host.copy_(step()), repeats, on_gpu)
    assert on_host.isfinite().all()
    return seconds


def bandwidths(on_gpu):
    """In bytes a second: what a copy reads and writes, and what the memory's clock allows."""
    source = torch.zeros(1 << (30 if on_gpu else 20), dtype=torch.uint8)
    target = torch.empty_like(source)
    copied = 2 * source.numel() / median_seconds(lambda: target.copy_(source), 10, on_gpu)
    card = torch.cuda.get_device_properties(0) if on_gpu else None
    kilohertz, bits = (getattr(card, key, 0) for key in ("memory_clock_rate", "memory_bus_width"))
    return {"copy_bandwidth": copied, "nominal_bandwidth": 2e3 * kilohertz * bits / 8 or None}


def main():
    device, *sizes = sys.argv[1:]
    *shape, prompt, streams, repeats = map(int, sizes)
    on_gpu = device == "cuda"
    try:
        one = torch.ones(1, 1, 1, 8, dtype=torch.bfloat16, device=device)
        functional.scaled_dot_product_attention(one, one, one, enable_gqa=True).sum().item()
    except (AssertionError, RuntimeError, TypeError) as error:
        print(f"PyTorch {torch.__version__} cannot attend on '{device}':", *str(error).split())
        sys.exit(CANNOT_RUN)
    with torch.device(device), torch.inference_mode():
        result = {"version": torch.__version__, **bandwidths(on_gpu)}
        try:
            model = Llama(*shape, prompt + 1, streams)
            result["prefill"] = time_step(model, (1, prompt), 0, repeats // 8 + 1, on_gpu)
            result["decode"] = time_step(model, (1, 1), prompt, repeats, on_gpu)
            result["streams"] = time_step(model, (streams, 1), prompt, repeats, on_gpu)
        except torch.OutOfMemoryError:
            print("the GPU is out of memory")
            sys.exit(CANNOT_RUN)
    print(json.dumps({**result, "decode_bytes": model.decode_bytes()}))


if __name__ == "__main__":
    main()
