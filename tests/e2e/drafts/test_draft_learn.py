"""`tandem serve --learn`."""

import contextlib
import functools
import json
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from draft_fixtures import MODEL, collect, read_samples, train_command
from gguf_export import read_tensors
from model_runs import miniature
from safetensors.numpy import save_file
from serve_fixtures import posted
from servers import wait_until

ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"


def ask(server, number, **more):
    body = {"model": "m", "prompt": f"{number} is", "max_tokens": 40, "logprobs": 1} | more
    return server.request("POST", "/v1/completions", body).json()["choices"]


def learning(server):
    return server.request("GET", "/tandem/stats").json()["learning"]


def trainer_of(folder):
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"--learn={folder}\0" in (process / "cmdline").read_text():
                return process
        except OSError:
            continue
    return None


def is_stopped(process):
    return (process / "stat").read_text().rpartition(")")[2].split()[0] == "T"


def samples_in(folder):
    return list(folder.glob("data/hidden_states/*.safetensors"))


@pytest.fixture
def learnable(tmp_path):
    """A model that is many times its draft's size, and whose next token follows from its last."""
    folder = shutil.copytree(MODEL, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"num_hidden_layers": 32}
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {key: one for key, one in read_tensors(MODEL).items() if ".layers.1." not in key}
    for key, values in list(tensors.items()):
        for layer in range(32) if ".layers.0." in key else []:
            is_output = key.endswith(("o_proj.weight", "down_proj.weight"))
            tensors[key.replace(".0.", f".{layer}.")] = values * (1e-3 if is_output else 1)
    save_file(tensors, folder / "model.safetensors")
    return folder


def test_it_takes_up_a_draft_without_changing_an_answer(serve, learnable, tmp_path):
    serve = functools.partial(serve, model=learnable)
    folder = tmp_path / "learned"
    flags = ["--draft", "off", "--learn", folder]
    with serve("--draft", "off") as plain:
        wanted = [ask(plain, number, temperature=0) for number in range(1000, 1010)]
    with serve(*flags) as server:
        assert [ask(server, number, temperature=0) for number in range(1000, 1010)] == wanted
        assert server.metric(ACCEPTED) == 0
        for number in range(100):
            ask(server, number, temperature=0)
        server.await_log("taking up a new draft")
        wait_until(lambda: learning(server)["has_draft"])
        assert [ask(server, number, temperature=0) for number in range(1000, 1010)] == wanted
        assert server.metric(ACCEPTED) > 0
        taken = [one["expected_speedup"] for one in learning(server)["rounds"] if one["taken_up"]]
        assert min(taken) > 1
    assert trainer_of(folder) is None
    assert {one.stat().st_mode & 0o077 for one in [folder, folder / "data", folder / "draft"]} == {
        0
    }
    with serve(*flags) as server:
        assert [ask(server, number, temperature=0) for number in range(1000, 1010)] == wanted
        assert server.metric(ACCEPTED) > 0


def test_a_draft_that_held_out_traffic_does_not_favour_is_not_taken_up(serve, tmp_path):
    with serve("--draft", "off", "--learn", tmp_path) as server:
        for number in range(60):
            ask(server, number, temperature=2, seed=number)
        rounds = wait_until(lambda: learning(server)["rounds"])
        assert not rounds[0]["taken_up"] and not learning(server)["has_draft"]
        ask(server, 0)
        assert server.metric("vllm:spec_decode_num_draft_tokens_total") == 0


