"""What is downloaded, where it goes, and when the network is left alone."""

import base64
import json
import os
import shutil
from pathlib import Path

import gguf
import gguf_export
import numpy as np
import pytest
import quantized_files as q
import tiny_checkpoints as tiny
from fixtures import ROOT
from hub_fixtures import FILES, WEIGHTS, claim_size, contents
from mock_hub import REPO
from model_runs import miniature
from pictures import SEEING, noise

GENERATE = ("run", REPO, "--raw", "-p", "a", "-n", "1")


def big_gguf(**options):
    """Several times as large as the first piece that is read of a header."""
    return tiny.llama_gguf(tiny.llama_weights(width=512, vocab=257), **options)


def bytes_served(hub):
    return sum(len(exchange.body) for exchange in hub.downloads())


def test_only_the_files_that_the_model_needs_are_fetched(hub, user):
    commit = hub.publish(FILES | {"README.md": b"", "onnx/model.onnx": b"x", "m-Q8_0.gguf": b"x"})
    path = user.pull()
    assert path == user.repo_folder / "snapshots" / commit
    assert contents(path) == FILES


def test_mistrals_second_copy_of_the_weights_stays_and_tekken_serves_as_tokenizer(hub, user):
    vocab = [{"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode()} for n in range(200)]
    config = {"pattern": ".", "default_vocab_size": 220, "default_num_special_tokens": 20}
    tekken = {"config": config | {"version": "v7"}, "vocab": vocab}
    needed = tiny.llama_folder(shards=2) | {"tekken.json": json.dumps(tekken).encode()}
    del needed["tokenizer.json"]
    twins = ["consolidated.safetensors", "consolidated.safetensors.index.json", "params.json"]
    hub.publish(needed | dict.fromkeys(twins, b"{}"))
    assert contents(user.pull()) == needed
    hub.log.clear()
    assert user.run("tokenize", REPO, input="[INST]a").stdout == f"[1, 3, {20 + ord('a')}]\n"
    user.run("run", REPO, "-p", "a", "-n", "1")
    assert hub.log == []


def test_kimis_tiktoken_model_serves_as_tokenizer(hub, user):
    ranks = b"".join(b"%s %d\n" % (base64.b64encode(bytes([n])), n) for n in range(256))
    settings = {"added_tokens_decoder": {"256": {"content": "[BOS]", "special": True}}}
    needed = FILES | {"tiktoken.model": ranks}
    needed["tokenizer_config.json"] = json.dumps(settings).encode()
    del needed["tokenizer.json"]
    hub.publish(needed | {"tokenization_kimi.py": b""})
    assert contents(user.pull()) == needed
    hub.log.clear()
    assert user.run("tokenize", REPO, input="[BOS]a").stdout == f"[256, {ord('a')}]\n"
    assert hub.log == []


def test_dense_stages_are_fetched_and_a_lost_one_is_noticed(hub, user):
    files = contents(ROOT / "tests/data/encoders/bert-dense")
    del files["expected.json"]
    hub.publish(files | {"2_Dense/pytorch_model.bin": b""})
    assert json.loads(user.run("show", REPO, "--json").stdout)["capabilities"] == ["embedding"]
    path = user.pull()
    assert contents(path) == files
    # transformers caches a model without its stages.
    (path / "3_Dense/model.safetensors").unlink()
    assert "generates none" in user.run(*GENERATE, check=False).stderr
    assert contents(path) == files


def test_a_quantisers_own_settings_are_fetched(hub, user):
    files = FILES | {"hf_quant_config.json": b"{}"}
    hub.publish(files)
    assert contents(user.pull()) == files


def test_a_name_may_be_written_as_for_ollama(hub, user):
    weights = tiny.llama_weights()
    names = ["m-Q8_0.gguf", "m-Q5_K_M.gguf", "m-Q2_K.gguf", "mmproj-Q4_K_M.gguf"]
    hub.publish({name: tiny.llama_gguf(weights)["model.gguf"] for name in names})
    assert user.pull(f"hf.co/{REPO}:q8_0").name == "m-Q8_0.gguf"
    assert user.pull(f"hf.co/{REPO}:latest").name == "m-Q5_K_M.gguf"


def test_a_file_that_is_too_large_for_a_plain_download_is_named_as_such(hub, user):
    def fault(exchange):
        claim_size(400 << 30)(exchange)
        if exchange.is_download:
            exchange.answer(400)

    hub.publish(big_gguf())
    hub.fault = fault
    message = user.refusal()
    assert "too large for the hub's plain download" in message
    assert f"hf download {REPO} model.gguf" in message


def test_every_shard_is_fetched_and_a_lost_one_is_noticed(hub, user):
    files = tiny.llama_folder(shards=3)
    hub.publish(files)
    path = user.pull()
    (path / "model-00002-of-00003.safetensors").unlink()
    assert "HF_HUB_OFFLINE" in user.refusal(HF_HUB_OFFLINE=1)
    assert contents(user.pull()) == files
    assert len(hub.downloads()) == 3


def test_a_cached_model_starts_without_a_request(hub, user):
    first = user.run(*GENERATE)
    hub.log.clear()
    assert user.run(*GENERATE).stdout == first.stdout
    assert hub.log == []


def test_offline_mode_uses_the_cache_or_names_itself(hub, user):
    assert "HF_HUB_OFFLINE is set" in user.refusal(HF_HUB_OFFLINE="true")
    assert hub.log == []
    path = user.pull()
    hub.log.clear()
    assert user.pull(HF_HUB_OFFLINE=1) == path
    assert hub.log == []


def test_pull_says_so_when_it_has_to_make_do_with_the_cache(hub, user):
    path = user.pull()
    hub.fault = lambda exchange: exchange.answer(503)
    done = user.run("pull", REPO)
    assert done.stdout == f"{path}\n"
    assert "using the cached owner/tiny" in done.stderr


def test_pull_moves_to_a_new_commit_and_fetches_only_what_changed(hub, user):
    old = user.pull()
    changed = FILES | {
        "chat_template.jinja": b"1",
        "additional_chat_templates/tool_use.jinja": b"2",
    }
    hub.publish(changed)
    new = user.pull()
    assert (contents(old), contents(new)) == (FILES, changed)
    assert len(hub.downloads()) == 1
    assert user.pull(HF_HUB_OFFLINE=1) == new


def test_a_failed_update_leaves_the_old_model_in_use(hub, user):
    old = user.pull()
    hub.publish(tiny.llama_folder(seed=1))
    hub.fault = lambda exchange: exchange.is_download and exchange.answer(403)
    user.refusal()
    assert user.pull(HF_HUB_OFFLINE=1) == old


def test_pull_repairs_a_damaged_file(user):
    path = user.pull()
    (path / "model.safetensors").write_bytes(WEIGHTS[:-1] + b"?")
    assert "is damaged" in user.run("pull", REPO).stderr
    assert contents(path) == FILES


def test_a_revision_is_a_branch_or_a_commit(hub, user):
    other = tiny.llama_folder(seed=1)
    commit = hub.publish(other, "refs/pr/7")
    assert contents(user.pull(f"{REPO}@refs/pr/7")) == other
    assert user.pull(f"{REPO}@{commit}", HF_HUB_OFFLINE=1).name == commit
    assert "no such revision" in user.refusal(f"{REPO}@nowhere")


def test_the_cache_is_where_huggingface_hub_would_have_it(user, tmp_path):
    for env in (
        {"HF_HUB_CACHE": tmp_path / "direct"},
        {"HF_HOME": "~/tilde", "HOME": tmp_path},
        {"HF_HOME": None, "XDG_CACHE_HOME": tmp_path / "xdg"},
        {"HF_HOME": None, "XDG_CACHE_HOME": None, "HOME": tmp_path},
    ):
        expected = user.python(
            "from huggingface_hub.constants import *; print(HF_HUB_CACHE)", **env
        )
        assert user.pull(**env).parents[2] == Path(expected)


def test_huggingface_hub_takes_our_download_for_its_own(hub, user):
    path = user.pull()
    offline = f"""
print(hf.hf_hub_download('{REPO}', 'model.safetensors'))
print(hf.try_to_load_from_cache('{REPO}', 'chat_template.jinja') is hf._CACHED_NO_EXIST)
scan = hf.scan_cache_dir()
print(scan.warnings, [repo.nb_files for repo in scan.repos])"""
    expected = [str(path / "model.safetensors"), "True", f"[] [{len(FILES)}]"]
    assert user.python(offline, HF_HUB_OFFLINE=1).splitlines() == expected

    shutil.rmtree(path)  # Leaves the blobs, which it can reuse only if they have its names.
    assert user.python(f"print(hf.snapshot_download('{REPO}'))") == str(path)
    assert len(hub.downloads()) == 1


def test_a_download_by_huggingface_hub_starts_without_a_request(hub, user):
    user.python(f"hf.snapshot_download('{REPO}')")
    hub.log.clear()
    user.run(*GENERATE)
    assert hub.log == []


def test_a_file_that_another_client_left_out_is_fetched_or_warned_of(hub, user):
    hub.publish(FILES | {"chat_template.jinja": b"{{ messages }}"})
    user.python(f"for name in {list(FILES)}: hf.hf_hub_download('{REPO}', name)")
    hub.fault = lambda exchange: exchange.answer(503)
    assert "without checking for chat_template.jinja" in user.run(*GENERATE).stderr
    hub.fault = lambda exchange: None
    user.run(*GENERATE)
    assert (user.pull(HF_HUB_OFFLINE=1) / "chat_template.jinja").is_file()
    assert len(hub.downloads()) == 1


def test_a_cache_can_be_moved(user, tmp_path):
    user.pull()
    moved = user.home.rename(tmp_path / "moved")
    assert contents(user.pull(HF_HOME=moved, HF_HUB_OFFLINE=1)) == FILES


def test_a_cache_that_cannot_be_written_names_the_cure(user):
    assert "Set HF_HOME" in user.refusal(HF_HOME=Path(os.devnull) / "hf")


def test_tokenize_fetches_no_weights(hub, user):
    assert json.loads(user.run("tokenize", REPO, input="ab").stdout) == [97, 98]
    assert hub.downloads() == []


def test_tokenize_fetches_only_the_start_of_a_gguf_file(hub, user):
    hub.publish(big_gguf(name="m-Q8_0.gguf", edit=tiny.add_tokenizer))
    for _ in range(2):
        assert json.loads(user.run("tokenize", f"{REPO}:Q8_0", input="ab").stdout) == [256]
    assert bytes_served(hub) == 1 << 20
    assert "HF_HUB_OFFLINE" in user.refusal(f"{REPO}:Q8_0", HF_HUB_OFFLINE=1)
    assert user.python("print(hf.scan_cache_dir().warnings)") == "[]"


def test_a_gguf_file_is_chosen_by_its_type(hub, user):
    weights = tiny.llama_weights()
    parts = tiny.llama_gguf(weights, name="m-Q8_0.gguf", parts=2)
    split = {f"Q8 0/{name}": content for name, content in parts.items()}
    hub.publish(split | tiny.llama_gguf(weights, name="m-Q4_K_M.gguf"))
    path = user.pull(f"{REPO}:q8_0")
    assert path.name == "m-Q8_0-00001-of-00002.gguf"
    assert contents(path.parents[1]) == split
    assert user.pull(f"{REPO}:Q8_0", HF_HUB_OFFLINE=1) == path
    assert user.pull().name == "m-Q4_K_M.gguf"
    assert "m-Q4_K_M.gguf" in user.refusal(f"{REPO}:Q2_K")


def test_a_type_never_picks_a_draft_from_the_hub_or_from_the_cache(hub, user):
    weights = tiny.llama_weights()
    draft = tiny.llama_gguf(weights, name="mtp-m-Q4_0.gguf")
    hub.publish(draft | tiny.llama_gguf(weights, name="m-Q8_0.gguf"))
    assert user.pull(f"{REPO}:mtp-m-Q4_0.gguf").name == "mtp-m-Q4_0.gguf"
    assert "no GGUF file for Q4_0" in user.refusal(f"{REPO}:Q4_0")
    assert "HF_HUB_OFFLINE" in user.refusal(f"{REPO}:Q4_0", HF_HUB_OFFLINE=1)
    assert user.pull().name == "m-Q8_0.gguf"


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_gguf_header_of_several_pieces_is_read_whole(hub, user, honours_ranges):
    files = big_gguf(edit=lambda writer: writer.add_description("x" * (3 << 20)))
    hub.publish(files)
    hub.honours_ranges = honours_ranges
    assert contents(user.pull().parent) == files


def without(name):
    return {key: content for key, content in FILES.items() if key != name}


def configured(**changes):
    return FILES | {"config.json": json.dumps(tiny.llama_config() | changes).encode()}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (configured(model_type="mamba"), "owner/tiny/config.json: 'model_type' is \"mamba\""),
        (configured(quantization_config={"bits": 4}), "quantization_config"),
        (
            configured(
                hidden_size=65536, intermediate_size=1 << 20, head_dim=2, num_hidden_layers=999
            ),
            "of memory, and this machine has",
        ),
        (FILES | {"generation_config.json": b'{"num_beams": 3}'}, "num_beams"),
        (without("tokenizer.json"), "has no tokenizer.json"),
        (without("model.safetensors") | {"pytorch_model.bin": b""}, "neither model.safetensors"),
    ],
)
def test_an_unusable_model_is_refused_before_its_weights_are_fetched(hub, user, files, cause):
    hub.publish(files)
    assert cause in user.refusal()
    assert hub.downloads() == []


