"""Images that tandem and diffusers both generate. tests/data has those of the KEPT models."""

import numpy as np
from fixtures import ROOT
from PIL import Image

PIPELINES = ROOT / "tests/data/pipelines"
KEPT = ("sd1", "lcm")
LEAST_PSNR = 45
PROMPT = "The cat's on a red mat!!"
SCHEDULERS = ["pndm", "euler", "euler_a", "ddim", "dpmpp_2m", "dpmpp_2m_karras", "lcm"]
USUAL = {"prompt": PROMPT, "seed": 42, "steps": 7}
EDIT = {"image": True, "strength": 0.75}
MASKED = {"image": True, "mask": True}

# Each case has a model, and its settings beyond USUAL under the names of `tandem image`'s flags.
CASES = {
    **{f"sd1-{name}": ("sd1", {"scheduler": name, "guidance": 3}) for name in SCHEDULERS},
    **{f"sd2-{name}": ("sd2", {"scheduler": name, "guidance": 3}) for name in SCHEDULERS},
    **{f"turbo-{name}": ("turbo", {"scheduler": name, "guidance": 1}) for name in SCHEDULERS},
    **{
        f"sd2-{name}-edit": ("sd2", {"scheduler": name, "guidance": 2} | EDIT)
        for name in SCHEDULERS
    },
    **{
        f"sd2-{name}-mask": ("sd2", {"scheduler": name, "guidance": 2} | MASKED)
        for name in SCHEDULERS
    },
    # The latents have odd sides, and a count that is no multiple of 16.
    "sd1-odd-size": ("sd1", {"size": "88x72", "negative-prompt": "the dog", "steps": 3}),
    "sd1-one-step": ("sd1", {"steps": 1, "guidance": 1}),
    "sd1-edit": ("sd1", EDIT),
    "sd1-mask": ("sd1", {"scheduler": "euler_a", "strength": 0.6} | MASKED),
    # The mask's edge falls within latents once it is resized.
    "sd2-resized-mask": ("sd2", {"scheduler": "euler", "size": "88x104"} | MASKED),
    "sd1-taesd": ("sd1", {"vae": True, "scheduler": "ddim"}),
    "sd2-usual": ("sd2", {"steps": 50}),
    "turbo-one-step": ("turbo", {"steps": 1, "guidance": 0}),
    "turbo-uneven": ("turbo", {"steps": 16, "guidance": 0}),
    "lcm": ("lcm", {"steps": 4}),
    "lcm-edit": ("lcm", {"steps": 3, "guidance": 5} | EDIT),
}


def start_image(width=64, height=64):
    y, x = np.mgrid[:height, :width]
    return Image.fromarray(np.stack([4 * x, 3 * y, x * y // 7], -1).astype(np.uint8))


def mask(width=64, height=64):
    """Returns a mask that is white where the image is to change."""
    image = Image.new("L", (width, height))
    image.paste(255, (width // 4, 0, width, height // 2))
    return image


def expected_file(case):
    return PIPELINES / "pictures" / f"{case}.png"


def draw(tandem, model, settings, folder, *flags):
    start_image().save(folder / "image.png")
    mask().save(folder / "mask.png")
    files = {
        "image": folder / "image.png",
        "mask": folder / "mask.png",
        "vae": PIPELINES / "lcm/vae",
    }
    given = [f"--{name}={files.get(name, value)}" for name, value in (USUAL | settings).items()]
    tandem("image", model, *given, *flags, "-o", folder / "out.png")
    return Image.open(folder / "out.png").copy()


def psnr(one, other):
    assert one.size == other.size
    error = np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf
