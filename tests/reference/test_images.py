"""Image models against diffusers. It also renews the pipelines and pictures in tests/data."""

import functools
import subprocess

import diffusers
import diffusers_models
import image_cases
import numpy as np
import pytest
import torch
from fixtures import ROOT
from image_cases import CASES, KEPT, LEAST_PSNR, PIPELINES, PROMPT, USUAL, draw, psnr
from PIL import Image

MODELS = ["sd1", "sd2", "turbo", "lcm"]
SCHEDULERS = {
    "pndm": diffusers.PNDMScheduler,
    "euler": diffusers.EulerDiscreteScheduler,
    "euler_a": diffusers.EulerAncestralDiscreteScheduler,
    "ddim": diffusers.DDIMScheduler,
    "dpmpp_2m": diffusers.DPMSolverMultistepScheduler,
    "dpmpp_2m_karras": diffusers.DPMSolverMultistepScheduler,
    "lcm": diffusers.LCMScheduler,
}
ARGUMENTS = {
    "prompt": "prompt",
    "negative-prompt": "negative_prompt",
    "steps": "num_inference_steps",
    "guidance": "guidance_scale",
    "strength": "strength",
}
PROMPTS = [
    "",
    PROMPT,
    "  THE\tcat\r\n ON 2024's (red:1.2) — I'LL we'd don't!",
    "Ca\u0301fe\u0301 ΣΊΣΥΦΟΣ İstanbul ß 猫の写真 🐈‍⬛ ½ x²\u00a0y\u3000z",
    "the cat " * 60,
]
torch.set_grad_enabled(False)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @functools.cache
    def saved(name):
        folder = PIPELINES / name if name in KEPT else tmp_path_factory.mktemp(name)
        diffusers_models.save(name, folder)
        return folder

    return saved


def run_part(folder, part, *inputs, size=(1, 1), number=0):
    """Tensors go in and come out as [1, channels, height, width], or as [1, positions, width]."""
    flat = [one.permute(0, 2, 3, 1) if getattr(one, "ndim", 0) == 4 else one for one in inputs]
    raw = b"".join(one.encode() if isinstance(one, str) else one.numpy().tobytes() for one in flat)
    command = [ROOT / "build/tests/dump_image_parts", folder, part, *size, number]
    done = subprocess.run(list(map(str, command)), input=raw, stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, np.float32)


def assert_close(name, ours, theirs):
    theirs = (theirs.permute(0, 2, 3, 1) if theirs.ndim == 4 else theirs).flatten().numpy()
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"\n{name}: the largest error is {error:.1e} of the largest value")
    assert error < 1e-4


def noise(*shape, seed=1):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("size", [(8, 8), (9, 11), (64, 64)])
@pytest.mark.parametrize("seed", [0, 42, 2**32 - 1])
def test_a_seed_gives_pytorchs_noise(size, seed):
    assert_close(
        "noise", run_part("", "noise", size=size, number=seed), noise(1, 4, *size, seed=seed)
    )


@pytest.mark.parametrize("name", MODELS)
def test_prompts_are_tokenized_and_encoded_alike(folder_of, name):
    pipeline = diffusers_models.load(folder_of(name))
    for prompt in PROMPTS:
        ids = pipeline.tokenizer(prompt, padding="max_length", truncation=True).input_ids
        assert run_part(folder_of(name), "tokens", prompt).tolist() == ids, prompt
    encoded, _ = pipeline.encode_prompt(PROMPT, "cpu", 1, False)
    assert_close(f"{name} CLIP", run_part(folder_of(name), "text", PROMPT), encoded)


def compare_unets(name, folder, size):
    pipeline = diffusers_models.load(folder)
    config = pipeline.unet.config
    latents, prompt = noise(1, 4, *size), noise(1, 77, config.cross_attention_dim, seed=2)
    guidance = None
    if width := config.time_cond_proj_dim:
        guidance = pipeline.get_guidance_scale_embedding(torch.tensor([4.0]), width)
    theirs = pipeline.unet(latents, torch.tensor(601.5), prompt, timestep_cond=guidance).sample
    assert_close(
        f"{name} UNet", run_part(folder, "unet", latents, prompt, size=size, number=601.5), theirs
    )


@pytest.mark.parametrize("size", [(16, 24), (13, 10)])
@pytest.mark.parametrize("name", MODELS)
def test_the_unet_matches(folder_of, name, size):
    compare_unets(name, folder_of(name), size)