def test_it_stores_the_states_that_collect_would(tandem, serve, draft_data, tmp_path):
    tandem(*train_command(draft_data, tmp_path / "start", "--epochs", 10))
    flags = ["--draft", tmp_path / "start", "--draft-tokens", 3, "--draft-branches", 4]
    prompt = read_samples(draft_data)[0]["token_ids"][:30].tolist()
    with serve("--learn", tmp_path / "learned", *flags) as server:
        ask(server, 0, prompt=prompt, max_tokens=100, temperature=0, ignore_eos=True)
        assert server.metric("tandem:spec_decode_accepted_branches_total") > 0
        wait_until(lambda: samples_in(tmp_path / "learned"))
    [served] = read_samples(tmp_path / "learned/data")
    collect(tandem, tmp_path, [{"input_ids": served["token_ids"].tolist()}], "-n", 1)
    [collected] = read_samples(tmp_path / "data")
    reply = served["loss_mask"]
    assert reply.tolist() == [False] * 30 + [True] * 99
    ours, theirs = served["hidden_states"], collected["hidden_states"][:-1]
    np.testing.assert_equal(ours[:, :-1], theirs[:, :-1])
    np.testing.assert_equal(ours[reply], theirs[reply])


def test_the_trainer_stops_for_a_request_and_its_death_costs_none(serve, tmp_path):
    with serve("--learn", tmp_path) as server:
        trainer = wait_until(lambda: trainer_of(tmp_path))
        wait_until(lambda: not is_stopped(trainer))
        endless = {"prompt": "a", "max_tokens": 1000, "ignore_eos": True, "n": 100, "logprobs": 5}
        with posted(server, "/v1/completions", endless | {"stream": True}):
            wait_until(lambda: is_stopped(trainer))
        wait_until(lambda: not is_stopped(trainer))
        os.kill(int(trainer.name), signal.SIGKILL)
        server.await_log("trainer ended")
        assert ask(server, 1) and learning(server)["stopped"]


def test_its_data_is_bounded_and_may_be_deleted(serve, tmp_path):
    with serve("--learn", tmp_path, "--learn-size", "2M") as server:
        for number in range(70):
            ask(server, number, max_tokens=200, ignore_eos=True)
        # Long requests are cut, so that enough for a round fit.
        assert wait_until(lambda: learning(server)["rounds"])

        def has_turned_over():
            time.sleep(0.15)  # The server stores nothing until it is idle.
            ask(server, 1, ignore_eos=True)
            with contextlib.suppress(FileNotFoundError):
                assert sum(file.stat().st_size for file in samples_in(tmp_path)) <= 2 << 20
            return not (tmp_path / "data/hidden_states/hs_0.safetensors").exists()

        wait_until(has_turned_over)
        (tmp_path / "data").rename(tmp_path / "gone")
        ask(server, 2, ignore_eos=True)
        assert wait_until(lambda: samples_in(tmp_path))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([MODEL, "--draft", miniature("qwen2")], "needs an EAGLE-3 draft"),
        ([miniature("gpt2")], "built like Llama"),
        ([MODEL, miniature("qwen2")], "is for one model"),
        ([MODEL, "--learn-size", "200K"], "Raise it to at least"),
    ],
)
def test_what_cannot_learn_is_refused(tandem, tmp_path, words, cause):
    assert cause in tandem("serve", *words, "--port", 0, "--learn", tmp_path, check=False).stderr


def test_a_folder_of_someone_elses_is_left_alone(tandem, tmp_path):
    (tmp_path / "draft").mkdir()
    (tmp_path / "draft/notes").write_text(json.dumps("mine"))
    done = tandem("serve", MODEL, "--port", 0, "--learn", tmp_path, check=False)
    assert "another folder" in done.stderr and (tmp_path / "draft/notes").exists()


def test_a_folder_that_does_not_suit_names_the_cure(tandem, serve, tmp_path):
    def refusal(model, folder):
        return tandem("serve", model, "--port", 0, "--learn", folder, check=False).stderr

    with serve("--learn", tmp_path):
        pass
    assert "the data of another model" in refusal(miniature("qwen3"), tmp_path)
    assert f"--draft {tmp_path}/draft" in refusal(MODEL, tmp_path / "draft")
    assert "Name another" in refusal(MODEL, tmp_path / "rounds.json")
    (tmp_path / "rounds.json").write_text("{")
    assert "start afresh" in refusal(MODEL, tmp_path)
    (tmp_path / "rounds.json").unlink()
    os.mkfifo(tmp_path / "rounds.json")
    assert "not a regular file" in refusal(MODEL, tmp_path)
