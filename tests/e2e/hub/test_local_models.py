"""`tandem list`, `rm` and `ps`, and a server that has whichever models are on its machine."""

import json
import shutil
import threading

from agent_fixtures import TEMPLATE
from hub_fixtures import contents
from local_fixtures import store_in_ollama
from lora_files import factors_for, save_gguf
from mock_hub import REPO
from serve_fixtures import MINIATURE, posted, refusal
from servers import Gateway, wait_until

HELLO = [{"role": "user", "content": "Hello"}]
ADMIN, CLIENT = {"Authorization": "Bearer boss"}, {"Authorization": "Bearer k"}


def statuses(server):
    return {one["id"]: one["status"] for one in server.request("GET", "/v1/models").json()["data"]}


def text_of(server, model):
    reply = server.client.completions.create(
        model=model, prompt="abc", max_tokens=12, temperature=0
    )
    return reply.choices[0].text


def lines_of(response):
    return [json.loads(line) for line in response.text.splitlines()]


def test_models_are_found_loaded_on_demand_and_never_changed(machine, hub):
    machine.fill()
    before, requests = contents(machine.ollama), len(hub.log)
    assert machine.names() == ["broken", "embed", "own/tiny-Q8_0", "tiny:latest", REPO]
    with machine.serve() as server:
        assert statuses(server) == dict.fromkeys(machine.names()[1:], "unloaded")
        assert "leaving out broken" in server.log()
        assert (
            "completion"
            in server.request("POST", "/api/show", {"model": "tiny"}).json()["capabilities"]
        )
        assert (
            len({text_of(server, name) for name in ["own", "tiny", "Tiny:latest", f"hf.co/{REPO}"]})
            == 1
        )
        assert server.client.embeddings.create(model="embed", input="a").data
        assert set(statuses(server).values()) == {"loaded"}
        running = json.loads(machine.user.run("ps", "--url", server.url, "--json").stdout)["models"]
        assert len(running) == 4 and all(200 < one["unloads_in_s"] <= 301 for one in running)
        assert "tiny:latest" in machine.user.run("ps", "--url", server.url).stdout
        assert (
            refusal(server.request("POST", "/v1/completions", {"model": "other/x", "prompt": "a"}))[
                0
            ]
            == 404
        )
    assert (contents(machine.ollama), len(hub.log)) == (before, requests)


def test_models_come_change_and_go_while_it_runs(machine):
    with machine.serve() as server:
        assert server.request("GET", "/api/tags").json() == {"models": []}
        assert "tandem pull" in server.request("POST", "/v1/completions", {"prompt": "a"}).text
        file = machine.folder / "new.gguf"
        file.write_bytes(machine.gguf)
        assert server.client.responses.create(model="new", input="a", max_output_tokens=16).id
        file.write_bytes(machine.gguf[:-9])
        body = {"model": "new", "prompt": "a"}
        assert server.request("POST", "/v1/completions", body).status_code == 404
        assert statuses(server) == {}
        file.write_bytes(machine.gguf)
        assert text_of(server, "new")
        file.unlink()
        assert statuses(server) == {}
        assert server.await_log("(?s)unloading new.*unloading new")


def test_an_idle_model_unloads_unless_a_client_keeps_it(tandem, machine):
    with (
        machine.fill().serve("--idle-timeout", 0.1) as server,
        Gateway(tandem, [server]) as gateway,
    ):
        asked = {"model": "tiny", "messages": HELLO, "options": {"num_predict": 1}}
        gateway.request("POST", "/api/chat", asked | {"keep_alive": "1h"}).raise_for_status()
        assert text_of(gateway, "own") == text_of(server, REPO)
        wait_until(lambda: list(statuses(server).values()).count("loaded") == 1)
        [kept] = server.request("GET", "/api/ps").json()["models"]
        assert kept["name"] == "tiny:latest" and not kept["expires_at"].startswith("2318")
        gone = gateway.request("POST", "/api/generate", {"model": "tiny", "keep_alive": 0})
        assert gone.json()["done_reason"] == "unload"
        wait_until(lambda: "loaded" not in statuses(server).values())
        assert text_of(server, "own")