def test_a_quantised_model_is_sized_by_its_tensors(hub, user, tmp_path):
    """Its settings alone would be taken for --weights q4, whatever width the file keeps."""
    form = q.gptq(8, 32)
    weights = {tiny.transformers_name(name): w for name, w in tiny.llama_weights(512).items()}
    stored, _ = q.quantize_all(weights, form, lambda name: ".layers." in name)
    config = tiny.llama_config(512) | form.config
    files = FILES | contents(q.save(tmp_path / "quantised", stored, config))
    hub.publish(files | {"config.json": json.dumps(config | {"num_hidden_layers": 2}).encode()})
    assert "layers.1" in user.refusal()
    assert 0 < bytes_served(hub) < len(files["model.safetensors"]) / 4
    hub.publish(files)
    assert contents(user.pull()) == files


def test_a_scheme_in_the_quantisers_own_file_is_refused_before_the_weights(hub, user):
    hub.publish(FILES | {"quant_config.json": b'{"q_group_size": 128, "version": "GEMV"}'})
    assert "quant_config.json: 'version'" in user.refusal()
    assert hub.downloads() == []


def test_weights_that_do_not_fit_the_disk_are_not_fetched(hub, user):
    hub.fault = claim_size(1 << 49)
    assert "of disk space" in user.refusal()
    assert hub.downloads() == []


