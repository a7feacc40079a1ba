"""Several models in one process."""

import select
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import head_files
import pytest
from encoder_cases import MINILM, RERANKER, TEXTS, embed, scores, small_encoder
from fixtures import ROOT
from fleet_fixtures import model, profiles, write_fleet
from model_runs import DATA, SMOLLM2, miniature
from serve_fixtures import CHAT, COMPLETIONS, SHORT, TORRENT, posted, refusal
from servers import Gateway, Server, Supervisor, wait_until

EMBEDDER, CHATTER = small_encoder("nomic-bert"), miniature("llama")
TRIO = {"m": CHATTER, "e": EMBEDDER, "r": small_encoder("bert-reranker")}


@pytest.fixture(scope="module")
def pool(tandem):
    def make(models, *flags):
        names = [f"--served-model-name={name}" for name in models]
        return Server(tandem, *models.values(), *names, "--threads", 2, *flags)

    return make


@pytest.fixture(scope="module")
def embedder_bytes(pool):
    with pool(TRIO, "--pin", "e") as server:
        return int(server.metric("tandem:model_memory_bytes"))


def statuses(server):
    return {one.id: one.status for one in server.client.models.list()}


def loaded(server):
    return {name for name, status in statuses(server).items() if status == "loaded"}


def complete(server, **fields):
    body = SHORT | {"temperature": 0, "logprobs": 0} | fields
    return server.request("POST", COMPLETIONS, body).raise_for_status().json()["choices"][0]


def test_each_model_loads_on_first_use_and_answers_as_it_does_alone(pool, serve):
    with serve() as chat, serve(model=EMBEDDER) as embedder:
        alone = complete(chat), embed(embedder, TEXTS[0]).tolist()
    with pool(TRIO) as server:
        assert [one.type for one in server.client.models.list()] == [
            "text",
            "embedding",
            "rerank",
        ]
        assert loaded(server) == set()
        with ThreadPoolExecutor(8) as clients:
            vectors = list(clients.map(lambda _: embed(server, TEXTS[0], "e").tolist(), range(8)))
        assert loaded(server) == {"e"} and server.metric("tandem:model_loads_total") == 1
        assert [(complete(server), vector) for vector in vectors] == [alone] * 8
        assert len(scores(server, TEXTS[:2], "r")) == 2 and loaded(server) == set(TRIO)


def test_every_dialect_waits_for_its_model_also_through_the_gateway(tandem, pool):
    models = dict.fromkeys(["m", "responses", "messages"], CHATTER)
    models |= {"e": EMBEDDER, "images": DATA / "pipelines/lcm"}
    with pool(models) as server, Gateway(tandem, [server]) as gateway:
        assert gateway.client.chat.completions.create(**CHAT, max_tokens=2).choices
        assert server.client.responses.create(
            model="responses", input="Hi", max_output_tokens=16
        ).usage
        body = CHAT | {"model": "messages", "max_tokens": 2}
        server.request("POST", "/v1/messages", body).raise_for_status()
        # Without a name, the only model of a route's type is meant.
        gateway.request("POST", "/v1/embeddings", {"input": "a"}).raise_for_status()
        server.request("POST", "/v1/images/generations", {"prompt": "a"}).raise_for_status()
        assert loaded(server) == set(models)


def test_a_request_that_cannot_be_served_loads_nothing(pool):
    with pool(TRIO | {"other": EMBEDDER}) as server:
        for body, wanted in [
            ({"model": "nobody"}, (404, "model_not_found")),
            ({"model": "m"}, (400, "wrong_model_type")),
            ({}, (400, "missing_required_parameter")),
        ]:
            assert (
                refusal(server.request("POST", "/v1/embeddings", body | {"input": "a"})) == wanted
            )
        assert loaded(server) == set()


def test_the_least_recently_used_model_makes_room_unless_it_is_pinned(pool, embedder_bytes):
    flags = ("--pin", "p", "--memory-budget", 3 * embedder_bytes)
    with pool(dict.fromkeys("pabc", EMBEDDER), *flags) as server:
        for name, wanted in [("a", "pa"), ("b", "pab"), ("a", "pab"), ("c", "pac"), ("b", "pcb")]:
            embed(server, "x", name)
            assert loaded(server) == set(wanted)
        assert server.metric("tandem:model_unloads_total") == 2
        assert server.metric("tandem:model_memory_bytes") <= server.metric(
            "tandem:memory_budget_bytes"
        )


