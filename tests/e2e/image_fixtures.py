"""What the tests of image models share."""

import base64
import io
import json
import shutil

from image_cases import PIPELINES
from PIL import Image

SD1 = PIPELINES / "sd1"
LCM = PIPELINES / "lcm"
GENERATIONS = "/v1/images/generations"
EDITS = "/v1/images/edits"
QUICK = {"prompt": "the cat", "steps": 2, "seed": 1}
# Minutes of work, so it lasts for as long as its client stays.
ENDLESS = QUICK | {"steps": 200, "n": 10, "size": "512x512", "stream": True}


def opened(b64):
    return Image.open(io.BytesIO(base64.b64decode(b64)))


def file_of(picture, kind="png", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def changed_copy(folder, file, model=SD1, **settings):
    """A copy of the model, with these settings in one of its files."""
    copy = shutil.copytree(model, folder / "model")
    (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | settings))
    return copy