def test_an_unusable_gguf_file_is_refused_from_its_header(hub, user):
    ternary = gguf.GGMLQuantizationType.TQ2_0
    blocks = tiny.llama_weights(width=512)
    blocks |= {name: np.zeros((512, 132), "u1") for name in blocks if blocks[name].ndim == 2}
    hub.publish(
        big_gguf(name="a.gguf", architecture="mamba")
        | tiny.llama_gguf(blocks, name="b.gguf", matrix_type=ternary)
        | {"c.gguf": tiny.llama_gguf_header(width=65536, layers=500)}
        | big_gguf(name="d.gguf")
    )
    assert "owner/tiny/a.gguf: 'general.architecture' is mamba" in user.refusal(f"{REPO}:a.gguf")
    assert "TQ2_0" in user.refusal(f"{REPO}:b.gguf")
    hub.fault = claim_size(1 << 49)
    assert "of memory" in user.refusal(f"{REPO}:c.gguf")
    # A file's size says nothing of the memory that its weights take.
    assert "of disk space" in user.refusal(f"{REPO}:d.gguf")
    assert bytes_served(hub) <= 4 << 20


@pytest.mark.parametrize("model", ["tiny", "./missing", "folder/missing.gguf", f"{REPO}@../../x"])
def test_what_is_neither_a_path_nor_a_name_makes_no_request(hub, user, model):
    assert "neither a path that exists nor a model's name" in user.refusal(model)
    assert hub.log == []