def test_a_pool_makes_room_for_a_head_too(pool, tmp_path):
    models = {"m": CHATTER, "headed": head_files.with_head("glm4-moe", tmp_path / "model")}

    def memory_for_both(*flags):
        with pool(models, "--kv-memory", "8M", *flags) as server:
            for name in models:
                complete(server, model=name)
            return int(server.metric("tandem:model_memory_bytes")), loaded(server), server.log()

    without_head, _, _ = memory_for_both("--draft", "ngram")
    with_head, both, _ = memory_for_both()
    assert with_head > without_head and both == set(models)
    # Estimates leave out a miniature's padding, so the budget has to be well short of both.
    budget = without_head + (with_head - without_head) // 4
    taken, _, log = memory_for_both("--memory-budget", budget)
    assert taken <= budget and "a prediction head" in log


def test_a_busy_model_finishes_before_it_makes_room(pool):
    flags = ("--kv-memory", "8M", "--memory-budget", "12M")
    with pool({"m": CHATTER, "next": CHATTER}, *flags) as server, ThreadPoolExecutor(1) as client:
        body = {key: value for key, value in TORRENT.items() if key != "ignore_eos"}
        stream = server.client.completions.create(**body, extra_body={"ignore_eos": True})
        next(stream)
        later = client.submit(complete, server, model="next")
        wait_until(lambda: server.metric("tandem:model_waiting_requests") == 1)
        assert loaded(server) == {"m"}
        endings = [one.finish_reason for chunk in stream for one in chunk.choices]
        assert endings.count("length") == TORRENT["n"] and later.result()["text"]
        assert loaded(server) == {"next"}


def test_a_model_that_waits_for_room_holds_up_no_other_once_its_client_has_gone(pool):
    flags = ("--kv-memory", "8M", "--memory-budget", "12M")
    with pool(TRIO | {"next": CHATTER}, *flags) as server:
        body = {key: value for key, value in TORRENT.items() if key != "ignore_eos"}
        with server.client.completions.create(**body, extra_body={"ignore_eos": True}) as stream:
            next(stream)
            with posted(server, COMPLETIONS, SHORT | {"model": "next"}):
                wait_until(lambda: server.metric("tandem:model_waiting_requests") == 1)
                embed(server, "x", "e")
            assert complete(server)["text"]
        assert server.metric("tandem:model_unloads_total") == 0


@pytest.mark.parametrize(
    ("name", "kv", "budget"), [("gemma3", "f16", "1800K"), ("llama", "q8", "480K")]
)
def test_windows_and_a_small_cache_count_only_for_what_they_take(pool, name, kv, budget):
    flags = ("--max-model-len", 1000, "--kv", kv, "--memory-budget", budget)
    with pool(TRIO | {"m": miniature(name)}, *flags) as server:
        assert complete(server)["text"]


def test_a_context_or_a_draft_counts_before_anything_is_unloaded(pool):
    # The miniature's context takes 330 KiB, and its weights 100.
    with pool(TRIO, "--max-model-len", 1000, "--memory-budget", "600K") as server:
        assert complete(server)["text"]
    with pool(TRIO, "--max-model-len", 1000, "--memory-budget", "400K") as server:
        assert refusal(server.request("POST", COMPLETIONS, SHORT)) == (507, "model_too_large")
    with pool(TRIO, "--kv-memory", "8M", "--draft", CHATTER) as server:
        assert complete(server)["text"]


def test_a_model_that_cannot_be_opened_is_not_taken_for_a_language_model(pool, tmp_path):
    with pool({"m": CHATTER, "e": tmp_path}) as server:
        assert complete(server, model=None)["text"]
        assert refusal(server.request("POST", "/v1/embeddings", {"input": "a"}))[0] == 424


def test_models_that_take_turns_in_one_place_serve_every_request(pool, embedder_bytes):
    with pool(dict.fromkeys("abc", EMBEDDER), "--memory-budget", embedder_bytes) as server:
        with ThreadPoolExecutor(6) as clients:
            vectors = list(clients.map(lambda name: embed(server, "x", name).tolist(), "abc" * 20))
        assert vectors == vectors[:1] * 60 and server.metric("tandem:model_unloads_total") >= 2


