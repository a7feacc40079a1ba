"""Times the speculators library's training step on the batch of `tandem bench train --synthetic`.

Its own trainer needs a GPU, so this repeats that trainer's step with its models and optimisers.
"""

import argparse
import json
import resource
import statistics
import time

import torch
from speculators.train.optimizers import build_optimizers
from speculators.train.trainer import TrainerConfig
from speculators_models import loss_settings, new_draft

# As tandem's defaults.
SHAPES = {
    "eagle3": {"layers": 1, "fc_norm": True, "norm_output": True},
    "dflash": {"layers": 2, "block_size": 8},
}
LOSSES = {"eagle3": "kl_div", "dflash": "ce"}


def synthetic_batch(rows: int, width: int, tokens: int, dtype: torch.dtype) -> dict:
    return {
        "hidden_states": torch.randn(1, rows, 3 * width, dtype=dtype),
        "verifier_last_hidden_states": torch.randn(1, rows, width, dtype=dtype),
        "input_ids": torch.randint(tokens, (1, rows)),
        "loss_mask": torch.ones(1, rows, dtype=torch.bool),
        "position_ids": torch.arange(1, rows + 1)[None],
        "document_ids": torch.zeros(1, rows, dtype=torch.long),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--type", choices=SHAPES, default="eagle3")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa")
    parser.add_argument("--draft-vocab-size", type=int, default=32000)
    parser.add_argument("--total-seq-len", type=int, default=2048)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--warmup", type=int, default=2)
    parser.add_argument("--steps", type=int, default=10)
    flags = parser.parse_args()
    torch.set_num_threads(flags.threads)
    dtype = getattr(torch, flags.dtype)

    vocabulary = torch.arange(flags.draft_vocab_size)
    shape = SHAPES[flags.type] | {"draft_attn_impl": flags.attention}
    draft = new_draft(flags.type, flags.model, vocabulary, **shape).float().train()
    optimizers = build_optimizers(draft, TrainerConfig(3e-4, 1, "", optimizer="muon", muon_lr=3e-3))
    batch = synthetic_batch(
        flags.total_seq_len, draft.hidden_size, draft.verifier_vocab_size, dtype
    )
    settings = loss_settings(draft, LOSSES[flags.type])

    steps = []
    for _ in range(flags.warmup + flags.steps):
        marks = [time.perf_counter()]
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=dtype == torch.bfloat16):
            _, loss, _ = draft(**batch, **settings)
        marks.append(time.perf_counter())
        draft.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(draft.parameters(), 1.0)
        marks.append(time.perf_counter())
        for optimizer in optimizers:
            optimizer.step()
        steps.append([*marks, time.perf_counter()])

    spans = {"step_ms": (0, 3), "fwd_ms": (0, 1), "bwd_ms": (1, 2), "opt_ms": (2, 3)}
    result = {
        name: round(1000 * statistics.median(one[b] - one[a] for one in steps[flags.warmup :]))
        for name, (a, b) in spans.items()
    }
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps(result | {"peak_mib": peak}))


if __name__ == "__main__":
    main()