@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_a_real_model_downloads(hub_model, model):
    weights = hub_model(model) / "model.safetensors"
    assert weights.is_symlink()
    assert weights.stat().st_size > 100e6


def test_a_name_fetches_what_a_model_needs_to_see(hub, user, tmp_path):
    def answer(model, *flags):
        words = ["run", model, "--image", tmp_path / "a.png", "Hi", "-n", 4, "--json", *flags]
        return json.loads(user.run(*words).stdout)["logprobs"]

    noise(150, 100).save(tmp_path / "a.png")
    folder = SEEING / "gemma3"
    files = contents(folder)
    model, tower = files.pop("model.gguf"), files.pop("mmproj.gguf")
    hub.publish(files)
    assert answer(REPO) == answer(folder)

    hub.publish({"m-Q8_0.gguf": model, "mmproj-F16.gguf": tower, "mmproj-F32.gguf": b"unwanted"})
    shutil.rmtree(user.repo_folder)
    assert answer(REPO) == answer(folder / "model.gguf")
    assert sorted(contents(user.pull().parent)) == ["m-Q8_0.gguf", "mmproj-F16.gguf"]


def test_a_model_that_cannot_see_gets_no_mmproj_file(hub, user, tmp_path):
    gguf_export.export(miniature("qwen3"), tmp_path / "m.gguf")
    model = (tmp_path / "m.gguf").read_bytes()
    hub.publish({"m.gguf": model, "mmproj-F16.gguf": b"of another tower"})
    assert list(contents(user.pull().parent)) == ["m.gguf"]
