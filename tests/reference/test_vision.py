"""SmolVLM against transformers on real weights, and each family's layout against its processor."""

import json
import random

import pytest
import torch
import transformers
import vision_miniatures
from model_runs import EXACT
from pictures import FAMILIES, SEEING, SMOLVLM, saved, sign, turn, turned
from PIL import Image, ImageOps
from servers import Server

QUESTION = "Describe the image."
FILES = {
    "wide": saved(sign(1500, 300)),
    "tall": saved(sign(200, 900), "jpeg"),
    "tiny": saved(sign(13, 3)),
    "rotated": turned(sign(900, 220).rotate(90, expand=True), "jpeg"),
    "transparent": saved(sign(900, 200, ground=(0, 0, 0, 0))),
    "cmyk": saved(sign(900, 200, ground="yellow").convert("CMYK"), "jpeg"),
}


@pytest.fixture(scope="module")
def smolvlm(hub_model):
    folder = hub_model(SMOLVLM)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    return folder, transformers.AutoProcessor.from_pretrained(folder, backend="pil"), model


@pytest.mark.parametrize("kind", FILES)
def test_greedy_tokens_are_those_of_transformers(tandem, smolvlm, tmp_path, kind):
    folder, processor, model = smolvlm
    file = tmp_path / kind
    file.write_bytes(FILES[kind])
    content = [{"type": "image"}, {"type": "text", "text": QUESTION}]
    messages = [{"role": "user", "content": content}]
    prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
    # transformers' load_image drops the alpha channel, which the processor blends onto white.
    image = ImageOps.exif_transpose(Image.open(file))
    inputs = processor(text=prompt, images=[image], return_tensors="pt")
    expected = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=32,
        output_logits=True,
        return_dict_in_generate=True,
    )
    best = torch.cat(expected.logits).log_softmax(-1).max(-1)
    got = json.loads(
        tandem("run", folder, "--image", file, QUESTION, "-n", 32, "--json", *EXACT).stdout
    )
    assert got["prompt_tokens"] == inputs["input_ids"].shape[1]
    assert got["tokens"] == best.indices.tolist()
    assert got["logprobs"] == pytest.approx(best.values.tolist(), abs=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_committed_answers_are_those_of_transformers(name):
    committed = json.loads((SEEING / name / "expected.json").read_text())
    fresh = vision_miniatures.answer(name)
    assert fresh["tokens"] == committed["tokens"]
    assert torch.allclose(
        torch.tensor(fresh["logprobs"]), torch.tensor(committed["logprobs"]), atol=1e-4
    )


@pytest.mark.parametrize("name", ["idefics3", "qwen25-vl", "qwen3-vl", "gemma4"])
def test_an_image_of_any_shape_has_the_processor_s_tokens(tandem, name):
    draw = random.Random(0)
    sizes = [(1, 1), (42, 70), (14, 14), (199, 1), (1, 150), (98, 126)]
    sizes += [(draw.randint(4, 700), draw.randint(4, 700)) for _ in range(150)]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(SEEING / name / "tokenizer.json")
    )
    with Server(tandem, SEEING / name) as server:

        def count(*items):
            return server.request("POST", "/tokenize", {"messages": [turn("", *items)]}).json()[
                "count"
            ]

        for size in sizes:
            image = Image.new("RGB", size)
            _, [text] = vision_miniatures.image_inputs(vision_miniatures.FAMILIES[name], [image])
            assert count(image) - count() == len(tokenizer.encode(text)), size
