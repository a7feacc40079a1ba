"""Quantised safetensors against twins that hold the same values as floats."""

import json
import re

import gguf_export
import numpy as np
import pytest
import quantized_files as q
import tiny_checkpoints as tiny
from model_runs import MINIATURES, f32_logits, miniature

TOKENS = list(range(3, 23))
WIDTH = 256
DOWN = "model.layers.0.mlp.down_proj."
# With each format is the name that the load line has for it, if its values are kept.
FORMATS = {
    "fp8 blocks": (q.fp8(128, 128), None),
    "fp8 channels": (q.fp8(1, None, "weight_scale", "BF16", "fbgemm_fp8"), None),
    "fp8 tensors": (q.fp8(None, None, "weight_scale", method="modelopt"), None),
    "awq": (q.awq(128), "AWQ INT4"),
    "gptq 2": (q.gptq(2, 32), "GPTQ INT2"),
    "gptq 3": (q.gptq(3, 64), "GPTQ INT3"),
    "gptq v2": (q.gptq(4, 128, "gptq_v2"), "GPTQ INT4"),
    "gptq 8": (q.gptq(8, None), "GPTQ INT8"),
    "gptq act-order": (q.gptq(4, 32, act_order=True), "act-order GPTQ INT4"),
    "pack-quantized": (q.pack_quantized(4, 128, symmetric=True), "INT4"),
    "pack-quantized zeros": (q.pack_quantized(4, 32, False, act_order=True), "act-order INT4"),
    "int-quantized": (q.int_quantized(), "INT8"),
    "compressed nvfp4": (q.compressed_fp4("nvfp4", 16), "NVFP4"),
    "compressed mxfp4": (q.compressed_fp4("mxfp4", 32), "MXFP4"),
    "modelopt nvfp4": (q.modelopt_nvfp4(), "NVFP4"),
    "mlx 4": (q.mlx(4, 64, "BF16"), "MLX INT4"),
    "mlx 5": (q.mlx(5, 32, "F16"), "MLX INT5"),
    "mlx 6": (q.mlx(6, 128, "BF16"), "MLX INT6"),
}


def in_a_layer(name):
    return ".layers." in name


def wide_llama(form):
    """Returns the quantised tensors, their twins and the configuration."""
    weights = {
        tiny.transformers_name(name): 1 + values if values.ndim == 1 else values / 5
        for name, values in tiny.llama_weights(WIDTH).items()
    }
    config = tiny.llama_config(WIDTH) | {"max_position_embeddings": 512}
    return *q.quantize_all(weights, form, in_a_layer), config


def with_tokenizer(folder):
    (folder / "tokenizer.json").write_text(json.dumps(tiny.byte_tokenizer()))
    return folder


def expect_the_same_logits(tandem, folder, stored, twin, config, form):
    assert stored.keys() != twin.keys()
    ours = f32_logits(tandem, q.save(folder / "model", stored, config | form.config), TOKENS)
    theirs = f32_logits(tandem, q.save(folder / "twin", twin, config), TOKENS)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def default_kl(tandem, folder, name="model"):
    """By default the integer kernels run, and their 8-bit inputs are then the largest error."""
    text = folder / "text.txt"
    text.write_text(" ".join(map(str, range(200))))
    model, twin = with_tokenizer(folder / name), with_tokenizer(folder / "twin")
    done = tandem("quality", model, "--reference", twin, "--text", text, "--json")
    return json.loads(done.stdout)["kl"]


def expect_only_rounding_by_default(tandem, folder):
    """A miniature's narrow rows and close routing magnify rounding, so its twin sets the scale."""
    assert 0 < default_kl(tandem, folder) < 4 * default_kl(tandem, folder, "twin")


def load_line(tandem, folder):
    return tandem("run", with_tokenizer(folder / "model"), "--raw", "-p", "a", "-n", 1).stderr


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_gives_the_logits_of_its_twin(tandem, tmp_path, name):
    form, kept = FORMATS[name]
    expect_the_same_logits(tandem, tmp_path, *wide_llama(form), form)
    assert 0 < default_kl(tandem, tmp_path) < 1e-3
    line = load_line(tandem, tmp_path)
    if kept:
        assert f"the file's own {kept} weights, with q8 (the default) for its F32," in line
    else:
        assert "q8 weights (the default; the file has F32, FP8)" in line