def test_a_model_that_is_too_large_or_broken_disturbs_no_other(
    tandem, pool, embedder_bytes, tmp_path
):
    broken = shutil.copytree(EMBEDDER, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"half a file")
    flags = ("--memory-budget", 2 * embedder_bytes, "--kv-memory", "1G")
    with (
        pool({"e": EMBEDDER, "m": CHATTER, "broken": broken}, *flags) as server,
        Gateway(tandem, [server]) as gateway,
    ):
        embed(gateway, "x", "e")
        for _ in range(12):
            large = gateway.request("POST", COMPLETIONS, SHORT)
            assert refusal(large) == (507, "model_too_large") and "--memory-budget" in large.text
            failed = gateway.request("POST", "/v1/embeddings", {"model": "broken", "input": "x"})
            assert refusal(failed) == (424, "model_load_failed") and "safetensors" in failed.text
        assert statuses(server) == {"e": "loaded", "m": "failed", "broken": "failed"}
        embed(gateway, "x", "e")

        shutil.copy(EMBEDDER / "model.safetensors", broken)
        body = {"model": "broken", "input": "x"}
        wait_until(lambda: server.request("POST", "/v1/embeddings", body).is_success)


def test_a_chat_goes_on_within_the_steps_of_a_large_embedding_job(pool, hub_model):
    body = {"model": "e", "input": [TEXTS[-1]] * 400, "truncate": True}
    with pool({"m": CHATTER, "e": hub_model(MINILM)}) as server:
        alone = complete(server, max_tokens=300)
        with posted(server, "/v1/embeddings", body) as job:
            wait_until(lambda: server.metric("vllm:num_requests_running") == 1)
            assert complete(server, max_tokens=300, cache_salt="again") == alone
            answered, _, _ = select.select([job], [], [], 0)
            assert not answered and server.metric("tandem:step_pauses_total") > 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--alias", "one"], "one name for each"),
        (["--alias", "x", "--alias", "x"], "two models have the name"),
        (["--pin", "nobody"], "none of the models"),
        (["--grpc-port", 0], "is for one model"),
        (["--memory-budget", "lots"], "--memory-budget"),
    ],
)
def test_flags_that_make_no_sense_for_a_pool_are_refused(tandem, flags, cause):
    done = tandem("serve", CHATTER, EMBEDDER, *flags, check=False, timeout=60)
    assert done.returncode == 2 and cause in done.stderr


def test_a_fleet_serves_an_encoder_beside_a_language_model(tandem, tmp_path):
    models = model(), model("e", source=str(EMBEDDER))
    file = write_fleet(tmp_path, *models, profiles(both="{model = 'm'}, {model = 'e'}"))
    with Supervisor(tandem, file) as fleet:
        assert complete(fleet)["text"] and embed(fleet, "x", "e").shape == (1, 32)
    write_fleet(tmp_path, models[1], profiles(split="{backend = 'pd'}"))
    assert "it is an encoder" in tandem("up", file, check=False).stderr


def test_the_example_answers_from_the_right_document(tandem, hub_model, tmp_path):
    models = [SMOLLM2, MINILM, RERANKER]
    for name in models:
        hub_model(name)
    (tmp_path / "notes").mkdir()
    documents = {
        "ferry.txt": "\ufeffThe ferry sails twice a day.\r\n\r\nA ticket costs nine euros.\r\n",
        "notes/lighthouse.md": "# Lighthouse\n\nThe keeper of the lighthouse is called Marta.\n",
        "garden.md": "Tomatoes need sun and water. " * 200,
        "empty.md": "",
    }
    for name, text in documents.items():
        (tmp_path / name).write_bytes(text.encode())
    with Server(tandem, *models) as server:
        question = "What is the name of the lighthouse keeper?"
        command = [sys.executable, ROOT / "examples/ask_documents.py", tmp_path, question]
        settings = {"OPENAI_BASE_URL": f"{server.url}/v1", "NO_PROXY": "127.0.0.1"}
        printed = subprocess.check_output(command, env=tandem.environment(settings), text=True)
        assert len(loaded(server)) == 3
    answer, sources = printed.split("Sources: ")
    assert "Marta" in answer and sources.startswith("notes/lighthouse.md")
