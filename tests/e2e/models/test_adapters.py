"""LoRA adapters. tests/reference compares them with PEFT's and llama.cpp's."""

import gguf_export
import numpy as np
import pytest
from completions import complete, prompt_of, together
from hub_fixtures import contents
from lora_files import PREFIX, factors_for, save_gguf, save_merged, save_peft
from mock_hub import REPO
from model_runs import TOLERANCE, f32_logits, greedy, miniature
from serve_fixtures import refusal
from servers import Gateway

LLAMA = miniature("llama")
TOKENS = prompt_of(150)
LOAD, UNLOAD = "/v1/load_lora_adapter", "/v1/unload_lora_adapter"


@pytest.fixture(scope="module")
def adapters(tmp_path_factory):
    """Their ranks differ, and the last changes only some matrices."""
    folder = tmp_path_factory.mktemp("adapters")
    made = {name: factors_for(LLAMA, rank, rank) for name, rank in [("a", 8), ("b", 40), ("c", 3)]}
    made["c"] = {
        name: pair for name, pair in made["c"].items() if "v_proj" in name or "up_" in name
    }
    return {name: save_peft(folder / name, factors) for name, factors in made.items()}


def modules(adapters):
    return ["--lora-modules", *(f"{name}={path}" for name, path in adapters.items())]


@pytest.mark.parametrize("name", ["llama", "phi3", "glm4", "gemma3", "lfm2"])
def test_it_gives_the_logits_of_the_merged_model(tandem, tmp_path, name):
    model = miniature(name)
    factors = factors_for(model, 1)
    wanted = f32_logits(tandem, save_merged(tmp_path / "merged", model, factors), TOKENS)
    ours = f32_logits(tandem, model, TOKENS, save_peft(tmp_path / "adapter", factors))
    assert np.abs(ours - wanted).max() < TOLERANCE
    assert np.abs(f32_logits(tandem, model, TOKENS) - wanted).max() > 1


def test_a_gguf_model_takes_either_format(tandem, tmp_path):
    factors = factors_for(LLAMA, 1)
    peft = save_peft(tmp_path / "adapter", factors)
    model = gguf_export.export(LLAMA, tmp_path / "model.gguf")
    wanted = f32_logits(tandem, LLAMA, TOKENS, peft)
    for adapter in [peft, save_gguf(tmp_path / "adapter.gguf", factors, 32)]:
        assert np.abs(f32_logits(tandem, model, TOKENS, adapter) - wanted).max() < TOLERANCE


@pytest.mark.parametrize("is_gguf", [False, True])
def test_eight_bits_stay_as_close_as_they_do_without_an_adapter(serve, adapters, tmp_path, is_gguf):
    def scores(server, name):
        asked = {"prompt": TOKENS, "max_tokens": 0, "echo": True, "logprobs": 0}
        reply = server.client.completions.create(model=name, **asked)
        return np.array(reply.choices[0].logprobs.token_logprobs[1:])

    model = (
        gguf_export.export(LLAMA, tmp_path / "m.gguf", type_of=lambda _: "Q8_0")
        if is_gguf
        else LLAMA
    )
    with (
        serve(*modules(adapters), "--weights", "f32") as exact,
        serve(*modules(adapters), model=model) as rounded,
    ):
        errors = {
            name: np.abs(scores(rounded, name) - scores(exact, name)).mean() for name in "mabc"
        }
        effect = np.abs(scores(exact, "c") - scores(exact, "m")).mean()
    assert max(errors.values()) < min(2.5 * errors["m"], effect / 4)


def test_the_bits_are_the_same_alone_in_a_mixed_batch_and_on_any_pack(serve, adapters):
    asks = [(name, prompt_of(length, length)) for length in (5, 70, 300) for name in "abcm"]

    def answers(server, call=lambda work, each: list(map(work, each))):
        return call(lambda ask: complete(server, ask[1], 60, model=ask[0]).bits, asks)

    with serve(*modules(adapters), "--draft", "off", "--eager", "--pack", "portable") as server:
        alone = answers(server)
        steps_alone = server.metric("tandem:steps_total")
    assert len({str(bits) for bits in alone}) == len(asks)
    with serve(*modules(adapters), "--draft", "off") as server:
        assert answers(server, together) == alone
        assert server.metric("tandem:adapted_tokens_total") > 3 * 375
        assert server.metric("tandem:steps_total") < steps_alone
    with serve("--lora", adapters["b"], "--draft-tokens", 4) as server:
        assert complete(server, asks[9][1], 60).bits == alone[9]
    with serve() as server:
        assert complete(server, asks[11][1], 60).bits == alone[11]