# Odd sizes leave these with partial blocks and words. Fused matrices are cut across blocks.
@pytest.mark.parametrize(
    "form", [q.fp8(20, 24), q.gptq(4, 32, act_order=True), q.awq(8)], ids=["fp8", "gptq", "awq"]
)
@pytest.mark.parametrize("name", MINIATURES)
def test_every_architecture_loads_quantised(tandem, tmp_path, name, form):
    tensors = gguf_export.read_tensors(miniature(name))
    config = json.loads((miniature(name) / "config.json").read_text())
    # GPT-2 stores its layers' matrices transposed, and quantisers turn them.
    turned = [key for key in tensors if re.search(r"\.c_\w+\.weight", key)]
    tensors |= {key: tensors[key].T for key in turned}
    # No quantiser packs a table of n-grams as it does a matrix.
    stored, twin = q.quantize_all(tensors, form, lambda key: "ngram_embedding" not in key)
    twin |= {key: twin[key].T for key in turned}
    if stored.keys() == twin.keys():
        pytest.skip("no matrix has whole words of this format")
    expect_the_same_logits(tandem, tmp_path, stored, twin, config, form)
    expect_only_rounding_by_default(tandem, tmp_path)


def stacked_experts(prefix, matrices):
    """Returns qwen3-moe's tensors, with each of `matrices` stacked from those that it lists."""
    tensors = gguf_export.read_tensors(miniature("qwen3-moe"))
    config = json.loads((miniature("qwen3-moe") / "config.json").read_text())
    for layer in {name.partition("experts.")[0] for name in tensors if ".experts." in name}:
        count = sum(name.startswith(f"{layer}experts.") for name in tensors) // 3
        for matrix, roles in matrices.items():
            names = [[f"{layer}experts.{i}.{r}_proj.weight" for r in roles] for i in range(count)]
            stack = [np.concatenate([tensors.pop(name) for name in own]) for own in names]
            tensors[f"{layer}{prefix}.{matrix}_proj.weight"] = np.stack(stack)
    return tensors, config


def test_mlx_quantises_stacks_of_experts_and_embeddings(tandem, tmp_path):
    tensors, config = stacked_experts(
        "switch_mlp", {role: [role] for role in ("gate", "up", "down")}
    )
    form = q.mlx(3, 32, "BF16")
    stored, twin = q.quantize_all(tensors, form)
    assert {"model.embed_tokens.scales", "model.layers.0.mlp.switch_mlp.up_proj.scales"} < {*stored}
    expect_the_same_logits(tandem, tmp_path, stored, twin, config, form)
    expect_only_rounding_by_default(tandem, tmp_path)


def test_fp8_experts_may_be_one_parameter(tandem, tmp_path):
    tensors, config = stacked_experts("experts", {"gate_up": ["gate", "up"], "down": ["down"]})
    form = q.fp8(20, 16)
    stored, twin = (
        {
            re.sub(r"(experts\.\w+)\.(weight|(?=input))", r"\1", key).replace(
                "projin", "proj_in"
            ): v
            for key, v in own.items()
        }
        for own in q.quantize_all(tensors, form)
    )
    assert "model.layers.0.mlp.experts.gate_up_proj_scale_inv" in stored
    expect_the_same_logits(tandem, tmp_path, stored, twin, config, form)


def test_the_parts_of_an_fp8_table_of_ngrams_share_one_scale(tandem, tmp_path):
    twin = gguf_export.read_tensors(miniature("qwen4"))
    config = json.loads((miniature("qwen4") / "config.json").read_text())
    table = "model.layers.1.ple.ple_embedding.ngram_embedding."
    stored = twin | {f"{table}weight_scale": np.array([2**-8], "f4")}
    for name in [name for name in twin if name.startswith(table)]:
        codes, values = q.small_floats(twin[name] * 2**8, q.E4M3)
        stored[name], twin[name] = q.Raw("F8_E4M3", codes), values / 2**8
    expect_the_same_logits(tandem, tmp_path, stored, twin, config, q.fp8(128, 128))


