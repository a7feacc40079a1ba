"""Random pipelines that diffusers makes and saves: miniatures, and one of SD 1.5's size."""

import json
import os
import shutil
from pathlib import Path

import diffusers
import safetensors.torch
import tokenizers
import torch
import transformers

BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
# These match the published files, which leave the spacing to each scheduler.
SD1_SCHEDULER = BETAS | {"skip_prk_steps": True, "set_alpha_to_one": False, "steps_offset": 1}
SD1_SCHEDULER |= {"clip_sample": False}
SD2_SCHEDULER = SD1_SCHEDULER | {"prediction_type": "v_prediction"}
TURBO_SCHEDULER = SD1_SCHEDULER | {"timestep_spacing": "trailing"}
MERGES = ["c a", "ca t</w>", "t h", "th e</w>", "o n</w>", "r e", "re d</w>", "! !</w>", "' s</w>"]
START, END = "<|startoftext|>", "<|endoftext|>"
OLD_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}


def unet(widths, context, **settings):
    attending = len(widths) - 1
    blocks = {
        "down_block_types": ["CrossAttnDownBlock2D"] * attending + ["DownBlock2D"],
        "up_block_types": ["UpBlock2D"] + ["CrossAttnUpBlock2D"] * attending,
    }
    usual = {"sample_size": 8, "layers_per_block": 1, "norm_num_groups": 4, "attention_head_dim": 2}
    return diffusers.UNet2DConditionModel(
        block_out_channels=widths, cross_attention_dim=context, **blocks, **usual | settings
    )


def vae(widths, **settings):
    return diffusers.AutoencoderKL(
        block_out_channels=widths,
        down_block_types=["DownEncoderBlock2D"] * len(widths),
        up_block_types=["UpDecoderBlock2D"] * len(widths),
        **{"norm_num_groups": 4} | settings,
    )


def taesd(width):
    return diffusers.AutoencoderTiny(
        encoder_block_out_channels=[width] * 4, decoder_block_out_channels=[width] * 4
    )


def clip(width, activation, layers=2, heads=2, vocabulary=528):
    config = transformers.CLIPTextConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        hidden_act=activation,
        bos_token_id=0,
        eos_token_id=2,
    )
    return transformers.CLIPTextModel(config)


def sd2_parts(**settings):
    settings |= {"use_linear_projection": True, "attention_head_dim": [1, 3, 4]}
    return {
        "text_encoder": clip(48, "gelu"),
        "unet": unet([40, 72, 96], 48, layers_per_block=2, **settings),
        "vae": vae([12, 36, 40, 40], layers_per_block=2),
    }


# Each gives the components, the scheduler's class and settings, and the type of the weights.
RECIPES = {
    "sd1": lambda: (
        {
            "text_encoder": clip(16, "quick_gelu"),
            "unet": unet([8, 16, 16], 16),
            "vae": vae([8, 8, 8, 12]),
        },
        ("PNDMScheduler", SD1_SCHEDULER),
        torch.float16,
    ),
    "sd2": lambda: (sd2_parts(), ("DDIMScheduler", SD2_SCHEDULER), torch.float32),
    "turbo": lambda: (
        sd2_parts(mid_block_type=None),
        ("EulerDiscreteScheduler", TURBO_SCHEDULER),
        torch.bfloat16,
    ),
    "lcm": lambda: (
        {
            "text_encoder": clip(12, "gelu"),
            "unet": unet([8, 12], 12, time_cond_proj_dim=16, use_linear_projection=True),
            "vae": taesd(8),
        },
        ("LCMScheduler", BETAS),
        torch.float16,
    ),
    "full-size": lambda: (
        {
            "text_encoder": clip(768, "quick_gelu", layers=12, heads=12, vocabulary=49408),
            "unet": diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768),
            "vae": vae([128, 256, 512, 512], layers_per_block=2, norm_num_groups=32),
        },
        ("PNDMScheduler", SD1_SCHEDULER),
        torch.float16,
    ),
}


