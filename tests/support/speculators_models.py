"""Drafts and batches as the speculators library makes them. Needs the `drafts` environment."""

import torch
from safetensors.torch import load_file
from speculators import DFlashDraftModel, Eagle3DraftModel, SpeculatorModel
from speculators.models.eagle3.data import shift_batch
from speculators.train.cli import create_transformer_layer_config
from speculators.train.data import CollateFn

CLASSES = {"eagle3": Eagle3DraftModel, "dflash": DFlashDraftModel}


def new_draft(kind, target, vocabulary, layers, window=2048, full=(), arch=None, **settings):
    """`vocabulary` holds the ids that it can draft, and `full` the layers with no window."""
    arch = arch or ("llama" if kind == "eagle3" else "qwen3")
    config = create_transformer_layer_config(str(target), layers, arch, None, window, list(full))
    kept = torch.zeros(config.vocab_size, dtype=torch.bool)
    kept[vocabulary] = True
    usual = {"draft_attn_impl": "sdpa", "norm_before_residual": True, "ttt_steps": 3}
    return CLASSES[kind].from_training_args(
        config,
        t2d=kept,
        d2t=vocabulary - torch.arange(len(vocabulary)),
        verifier_name_or_path=str(target),
        draft_vocab_size=len(vocabulary),
        **usual | {"mask_token_id": 1} | settings,
    )


def load_draft(folder):
    config = SpeculatorModel.config_class.from_pretrained(folder)
    config.transformer_layer_config._attn_implementation = "sdpa"
    return SpeculatorModel.from_pretrained(folder, config=config, dtype=torch.float32)


def loss_settings(draft, loss, weighting="dpace", max_anchors=256):
    """Returns the arguments of a training step, other than its batch."""
    return draft.get_trainer_kwargs(
        loss_fn=loss,
        loss_implementation="eager",
        ttt_steps=3,
        ttt_step_loss_decay=1.0,
        max_anchors=max_anchors,
        per_position_loss_weight="dpace" if weighting == "dpace" else "fixed-exp-decay",
    )[0]


def pack(kind, samples, rows):
    """A sample has `token_ids`, `loss_mask`, and `hidden_states` [length, taps + 1, width]."""
    items = [
        {
            "input_ids": sample["token_ids"],
            "hidden_states": sample["hidden_states"][:, :-1].flatten(1),
            "verifier_last_hidden_states": sample["hidden_states"][:, -1],
            "loss_mask": sample["loss_mask"],
            "lengths": torch.tensor([len(sample["token_ids"])]),
            "position_ids": torch.arange(len(sample["token_ids"])),
        }
        for sample in samples
    ]
    shift = shift_batch if kind == "eagle3" else None
    width = samples[0]["hidden_states"].shape[-1]
    batch = CollateFn(rows, width, dtype=torch.float32, preprocess=shift)(items)
    return {name: value for name, value in batch.items() if torch.is_tensor(value)}


def read_samples(folder):
    return [load_file(file) for file in sorted(folder.glob("hidden_states/*.safetensors"))]
