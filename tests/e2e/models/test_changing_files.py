"""Files that are replaced or cut short while tandem reads them, and disks that are full."""

import os
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tiny_checkpoints as tiny
from encoder_cases import embed, small_encoder
from image_fixtures import LCM
from model_runs import miniature
from PIL import Image
from serve_fixtures import CHAT, COMPLETIONS, MINIATURE, SHORT, refusal
from servers import Server


def pool_with(tandem, model, *flags):
    names = ("--served-model-name", "m", "other")
    return Server(tandem, model, MINIATURE, *names, "--threads", 1, *flags)


def chat(server):
    choice = server.client.chat.completions.create(
        **CHAT, max_tokens=4, temperature=0, logprobs=True
    ).choices[0]
    return [(one.bytes, one.logprob) for one in choice.logprobs.content]


def overwrite(folder, source):
    shutil.copytree(source, folder, dirs_exist_ok=True)


def rename(folder, source):
    folder.rename(folder.with_name("old"))
    shutil.copytree(source, folder)


@pytest.mark.parametrize("replace", [overwrite, rename])
@pytest.mark.parametrize(
    ("old", "new", "ask"),
    [
        (
            small_encoder("qwen3"),
            small_encoder("bert"),
            lambda server: embed(server, "Hi").tolist(),
        ),
        (MINIATURE, miniature("gemma3"), chat),
    ],
    ids=["encoder", "chat"],
)
def test_a_pool_serves_a_replaced_model_as_a_new_server_would(
    tandem, serve, tmp_path, old, new, ask, replace
):
    folder = shutil.copytree(old, tmp_path / "model")
    with pool_with(tandem, folder) as pool:
        replace(folder, new)
        with serve(model=folder) as alone:
            assert ask(pool) == ask(alone)


def test_a_pool_notices_a_new_template_but_not_a_log_beside_the_model(tandem, tmp_path):
    folder = shutil.copytree(MINIATURE, tmp_path / "model")
    with pool_with(tandem, folder) as pool:
        (folder / "notes.log").write_text("a line")
        chat(pool)
        assert "opened anew" not in pool.log()
    with pool_with(tandem, folder) as pool:
        (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
        assert pool.client.chat.completions.create(**CHAT, max_tokens=1).usage.prompt_tokens == 2


def resident_kilobytes(pid, file):
    _, found, rest = Path(f"/proc/{pid}/smaps").read_text().partition(str(file))
    return int(rest.partition("Rss:")[2].split()[0]) if found else 0


def test_a_file_that_is_cut_during_a_load_fails_only_that_model(tandem, tmp_path):
    files = tiny.llama_gguf(tiny.llama_weights(width=1024, vocab=257), edit=tiny.add_tokenizer)
    # The load may win the race now and then.
    for attempt in range(10):
        file = tiny.write_files(tmp_path / str(attempt), files) / "model.gguf"
        with pool_with(tandem, file) as pool, ThreadPoolExecutor(1) as client:
            reply = client.submit(pool.request, "POST", COMPLETIONS, SHORT)
            while not reply.done() and resident_kilobytes(pool.process.pid, file) < 256:
                pass
            pool.process.send_signal(signal.SIGSTOP)
            os.truncate(file, 100)
            pool.process.send_signal(signal.SIGCONT)
            assert pool.request("POST", COMPLETIONS, SHORT | {"model": "other"}).is_success
            if reply.result().is_error:
                assert refusal(reply.result()) == (424, "model_load_failed")
                assert "model.gguf changed while the model was being read" in reply.result().text
                return
    pytest.fail("the file was never cut in time")


def test_a_command_names_a_file_that_is_cut_after_it_was_opened(tandem, tmp_path):
    folder = shutil.copytree(MINIATURE, tmp_path / "model")
    os.mkfifo(pipe := tmp_path / "template")
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(tandem, "run", folder, "-p", "a", "--chat-template", pipe, check=False)
        with pipe.open("w") as template:  # It reads this after the weights' header.
            os.truncate(folder / "model.safetensors", 100)
            template.write("{{ messages[0].content }}")
    assert run.result().returncode == 1 and "model.safetensors: it" in run.result().stderr


@pytest.mark.parametrize(
    "command",
    [
        ["image", LCM, "-p", "a", "--steps", 2, "-i", "photo.png"],
        ["bench", "engine", MINIATURE, "-w", "a:prompt=4,output=2", "--rounds", 1],
    ],
    ids=["image", "bench"],
)
def test_an_output_that_cannot_be_written_whole_leaves_the_old_file(tandem, tmp_path, command):
    Image.effect_noise((64, 64), 50).save(photo := tmp_path / "photo.png")
    before = photo.read_bytes()
    done = subprocess.run(
        [tandem.path, *map(str, command), "-t", "1", "-o", "photo.png"],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        check=False,
    )
    assert done.returncode == 1 and b"photo.png: cannot write it" in done.stderr
    assert photo.read_bytes() == before and list(tmp_path.iterdir()) == [photo]