def randomise(model, dtype):
    """Norms would start at 1 and biases near 0, which would hide mistakes."""
    random = torch.Generator().manual_seed(0)
    state = {}
    for name, tensor in model.state_dict().items():
        # Integers, since normal draws differ in their last bits from one CPU to another.
        noise = torch.randint(-1000, 1001, tensor.shape, generator=random, dtype=torch.int16) / 1000
        if name.endswith("bias"):
            state[name] = (0.2 * noise).to(dtype)
        elif tensor.ndim == 1:
            state[name] = (1 + 0.4 * noise).to(dtype)
        else:
            state[name] = (1.7 * noise / tensor[0].numel() ** 0.5).to(dtype)
    model.load_state_dict(state, assign=True)


def save_tokenizer(folder, padding, as_one_file):
    folder.mkdir()
    characters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    texts = [*characters, *(one + "</w>" for one in characters)]
    texts += [*(merge.replace(" ", "") for merge in MERGES), START, END]
    (folder / "vocab.json").write_text(json.dumps({text: id for id, text in enumerate(texts)}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]))
    (folder / "special_tokens_map.json").write_text(json.dumps({"pad_token": padding}))
    settings = {"model_max_length": 77, "pad_token": END, "tokenizer_class": "CLIPTokenizer"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if as_one_file:
        tokenizer = transformers.CLIPTokenizer.from_pretrained(folder)
        shutil.rmtree(folder)
        tokenizer.save_pretrained(folder)


def rename_tensors(file, rename):
    tensors = safetensors.torch.load(file.read_bytes())
    renamed = {rename(name): tensor for name, tensor in tensors.items()}
    safetensors.torch.save_file(renamed, file, {"format": "pt"})


def old_vae_name(name):
    for new, old in OLD_NAMES.items():
        name = name.replace(new, old)
    return name


def save(name, folder):
    """Replaces `folder`."""
    with torch.device("meta"):
        parts, (scheduler, settings), dtype = RECIPES[name]()
    shutil.rmtree(folder, ignore_errors=True)
    index = {
        "_class_name": "LatentConsistencyModelPipeline"
        if name == "lcm"
        else "StableDiffusionPipeline",
        "requires_safety_checker": False,
        "safety_checker": [None, None],
        "feature_extractor": [None, None],
        "scheduler": ["diffusers", scheduler],
        "tokenizer": ["transformers", "CLIPTokenizer"],
    }
    for part, model in parts.items():
        randomise(model, dtype)
        model.save_pretrained(folder / part, variant=variant_of(name))
        index[part] = [type(model).__module__.partition(".")[0], type(model).__name__]
    # Use the published files' names, which today's libraries read but no longer write.
    if name in ("sd1", "full-size"):
        file = folder / "text_encoder/model.fp16.safetensors"
        rename_tensors(file, lambda key: "text_model." + key.removeprefix("text_model."))
    if name == "sd2":
        rename_tensors(folder / "vae/diffusion_pytorch_model.safetensors", old_vae_name)
    save_tokenizer(folder / "tokenizer", "!" if name in ("sd2", "turbo") else END, name == "lcm")
    (folder / "scheduler").mkdir()
    settings = {"_class_name": scheduler} | settings
    (folder / "scheduler/scheduler_config.json").write_text(json.dumps(settings, indent=2) + "\n")
    (folder / "model_index.json").write_text(json.dumps(index, indent=2) + "\n")


def variant_of(name):
    return "fp16" if name in ("sd1", "full-size") else None


def full_size():
    """Returns the folder of a pipeline of SD 1.5's size: 2 GB, kept outside the checkout."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    folder = cache / f"tandem/sd15-shapes-{diffusers.__version__}"
    if not (folder / "model_index.json").exists():
        save("full-size", folder)
    return folder


def load(folder):
    """Loads the pipeline in f32, whatever the files hold."""
    variant = "fp16" if any(Path(folder).glob("unet/*.fp16.*")) else None
    pipeline = diffusers.DiffusionPipeline.from_pretrained(
        folder, variant=variant, dtype=torch.float32
    )
    assert {pipeline.unet.dtype, pipeline.vae.dtype, pipeline.text_encoder.dtype} == {torch.float32}
    pipeline.set_progress_bar_config(disable=True)
    return pipeline