def test_experts_of_different_widths_are_rounded_and_the_load_line_says_so(tandem, tmp_path):
    tensors = gguf_export.read_tensors(miniature("qwen3-moe"))
    config = json.loads((miniature("qwen3-moe") / "config.json").read_text())
    narrow, wide = q.gptq(4, 32), q.gptq(8, 32)
    stored, twin = q.quantize_all(tensors, narrow, lambda name: ".experts.0." in name)
    wider, twin = q.quantize_all(twin, wide, lambda name: re.search(r"experts\.[1-9]", name))
    stored = {key: value for key, value in wider.items() if ".experts.0." not in key} | {
        key: value for key, value in stored.items() if ".experts.0." in key
    }
    narrow.config["quantization_config"]["dynamic"] = {r"+:.*experts\.[1-9].*": {"bits": 8}}
    expect_the_same_logits(tandem, tmp_path, stored, twin, config, narrow)
    assert "the file has F32, GPTQ INT4, GPTQ INT8)" in load_line(tandem, tmp_path)


def wide_mixture():
    """Returns qwen3-moe with matrices wide enough for every kernel, and a tied embedding."""
    config = json.loads((miniature("qwen3-moe") / "config.json").read_text())
    config |= {"hidden_size": 128, "moe_intermediate_size": 64, "tie_word_embeddings": True}
    random, tensors = np.random.default_rng(0), {}
    for name, values in gguf_export.read_tensors(miniature("qwen3-moe")).items():
        shape = [{32: 128, 24: 64}.get(size, size) for size in values.shape]
        if "k_proj" in name or "v_proj" in name:
            shape[0] = values.shape[0]
        tensors[name] = (len(shape) == 1) + random.normal(0, 0.08, shape).astype("f4")
    del tensors["lm_head.weight"]
    return tensors, config


@pytest.mark.parametrize(
    ("name", "left_out"),
    [("mlx 4", "gate.weight"), ("modelopt nvfp4", "embed"), ("gptq 3", "experts.3.up_proj")],
)
def test_quantised_experts_run_on_their_own_values(tandem, tmp_path, name, left_out):
    form, kept = FORMATS[name]
    tensors, config = wide_mixture()
    stored, twin = q.quantize_all(tensors, form, lambda name: left_out not in name)
    expect_the_same_logits(tandem, tmp_path, stored, twin, config, form)
    expect_only_rounding_by_default(tandem, tmp_path)
    assert f"the file's own {kept} weights" in load_line(tandem, tmp_path)


def transformed(location):
    group = {"type": "hadamard", "apply": [{"targets": ["Linear"], "location": location}]}
    settings = {"transform_config": {"config_groups": {"R1": group}}}
    return {"quant_method": "compressed-tensors"} | settings


def test_scales_of_the_kv_cache_and_transforms_within_the_weights_change_nothing(tandem, tmp_path):
    _, twin, config = wide_llama(q.awq(128))
    stored = twin | {f"model.layers.0.self_attn.{n}_scale": np.ones(1, "f4") for n in "kv"}
    form = q.Format({"quantization_config": transformed("weight_input")}, None)
    expect_the_same_logits(tandem, tmp_path, stored, twin, config, form)


@pytest.mark.parametrize(
    ("name", "file", "settings"),
    [
        ("awq", "quant_config.json", {"w_bit": 4, "q_group_size": 128, "version": "GEMM"}),
        ("gptq act-order", "quantize_config.json", {"bits": 4, "group_size": 32, "desc_act": True}),
        ("modelopt nvfp4", "hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}}),
    ],
)
def test_settings_may_lie_in_the_quantisers_own_file(tandem, tmp_path, name, file, settings):
    form = FORMATS[name][0]
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / file).write_text(json.dumps(settings))
    expect_the_same_logits(tandem, tmp_path, *wide_llama(form), q.Format({}, form.quantize))
    other = {"version": "GEMV", "bits": 5, "quantization": {"quant_algo": "W4A8_AWQ"}}
    (tmp_path / "model" / file).write_text(json.dumps(settings | other))
    assert re.search(f"{file}: .* not supported", error_of(tandem, tmp_path / "model"))