def test_a_modelfile_gives_its_system_message_settings_and_adapter(machine, serve, tmp_path):
    adapter = save_gguf(tmp_path / "a.gguf", factors_for(MINIATURE, 1), 32)
    params = json.dumps({"temperature": 0, "num_predict": 9, "num_ctx": 4096}).encode()
    layers = {"system": b"Be a pirate.", "params": params, "adapter": adapter.read_bytes()}
    store_in_ollama(machine.ollama, "registry.ollama.ai/me/pirate/v1", model=machine.gguf, **layers)
    store_in_ollama(machine.ollama, "registry.ollama.ai/library/cloud/latest", params=params)
    stray = {
        "mediaType": "application/vnd.ollama.image.model",
        "digest": "sha256:/../../../source.gguf",
    }
    (machine.ollama / "manifests/registry.ollama.ai/me/pirate/v2").write_text(
        json.dumps({"layers": [stray]})
    )
    assert machine.names() == ["me/pirate:v1"]
    with (
        machine.serve(*TEMPLATE) as server,
        serve("--lora", adapter, *TEMPLATE, model=tmp_path / "source.gguf") as plain,
    ):
        ours = server.client.chat.completions.create(model="me/pirate:v1", messages=HELLO)
        messages = [{"role": "system", "content": "Be a pirate."}, *HELLO]
        wanted = plain.client.chat.completions.create(
            model="m", messages=messages, temperature=0, max_tokens=9
        )
    assert (ours.choices, ours.usage) == (wanted.choices, wanted.usage)
    said = machine.user.run("run", "me/pirate:v1", "Hello", "--json", *TEMPLATE).stdout
    assert json.loads(said)["text"] == wanted.choices[0].message.content


def test_a_short_name_is_ollamas_copy_or_else_the_hubs(machine, hub):
    assert "cannot download" in machine.user.refusal("smollm2:135m")
    assert "HuggingFaceTB/SmolLM2-135M-Instruct" in hub.log[0].target
    machine.user.pull()
    machine.user.repo_folder.rename(
        machine.user.home / "hub/models--HuggingFaceTB--SmolLM2-135M-Instruct"
    )
    with machine.serve() as server:
        assert [one["name"] for one in server.request("GET", "/api/tags").json()["models"]] == [
            "smollm2:135m",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
        ]
        assert text_of(server, "smollm2:135m")
    store_in_ollama(machine.ollama, "registry.ollama.ai/library/smollm2/135m", model=machine.gguf)
    assert machine.user.pull("smollm2:135m").is_relative_to(machine.ollama)


def test_rm_keeps_what_another_revision_uses(machine, hub):
    user, files = machine.user, contents(MINIATURE)
    hub.publish(files, "same")
    hub.publish(files | {"generation_config.json": b"{}"}, "other")
    kept = {revision: user.pull(f"{REPO}@{revision}") for revision in ["main", "same", "other"]}
    wanted = contents(kept["other"])

    def remove(name):
        return json.loads(user.run("rm", name, "--json").stdout)["freed_bytes"]

    assert remove(f"{REPO}@same") < 100 and contents(kept["main"])
    assert remove(REPO) < 1000 and not kept["main"].exists()
    assert contents(kept["other"]) == wanted and machine.names() == [f"{REPO}@other"]
    assert (
        user.python("found = hf.scan_cache_dir(); print(len(found.repos), found.warnings)")
        == "1 []"
    )
    assert "was not found" in user.run("rm", REPO, check=False).stderr
    assert remove(f"{REPO}@other") > len(files["model.safetensors"])
    assert not user.repo_folder.exists()


