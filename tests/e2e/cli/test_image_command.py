"""`tandem image` and `tandem bench image`, and the files that they load."""

import json
import os
import pty
import subprocess

import pytest
from hub_fixtures import contents
from image_cases import CASES, KEPT, LEAST_PSNR, PIPELINES, draw, expected_file, psnr
from image_fixtures import LCM, SD1, changed_copy
from mock_hub import REPO
from PIL import Image
from serve_fixtures import MINIATURE


@pytest.mark.parametrize("case", [case for case, (model, _) in CASES.items() if model in KEPT])
def test_it_draws_what_diffusers_drew(tandem, tmp_path, case):
    model, settings = CASES[case]
    picture = draw(tandem, PIPELINES / model, settings, tmp_path)
    assert psnr(picture, Image.open(expected_file(case))) >= LEAST_PSNR


def test_another_scheduler_and_a_cameras_photo_leave_the_models_defaults(tandem, tmp_path):
    def settings(*flags):
        done = tandem("image", LCM, "-p", "a", "--json", "-o", tmp_path / "out.png", *flags)
        return json.loads(done.stdout)["settings"]

    usual = settings("--size", "128x128")
    other = settings("--scheduler", "euler", "--size", "128x128", "--seed", -1)
    assert other | {"seed": 0, "scheduler": "lcm"} == usual | {"seed": 0}
    Image.new("RGB", (2000, 2000)).save(tmp_path / "photo.jpg")
    assert settings("-i", tmp_path / "photo.jpg")["size"] == settings()["size"]


def test_a_png_carries_what_it_takes_to_draw_it_again(tandem, tmp_path):
    prompt = 'a "cat" <|endoftext|>\n猫'
    done = tandem("image", SD1, "-p", prompt, "--steps", 2, "-o", tmp_path / "a.png", "--json")
    first = Image.open(tmp_path / "a.png")
    settings = json.loads(first.text["tandem"])
    assert settings == json.loads(done.stdout)["settings"]
    assert (settings["version"], settings["prompt"], settings["size"]) == (1, prompt, "64x64")
    again = ["--seed", settings["seed"], "--scheduler", settings["scheduler"], "--eager", "-t", 1]
    tandem("image", SD1, "-p", prompt, "--steps", 2, *again, "-o", tmp_path / "b.png")
    assert (tmp_path / "b.png").read_bytes() == (tmp_path / "a.png").read_bytes()


def test_a_terminal_gets_a_progress_bar(tandem, tmp_path):
    screen, theirs = pty.openpty()
    command = [tandem.path, "image", LCM, "-p", "a", "-o", tmp_path / "a.JPG"]
    subprocess.run(command, stderr=theirs, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert "[===" in shown and "step 4 of 4" in shown and "decoding" in shown
    assert Image.open(tmp_path / "a.JPG").format == "JPEG"


def test_files_saved_on_windows_read_the_same(tandem, tmp_path):
    copy = changed_copy(tmp_path, "model_index.json")
    for file in [*copy.rglob("*.json"), *copy.rglob("*.txt")]:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n")
    picture = draw(tandem, copy, CASES["sd1-euler"][1], tmp_path)
    assert psnr(picture, Image.open(expected_file("sd1-euler"))) >= LEAST_PSNR


def failure(tandem, *words):
    done = tandem(*words, check=False)
    assert done.stdout == ""
    return done.returncode, done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("file", "settings", "named"),
    [
        (
            "model_index.json",
            {"_class_name": "StableDiffusionXLPipeline"},
            "StableDiffusionXLPipeline",
        ),
        ("model_index.json", {"scheduler": ["diffusers", "UniPCMultistepScheduler"]}, "UniPC"),
        ("unet/config.json", {"in_channels": 9}, "inpainting"),
        ("unet/config.json", {"addition_embed_type": "text_time"}, "addition_embed_type"),
        ("unet/config.json", {"down_block_types": ["AttnDownBlock2D"] * 3}, "AttnDownBlock2D"),
        ("unet/config.json", {"block_out_channels": [8, 16, 24]}, "calls for [24, 16, 3, 3]"),
        ("unet/config.json", {"mid_block_type": None}, "norm.bias' has no place in an image model"),
        ("unet/config.json", {"attention_head_dim": 3}, "attention_head_dim"),
        ("vae/config.json", {"latent_channels": 16}, "16 channels"),
        ("text_encoder/config.json", {"vocab_size": 100}, "only 100"),
        ("scheduler/scheduler_config.json", {"prediction_type": "sample"}, "prediction_type"),
        ("scheduler/scheduler_config.json", {"skip_prk_steps": False}, "--scheduler pndm"),
    ],
)
def test_what_it_does_not_implement_is_refused_by_name(tandem, tmp_path, file, settings, named):
    model = changed_copy(tmp_path, file, **settings)
    status, message = failure(tandem, "image", model, "-p", "a", "-o", tmp_path / "a.png")
    assert status == 1 and named in message
    assert not (tmp_path / "a.png").exists()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--size", "100x64"], "multiple of 8"),
        (["--size", "512"], "512x512"),
        (["--size", "4096x4096"], "--max-generated-image-size"),
        (["--steps", 0], "--steps"),
        (["--guidance", "nan"], "--guidance"),
        (["--seed", -2], "--seed"),
        (["--strength", 0.5], "--image"),
        (["--guidance", 1, "--negative-prompt", "a"], "no effect"),
        (["--negative-prompt", "a " * 76], "--truncate-prompt"),
        (["--scheduler", "lcm", "--steps", 51], "only 50 steps"),
    ],
)
def test_wrong_usage_is_named(tandem, tmp_path, flags, named):
    status, message = failure(tandem, "image", SD1, "-p", "a", "-o", tmp_path / "a.png", *flags)
    assert status == 2 and named in message