def test_caches_go_by_an_adapters_content(serve, adapters, tmp_path):
    def load(name, path):
        body = {"lora_name": name, "lora_path": str(path), "load_inplace": True}
        assert "added successfully" in server.request("POST", LOAD, body).text

    flags = ["--enable-lora", "--cache-dir", tmp_path]
    with serve(*flags) as server:
        complete(server, TOKENS)
        load("x", adapters["a"])
        first = complete(server, TOKENS, model="x")
        load("x", adapters["b"])
        second = complete(server, TOKENS, model="x")
        assert (first.cached, second.cached) == (0, 0) and first.bits != second.bits
    with serve(*flags) as server:
        load("y", adapters["a"])
        again = complete(server, TOKENS, model="y")
        assert again.bits == first.bits and again.cached >= 128


def test_adapters_are_listed_loaded_and_unloaded_by_an_admin(tandem, serve, adapters):
    admin, client = {"Authorization": "Bearer boss"}, {"Authorization": "Bearer k"}
    flags = [
        "--api-key",
        "k",
        "--admin-api-key",
        "boss",
        "--lora-modules",
        f"a={adapters['a']}",
        "--max-loras",
        4,
    ]
    body = {"lora_name": "b", "lora_path": str(adapters["b"])}
    with serve(*flags, api_key="k") as server:
        assert refusal(server.request("POST", LOAD, body, client))[0] == 401
        assert server.request("POST", LOAD, body, admin).status_code == 200
        assert "load_inplace" in server.request("POST", LOAD, body, admin).text
        assert (
            "model's own name"
            in server.request(
                "POST", LOAD, body | {"lora_name": "m", "load_inplace": True}, admin
            ).text
        )
        missing = server.request("POST", LOAD, {"lora_name": "x", "lora_path": "/nowhere"}, admin)
        assert refusal(missing)[0] == 400
        listed = [(one.id, one.model_extra.get("parent")) for one in server.client.models.list()]
        assert listed == [("m", None), ("a", "m"), ("b", "m")]
        unnamed = server.request("POST", "/v1/completions", {"prompt": "a"}, client)
        assert unnamed.json()["model"] == "m"
        with Gateway(tandem, [server], "--worker-api-key", "k") as gateway:
            assert (
                complete(gateway, TOKENS, model="b").bits
                == complete(server, TOKENS, model="b").bits
            )
        for name, status in [("b", 200), ("b", 404), ("m", 404)]:
            assert server.request("POST", UNLOAD, {"lora_name": name}, admin).status_code == status
        gone = server.request("POST", "/v1/completions", {"model": "b", "prompt": "a"}, client)
        assert refusal(gone) == (404, "model_not_found")
    with serve() as server:
        assert "--enable-lora" in server.request("POST", LOAD, body).text


def test_what_would_be_ignored_is_refused_by_name(tandem, tmp_path):
    factors = factors_for(LLAMA, 1)
    a, b = factors["model.layers.0.self_attn.q_proj"]
    faults = {
        key: save_peft(tmp_path / key, factors, **{key: value})
        for key, value in [
            ("use_dora", True),
            ("modules_to_save", ["lm_head"]),
            ("bias", "all"),
            ("init_lora_weights", "pissa"),
            ("peft_type", "LOHA"),
        ]
    }
    faults |= {
        "lora_embedding_A": save_peft(
            tmp_path / "1", factors, {f"{PREFIX}model.embed_tokens.lora_embedding_A": a}
        ),
        "layers.9": save_peft(tmp_path / "2", {"model.layers.9.self_attn.q_proj": (a, b)}),
        "that the adapter was trained on": save_peft(
            tmp_path / "3", {"model.layers.0.self_attn.k_proj": (a, b)}
        ),
        "do not fit": save_peft(tmp_path / "4", {"model.layers.0.self_attn.q_proj": (a[:4], b)}),
        "needs a GGUF model": save_gguf(tmp_path / "5.gguf", factors, 32),
        "adapter_config.json": LLAMA,
    }
    for words, adapter in faults.items():
        done = tandem("run", LLAMA, "a", "--lora", adapter, check=False)
        assert done.returncode == 1 and words in done.stderr.partition("error: ")[2].replace(
            str(tmp_path / words), ""
        )
    untrained = save_peft(tmp_path / "6", factors | {"vision_tower.q_proj": (a, 0 * b)})
    assert greedy(tandem, LLAMA, "a", 1, "--lora", untrained)["tokens"]


def test_an_adapter_comes_from_the_hub(user, hub, adapters):
    hub.publish(contents(adapters["a"]))
    ask = ["run", LLAMA, "abc", "--temperature", 0, "-n", 20, "--lora"]
    assert user.run(*ask, REPO).stdout == user.run(*ask, adapters["a"]).stdout
    assert user.run(*ask, REPO, HF_HUB_OFFLINE=1).stdout and len(hub.downloads()) == 1
    assert "--lora" in user.refusal()