def test_rm_takes_one_gguf_and_nothing_of_other_programs(machine, hub):
    user = machine.user
    hub.publish({"t-Q4_K_M.gguf": machine.gguf, "t-Q8_0.gguf": machine.gguf + bytes(32)})
    small, large = user.pull(f"{REPO}:Q4_K_M"), user.pull(f"{REPO}:Q8_0")
    store_in_ollama(machine.ollama, "registry.ollama.ai/library/tiny/latest", model=machine.gguf)
    assert machine.names() == ["tiny:latest", f"{REPO}:Q4_K_M", f"{REPO}:Q8_0"]
    user.run("rm", f"{REPO}:q8_0")
    assert small.read_bytes() == machine.gguf and not large.exists()
    assert len(list((user.repo_folder / "blobs").iterdir())) == 1
    assert "ollama rm tiny:latest" in user.run("rm", "tiny", check=False).stderr
    for name in [small, "..", "../hub", "owner/.."]:
        assert user.run("rm", name, check=False).returncode == 1
    assert machine.names() == ["tiny:latest", f"{REPO}:Q4_K_M"]


def test_rm_keeps_the_other_types_of_a_commit_that_has_two_names(machine, hub):
    files = {"t-Q4_K_M.gguf": machine.gguf, "t-Q8_0.gguf": machine.gguf + bytes(32)}
    hub.publish(files)
    machine.user.pull(f"{REPO}:Q4_K_M"), machine.user.pull(f"{REPO}:Q8_0")
    refs = machine.user.repo_folder / "refs"
    (refs / "v1").write_text((refs / "main").read_text())
    before = machine.names()
    assert "another revision" in machine.user.run("rm", f"{REPO}:Q8_0", check=False).stderr
    assert machine.names() == before


def test_rm_clears_an_unfinished_download_and_no_other_programs_weights(machine, hub):
    user = machine.user
    for revision in ["main", "v1"]:
        hub.publish({"config.json": b"{}", "pytorch_model.bin": revision.encode()}, revision)
        user.python(f"hf.snapshot_download('{REPO}', revision='{revision}')")
    before = contents(user.repo_folder)
    assert "another program's" in user.run("rm", REPO, check=False).stderr
    assert contents(user.repo_folder) == before

    main = user.repo_folder / "snapshots" / (user.repo_folder / "refs/main").read_text()
    (main / "pytorch_model.bin").rename(main / "model-00001-of-00002.safetensors")
    (user.repo_folder / "blobs/abc.incomplete").write_bytes(b"half")
    user.run("rm", REPO)
    assert sorted(contents(user.repo_folder / "blobs").values()) == [b"v1", b"{}"]


def test_a_model_that_ollama_replaces_goes_on_answering(machine):
    name = "registry.ollama.ai/library/tiny/latest"
    store_in_ollama(machine.ollama, name, model=machine.gguf)
    with machine.serve() as server:
        for blob in (machine.ollama / "blobs").iterdir():
            blob.unlink()
        stops = json.dumps({"stop": ['"end"']}).encode()
        store_in_ollama(machine.ollama, name, model=machine.gguf + bytes(32), params=stops)
        assert text_of(server, "tiny")
        shown = server.request("POST", "/api/show", {"model": "tiny"}).json()
        assert shown["parameters"].endswith('\nstop "\\"end\\""')
        assert server.request("GET", "/").text == "Ollama is running"


def test_a_modelfiles_prompt_is_never_dropped_in_silence(machine):
    bare = machine.gguf.replace(b"tokenizer.chat_template", b"tokenizer.unknown_thing")
    for name, text in [("base", b"{{ .Prompt }}"), ("tuned", b"[INST] {{ .Prompt }} [/INST]")]:
        place = f"registry.ollama.ai/library/{name}/latest"
        store_in_ollama(machine.ollama, place, model=bare, template=text)
    body = {"prompt": "a", "options": {"num_predict": 1}}
    with machine.serve() as server:
        assert server.request("POST", "/api/generate", body | {"model": "base"}).status_code == 200
        assert "TEMPLATE" in server.request("POST", "/api/generate", body | {"model": "tuned"}).text


def test_what_only_looks_like_a_model_is_named(machine):
    (machine.folder / "loop").symlink_to(".")
    (machine.folder / "a.gguf").write_bytes(machine.gguf)
    (machine.folder / "half").mkdir()
    shutil.copy(MINIATURE / "config.json", machine.folder / "half")
    assert machine.names() == ["a"]
    assert "half: it lacks" in machine.user.run("list", "--models-dir", machine.folder).stderr