def test_a_step_of_a_full_size_unet_matches():
    compare_unets("full-size", diffusers_models.full_size(), (64, 64))


@pytest.mark.parametrize(
    ("name", "size"), [*((name, (9, 12)) for name in MODELS), ("sd1", (100, 104))]
)
def test_the_autoencoder_matches_whole_and_in_tiles(folder_of, name, size):
    vae = diffusers_models.load(folder_of(name)).vae
    latents, colours = noise(1, 4, *size), noise(1, 3, 8 * size[0], 8 * size[1]).clamp(-1, 1)
    scale = vae.config.scaling_factor
    if size[0] * size[1] > 96 * 96:
        whole = vae.decode(latents / scale).sample
        vae.use_tiling, vae.tile_sample_min_size, vae.tile_latent_min_size = True, 512, 64
        assert not torch.allclose(whole, vae.decode(latents / scale).sample, atol=1e-3)
    ours = run_part(folder_of(name), "decode", latents, size=size)
    assert_close(f"{name} decoder", ours, vae.decode(latents / scale).sample)

    encoded = vae.encode(colours)
    seeded = torch.Generator().manual_seed(5)
    theirs = encoded.latents if name == "lcm" else encoded.latent_dist.sample(seeded)
    ours = run_part(folder_of(name), "encode", colours, size=colours.shape[2:], number=5)
    assert_close(f"{name} encoder", ours, theirs * scale)


def draw_with_diffusers(folder, settings):
    settings = USUAL | settings
    pipeline = diffusers_models.load(folder)
    arguments = {ARGUMENTS[key]: value for key, value in settings.items() if key in ARGUMENTS}
    if name := settings.get("scheduler"):
        karras = {"use_karras_sigmas": True} if name.endswith("karras") else {}
        pipeline.scheduler = SCHEDULERS[name].from_config(pipeline.scheduler.config, **karras)
    if "vae" in settings:
        pipeline.vae = diffusers.AutoencoderTiny.from_pretrained(PIPELINES / "lcm/vae").float()
    if "size" in settings:
        arguments["width"], arguments["height"] = map(int, settings["size"].split("x"))
    if "mask" in settings:
        pipeline = diffusers.AutoPipelineForInpainting.from_pipe(pipeline)
        arguments |= {"image": image_cases.start_image(), "mask_image": image_cases.mask()}
    elif "image" in settings:
        pipeline = diffusers.AutoPipelineForImage2Image.from_pipe(pipeline)
        arguments["image"] = image_cases.start_image()
    return pipeline(**arguments, generator=torch.Generator().manual_seed(settings["seed"])).images[
        0
    ]


@pytest.mark.parametrize("case", CASES)
def test_the_whole_pipeline_draws_the_same_picture(tandem, folder_of, tmp_path, case):
    name, settings = CASES[case]
    folder = folder_of(name)
    folder_of("lcm")
    theirs = draw_with_diffusers(folder, settings)
    figure = psnr(draw(tandem, folder, settings, tmp_path), theirs)
    other = psnr(
        draw(
            tandem,
            folder,
            settings | {"prompt": "x"} | ({"seed": 1} if case == "sd1-one-step" else {}),
            tmp_path,
        ),
        theirs,
    )
    print(f"\n{case}: {figure:.1f} dB, and {other:.1f} dB with another prompt")
    assert figure >= LEAST_PSNR
    assert other < 40

    kept = image_cases.expected_file(case)
    if name in KEPT and not (kept.exists() and psnr(Image.open(kept), theirs) > 60):
        kept.parent.mkdir(exist_ok=True)
        theirs.save(kept)


def test_a_scheduler_file_that_diffusers_saved_is_read(tandem, tmp_path):
    """It has every key, and one value that is not JSON."""
    diffusers_models.save("sd2", tmp_path / "model")
    pipeline = diffusers_models.load(tmp_path / "model")
    for name, kind in SCHEDULERS.items():
        extra = {"use_karras_sigmas": True} if name == "euler" else {}
        settings = diffusers_models.SD2_SCHEDULER | {"timestep_spacing": "leading"} | extra
        pipeline.scheduler = kind.from_config(settings)
        pipeline.save_pretrained(tmp_path / name)
        ours = draw(tandem, tmp_path / name, {"guidance": 2}, tmp_path)
        assert psnr(ours, draw_with_diffusers(tmp_path / name, {"guidance": 2})) >= LEAST_PSNR, name
