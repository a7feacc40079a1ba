"""`tandem launch`, with programs that stand in for the agents. tests/agents runs the real ones."""

import json
import socket
import sys

import pytest
from serve_fixtures import MINIATURE

# It asks one question as aider would, and says what it was given.
AIDER = f"""#!{sys.executable}
import json, sys, httpx
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
[settings] = json.load(open(flags["--model-settings-file"]))
server = settings["extra_params"]
body = {{"model": flags["--model"].removeprefix("openai/"), "prompt": "a" * 300, "max_tokens": 1}}
url = server["api_base"] + "/completions"
ask = lambda key: httpx.post(url, json=body, trust_env=False, headers={{"x-api-key": key}})
seen = {{"usage": ask(server["api_key"]).json()["usage"], "stranger": ask("x").status_code}}
seen["words"] = sys.argv
print(json.dumps(seen | server | {{"facts": json.load(open(flags["--model-metadata-file"]))}}))
sys.exit(int(flags.get("--status", 0)))
"""


@pytest.fixture
def launch(tandem, tmp_path):
    (tmp_path / "aider").write_text(AIDER)
    (tmp_path / "aider").chmod(0o700)
    env = {"PATH": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache", "TANDEM_API_KEY": None}
    return lambda *words: tandem("launch", *words, env=env, check=False)


def test_it_starts_a_server_with_a_key_and_keeps_the_prompt_on_disk(launch):
    runs = [
        launch("aider", MINIATURE, "--max-model-len", 800, "--", "--status", status)
        for status in (0, 7)
    ]
    assert [run.returncode for run in runs] == [0, 7], runs[0].stderr
    first, second = (json.loads(run.stdout) for run in runs)
    assert [
        one["usage"]["prompt_tokens_details"]["cached_tokens"] >= 288 for one in (first, second)
    ] == [False, True]
    assert first["stranger"] == 401 and first["api_key"] not in str(first["words"])
    assert first["facts"][f"openai/{MINIATURE}"]["max_input_tokens"] == 600
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(second["api_base"][:-3].rpartition(":")[2])))


def test_it_uses_the_server_that_it_is_given(launch, machine):
    with machine.fill().serve("--api-key", "k") as server:
        seen = json.loads(
            launch("aider", "tiny", "--url", f"{server.url}/v1", "--api-key", "k").stdout
        )
        assert seen["api_base"] == f"{server.url}/v1" and "openai/tiny:latest" in seen["words"]
        assert (
            "has no model 'x'" in launch("aider", "x", "--url", server.url, "--api-key", "k").stderr
        )


def test_it_finds_the_users_own_server(launch, serve):
    try:
        socket.create_server(("127.0.0.1", 8000)).close()
    except OSError:
        pytest.skip("port 8000 is taken")
    with serve("--port", 8000) as server:
        assert json.loads(launch("aider", "m").stdout)["api_base"] == f"{server.url}/v1"


def test_a_fault_is_named(launch):
    assert "npm install -g @openai/codex" in launch("codex", MINIATURE).stderr
    assert "must be from 2 to 1024" in launch("aider", MINIATURE, "--max-model-len", 9999).stderr
    assert launch("vim", MINIATURE).returncode == 2