def test_an_unloaded_model_shows_the_context_that_it_will_get(machine):
    shutil.copytree(MINIATURE, machine.folder / "long")
    file = machine.folder / "long/config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"max_position_embeddings": 1 << 20}))
    with machine.serve("--memory-budget", "200M") as server:

        def shown():
            return server.request("POST", "/api/show", {"model": "long"}).json()["parameters"]

        before = shown()
        assert text_of(server, "long") and shown() == before != f"num_ctx {1 << 20}"


def test_only_an_admin_pulls_and_deletes(machine):
    named = {"model": REPO}
    with machine.serve("--api-key", "k") as server:
        assert server.request("POST", "/api/pull", named).status_code == 401
        assert "--admin-api-key" in server.request("POST", "/api/pull", named, CLIENT).text
    with machine.serve("--allowed-origins", "*") as server:
        page = {"Origin": "https://example.com"}
        assert server.request("POST", "/api/pull", named, page).status_code == 403
    assert machine.names() == []
    with machine.serve("--api-key", "k", "--admin-api-key", "boss", api_key="k") as server:
        assert server.request("POST", "/api/pull", named, CLIENT).status_code == 401
        *progress, last = lines_of(server.request("POST", "/api/pull", named, ADMIN))
        size = (MINIATURE / "model.safetensors").stat().st_size
        assert (progress[-1]["completed"], progress[-1]["total"], last) == (
            size,
            size,
            {"status": "success"},
        )
        assert text_of(server, REPO)
        assert server.request("POST", "/api/pull", named, CLIENT).json() == last
        for name in ["other/x", str(MINIATURE)]:
            assert (
                server.request(
                    "POST", "/api/pull", {"model": name, "stream": False}, ADMIN
                ).status_code
                == 404
            )
        for key, status in [(CLIENT, 401), (ADMIN, 200), (ADMIN, 404)]:
            assert server.request("DELETE", "/api/delete", named, key).status_code == status
    assert machine.names() == []


def test_a_gateway_pulls_and_deletes_on_its_workers(tandem, machine, serve):
    with (
        machine.serve() as worker,
        serve() as fixed,
        Gateway(tandem, [fixed, worker], "--admin-api-key", "boss", ready=False) as gateway,
    ):
        gateway.await_log("lists no model")
        gateway.await_log("is ready")
        assert gateway.request("POST", "/api/pull", {"model": REPO}).status_code == 401
        assert lines_of(gateway.request("POST", "/api/pull", {"model": REPO}, ADMIN))[-1] == {
            "status": "success"
        }
        assert text_of(gateway, REPO) == text_of(fixed, "m")
        machine.user.run("rm", REPO)
        for name in [REPO, "m"]:
            again = gateway.request("POST", "/api/pull", {"model": name, "stream": False}, ADMIN)
            assert again.json() == {"status": "success"} and machine.names() == [REPO]
        unknown = lines_of(gateway.request("POST", "/api/pull", {"model": "other/x"}, ADMIN))[-1]
        assert unknown["error"].startswith("cannot download other/x")
        assert gateway.request("DELETE", "/api/delete", {"model": REPO}, ADMIN).status_code == 200
        assert machine.names() == []
        assert [one.id for one in gateway.client.models.list()] == ["m"]
        assert fixed.request("DELETE", "/api/delete", {"model": "m"}).status_code == 409


def test_a_pull_stops_with_its_client_and_the_next_resumes(machine, hub):
    hold = threading.Event()

    def stall(exchange):
        if exchange.is_download and not hold.is_set():
            exchange.cut_after, exchange.hold = 1000, hold

    hub.fault = stall
    with machine.serve() as server:
        with posted(server, "/api/pull", {"model": REPO}):
            wait_until(hub.downloads)
        server.await_log("/api/pull")
        threading.Timer(0.2, hold.set).start()
        assert lines_of(server.request("POST", "/api/pull", {"model": REPO}))[-1] == {
            "status": "success"
        }
        assert "range" in hub.downloads()[-1].request_headers and text_of(server, REPO)
