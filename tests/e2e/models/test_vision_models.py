"""Each family that sees, against what transformers answered with its miniature."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from model_runs import EXACT
from pictures import FAMILIES, MESSAGES, SEEING, noise, saved, turn

CHAT = "/v1/chat/completions"
# GGUF has no keys for these settings of the miniatures' processors.
GGUF_TOKENS = {"qwen3": 80, "gemma4": 70}


def ask(server, messages=MESSAGES, **fields):
    body = {"messages": messages, "max_tokens": 6, "temperature": 0, "ignore_eos": True}
    body |= {"logprobs": True, "top_logprobs": 20, "return_token_ids": True} | fields
    response = server.request("POST", CHAT, body)
    assert response.status_code == 200, response.text
    return response.json()


def assert_answers_as_transformers(server, name):
    expected = json.loads((SEEING / name / "expected.json").read_text())
    reply = ask(server)
    [choice] = reply["choices"]
    assert reply["usage"]["prompt_tokens"] == expected["prompt_tokens"]
    for step, wanted in zip(choice["logprobs"]["content"], expected["logprobs"], strict=True):
        assert [one["logprob"] for one in step["top_logprobs"]] == pytest.approx(wanted, abs=1e-3)
    assert choice["token_ids"] == expected["tokens"]
    assert server.metric("tandem:images_encoded_total") == 3


def edit_json(file, change):
    file.write_text(json.dumps(change(json.loads(file.read_text()))))


@pytest.mark.parametrize("name", FAMILIES)
def test_safetensors_answer_as_transformers(serve, name):
    with serve(*EXACT, model=SEEING / name) as server:
        assert_answers_as_transformers(server, name)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_files_of_llama_cpp_s_converter_answer_as_transformers(serve, name):
    tokens = [count for start, count in GGUF_TOKENS.items() if name.startswith(start)]
    flags = [word for count in tokens for word in ("--image-max-tokens", count)]
    with serve(*EXACT, *flags, model=SEEING / name / "model.gguf") as server:
        assert_answers_as_transformers(server, name)


def as_smolvlm(config):
    return config | {"model_type": "smolvlm", "architectures": ["SmolVLMForConditionalGeneration"]}


def as_qwen_published_it(config):
    text = config.pop("text_config")
    rope = text.pop("rope_parameters")
    scaling = {"type": "mrope", "mrope_section": rope["mrope_section"]}
    return text | config | {"rope_scaling": scaling, "rope_theta": rope["rope_theta"]}


@pytest.mark.parametrize(
    ("name", "change"), [("idefics3", as_smolvlm), ("qwen25-vl", as_qwen_published_it)]
)
def test_other_forms_of_the_settings_answer_the_same(serve, tmp_path, name, change):
    folder = shutil.copytree(SEEING / name, tmp_path / name)
    edit_json(folder / "config.json", change)
    pixels = json.loads((folder / "preprocessor_config.json").read_text())
    (folder / "preprocessor_config.json").unlink()
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": pixels}))
    with serve(*EXACT, model=folder) as server:
        assert_answers_as_transformers(server, name)


PARTS_ONLY = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for p in m.content %}"
    "{% if p['type'] == 'text' %}{{ p['text'] }}{% elif p['type'] == 'image' %}<image>{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n\n"
)
TEXT_ONLY = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n\n"
)


@pytest.mark.parametrize("template", [PARTS_ONLY, TEXT_ONLY], ids=["parts", "text"])
def test_a_template_may_know_only_parts_or_only_text(serve, tmp_path, template):
    folder = shutil.copytree(SEEING / "idefics3", tmp_path / "model")
    edit_json(folder / "tokenizer_config.json", lambda old: {"eos_token": old["eos_token"]})
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    with serve(*EXACT, model=folder) as server:
        assert_answers_as_transformers(server, "idefics3")


@pytest.mark.parametrize(
    "name", ["idefics3", "qwen25-vl", "qwen3-vl", "qwen35", "gemma3", "gemma4-large"]
)
def test_the_bits_depend_on_no_plan_pack_batch_cache_or_draft(serve, name):
    model = SEEING / name
    other = [turn(noise(150, 100, 5), "What is this?")]
    with serve("--eager", "--pack", "portable", "--draft", "off", model=model) as plain:
        expected = [ask(plain, one, max_tokens=40)["choices"] for one in (MESSAGES, other)]
        assert plain.metric("tandem:steps_total", kind="replayed") == 0
    draft = ("--draft", model, "--draft-tokens", 3)
    with serve(*draft, model=model) as server, ThreadPoolExecutor(4) as pool:
        both = [MESSAGES, other] * 2
        assert (
            list(pool.map(lambda one: ask(server, one, max_tokens=40)["choices"], both))
            == expected * 2
        )
        again = ask(server, max_tokens=40)
        assert again["choices"] == expected[0]
        assert again["usage"]["prompt_tokens_details"]["cached_tokens"] > 100
        assert server.metric("vllm:spec_decode_num_draft_tokens_total") > 0
        assert server.metric("tandem:images_encoded_total") == 4


@pytest.mark.parametrize("name", ["qwen35", "gemma3"])
def test_a_tower_changes_no_bit_of_text_and_loads_with_the_first_image(serve, name):
    text = [{"role": "user", "content": "Hello " * 20}]
    with serve("--no-mmproj", model=SEEING / name) as blind, serve(model=SEEING / name) as server:
        assert ask(server, text)["choices"] == ask(blind, text)["choices"]
        assert server.metric("tandem:vision_tower_bytes") == 0
        ask(server)
        assert server.metric("tandem:vision_tower_bytes") > 0
        assert blind.request("POST", CHAT, {"messages": MESSAGES}).status_code == 400


def test_an_mmproj_file_must_be_the_model_s_own(tandem, tmp_path):
    image = tmp_path / "a.png"
    image.write_bytes(saved(noise(20, 20)))
    model = shutil.copy(SEEING / "qwen3-vl/model.gguf", tmp_path)

    def run(*flags):
        return tandem("run", model, "--image", image, "Hi", "-n", 1, *flags, check=False)

    # It has the same type and width, and another name.
    shutil.copy(SEEING / "qwen3-vl-moe/mmproj.gguf", tmp_path)
    assert "--mmproj FILE" in run().stderr
    assert "for another model" in run("--mmproj", SEEING / "gemma3/mmproj.gguf").stderr
    assert "another number of layers" in run("-mm", SEEING / "qwen35/mmproj.gguf").stderr
    assert "holds no vision tower" in run("--mmproj", model).stderr
    assert run("--mmproj", SEEING / "qwen3-vl/mmproj.gguf").returncode == 0


def test_a_tower_that_cannot_be_used_leaves_a_model_of_text(serve, tmp_path):
    folder = shutil.copytree(SEEING / "qwen35", tmp_path / "model")
    edit_json(
        folder / "config.json",
        lambda old: old | {"vision_config": old["vision_config"] | {"depth": 9}},
    )
    with serve(model=folder) as server:
        assert "visual.blocks.3" in server.log()
        ask(server, [turn("Hi")])
        refusal = server.request("POST", CHAT, {"messages": MESSAGES})
        assert refusal.status_code == 400 and str(folder) not in refusal.text


def test_a_model_with_no_room_for_its_tower_still_reads_text(serve):
    with serve("--memory-budget", "20M", model=SEEING / "gemma3") as server:
        ask(server, [turn("Hi")])
        assert "no room" in server.request("POST", CHAT, {"messages": MESSAGES}).text


def test_a_file_that_is_cut_short_before_the_first_image_fails_only_images(serve, tmp_path):
    folder = shutil.copytree(SEEING / "gemma3", tmp_path / "model")
    with serve(model=folder) as server:
        (folder / "model.safetensors").write_bytes(b"")
        assert server.request("POST", CHAT, {"messages": MESSAGES}).status_code == 500
        ask(server, [turn("Hi")])