def error_of(tandem, folder):
    done = tandem("run", folder, "--raw", "-p", "a", "--pack", "portable", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


def change(last, how):
    def damage(tensors, _config):
        tensors[DOWN + last] = how(tensors[DOWN + last])

    return damage


def drop(last):
    return lambda tensors, _config: tensors.pop(DOWN + last)


def configure(**settings):
    return lambda _tensors, config: config["quantization_config"].update(settings)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("fp8 blocks", drop("weight_scale_inv"), "lacks its scales"),
        ("fp8 blocks", change("weight_scale_inv", lambda s: s[:1]), "has shape [1, 2]"),
        ("fp8 blocks", change("weight_scale_inv", lambda s: s * np.inf), "is not a number"),
        ("fp8 blocks", change("weight", lambda w: q.Raw("F8_E4M3", w.bits | 127)), "not a number"),
        ("fp8 blocks", change("weight", lambda w: q.Raw("I8", w.bits)), "of type I8"),
        ("awq", drop("qzeros"), "lacks its zero points"),
        ("awq", change("qweight", lambda w: w[:-1]), "has shape [255, 32]"),
        ("awq", change("qweight", lambda w: q.Raw("I32", w.astype("i2"))), "does not match its"),
        ("awq", lambda _tensors, config: config.pop("quantization_config"), "does not describe"),
        ("awq", configure(group_size=64), "as config.json says it is quantised"),
        ("gptq v2", configure(bits=8), "as config.json says it is quantised"),
        ("gptq act-order", drop("g_idx"), "lacks its g_idx"),
        ("gptq act-order", change("g_idx", lambda g: g + 1), "does not make groups of 32"),
        ("gptq act-order", configure(desc_act=False), "set desc_act to true"),
        ("pack-quantized zeros", drop("weight_zero_point"), "lacks its zero points"),
        ("int-quantized", change("weight_scale", lambda s: s * np.nan), "is not a number"),
        ("modelopt nvfp4", drop("weight_scale_2"), "lacks its global scale"),
        ("modelopt nvfp4", change("weight_scale_2", lambda s: s * np.inf), "is not a number"),
        ("mlx 4", drop("biases"), "lacks its biases"),
        ("mlx 4", change("biases", lambda b: q.Raw("BF16", b.bits[1:])), "has shape [255, 4]"),
    ],
)
def test_tensors_that_do_not_fit_get_one_line(tandem, tmp_path, name, damage, message):
    form = FORMATS[name][0]
    stored, _, config = wide_llama(form)
    config = json.loads(json.dumps(config | form.config))
    damage(stored, config)
    error = error_of(tandem, with_tokenizer(q.save(tmp_path, stored, config)))
    assert error.startswith(f"error: {tmp_path}/model.safetensors: ")
    assert message in error


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "quant_method"),
        ({"quant_method": "awq", "group_size": 128, "version": "gemv"}, "version"),
        ({"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"}, "checkpoint_format"),
        ({"quant_method": "gptq", "bits": 5}, "bits"),
        ({"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"}, "quant_algo"),
        ({"quant_method": "compressed-tensors", "format": "marlin-24"}, "format"),
        (transformed("input"), r"transform_config.*location"),
        ({"bits": 4, "group_size": 64, "mode": "lloyd"}, "mode"),
    ],
)
def test_another_scheme_is_refused_with_what_to_use(tandem, tmp_path, settings, key):
    config = tiny.llama_config() | {"quantization_config": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert re.search(rf"'quantization_config.{key}' is .*\. Use ", error_of(tandem, tmp_path))


def test_an_index_may_list_several_hundred_thousand_tensors(tandem, tmp_path):
    files = tiny.llama_folder(shards=2)
    index = json.loads(files["model.safetensors.index.json"])
    shard = next(iter(index["weight_map"].values()))
    index["weight_map"] |= {f"{DOWN * 2}{i}": shard for i in range(200_000)}
    files["model.safetensors.index.json"] = json.dumps(index).encode()
    assert len(files["model.safetensors.index.json"]) > 16 << 20
    tandem("run", tiny.write_files(tmp_path, files), "--raw", "-p", "a", "-n", 1)