def test_a_model_of_the_other_type_is_named_as_such(tandem, tmp_path):
    assert (
        "no image model" in failure(tandem, "image", MINIATURE, "-p", "a", "-o", tmp_path / "a")[1]
    )
    assert "'tandem image'" in failure(tandem, "run", SD1, "-p", "a")[1]
    assert (
        "takes no --kv-memory" in failure(tandem, "serve", SD1, "--port", 0, "--kv-memory", "1G")[1]
    )
    assert "takes no --steps" in failure(tandem, "serve", MINIATURE, "--port", 0, "--steps", 2)[1]


def test_from_the_hub_it_takes_only_the_fp16_weights_and_asks_once(hub, user, tmp_path):
    files = contents(SD1)
    others = [
        "v1-5.safetensors",
        "unet/diffusion_pytorch_model.safetensors",
        "safety_checker/a.bin",
    ]
    hub.publish(files | dict.fromkeys(others, b"unwanted"))
    words = ["image", REPO, "-p", "a", "--steps", 1, "-o", tmp_path / "a.png"]
    user.run(*words)
    asked = len(hub.log)
    user.run(*words)
    assert len(hub.log) == asked
    assert contents(user.pull()) == files


def test_an_autoencoder_comes_from_the_hub_by_itself(hub, user, tmp_path):
    hub.publish(contents(LCM / "vae"))
    done = user.run("image", SD1, "--vae", REPO, "-p", "a", "--steps", 1, "-o", tmp_path / "a.png")
    assert "TAESD" in done.stderr


def test_another_pipeline_is_refused_before_its_weights_are_fetched(hub, user, tmp_path):
    hub.publish(contents(changed_copy(tmp_path, "model_index.json", _class_name="FluxPipeline")))
    assert "FluxPipeline" in user.refusal()
    assert hub.downloads() == []


def test_the_benchmark_times_each_part_and_its_results_compare(tandem, tmp_path):
    tandem("bench", "image", SD1, "--rounds", 2, "-o", tmp_path / "a.json")
    result = json.loads((tmp_path / "a.json").read_text())
    assert (result["config"]["steps"], result["config"]["size"]) == (4, "64x64")
    assert len(result["per_step"]) == 2
    for step in result["per_step"]:
        parts = [step[name] for name in ("text_ms", "denoise_ms", "decode_ms")]
        assert min(parts) > 0 and sum(parts) == pytest.approx(step["step_ms"])
    assert "decode_ms" in tandem("bench", "compare", *[tmp_path / "a.json"] * 2).stdout
