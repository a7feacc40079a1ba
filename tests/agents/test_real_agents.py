"""The real Codex and Claude Code, through `tandem launch`. They can reach only loopback."""

import json
import os
import re
import shutil
from pathlib import Path

import claude_agent_sdk
import httpx
import pytest
from fixtures import ROOT
from servers import Server, free_port
from stand_ins import StandIn

CONTEXT = 262_144  # The model's tokens are single bytes.
COMMAND = "echo tandem-$((6 * 7))"
ARGUMENTS = {
    "claude": ["--print", "--allowedTools", "Bash", "--max-turns", "3", "Run it."],
    "codex": ["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Run it."],
}
# Each points its agent somewhere else.
OWN_SETTINGS = {
    ".claude/settings.json": json.dumps(
        {
            "model": "opus",
            "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_API_KEY": "secret"},
        }
    ),
    ".codex/config.toml": 'model = "gpt-5"\nmodel_provider = "openai"\n',
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A miniature with a long context, whose template has tools."""
    folder = shutil.copytree(
        ROOT / "tests/data/miniatures/llama", tmp_path_factory.mktemp("model") / "m"
    )
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": CONTEXT}))
    shutil.copy(ROOT / "tests/e2e/data/agent.jinja", folder / "chat_template.jinja")
    return folder


@pytest.fixture
def launch(tandem, tmp_path):
    home, work = tmp_path / "home", tmp_path / "work"
    work.mkdir()
    for name, text in OWN_SETTINGS.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)
    env = dict.fromkeys(os.environ) | {
        "HOME": home,
        "XDG_CACHE_HOME": tmp_path / "cache",
        "SHELL": "/bin/bash",
    }
    env["PATH"] = f"{Path(claude_agent_sdk.__file__).parent / '_bundled'}:{os.environ['PATH']}"
    # Nothing listens at this proxy, so no other request leaves the machine.
    env |= dict.fromkeys(
        ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], f"http://127.0.0.1:{free_port()}"
    )
    yield lambda agent, *words: tandem(
        "launch", agent, *words, "--", *ARGUMENTS[agent], env=env, cwd=work
    )
    assert {name: (home / name).read_text() for name in OWN_SETTINGS} == OWN_SETTINGS


def force_the_shell(body):
    """Leaves the model one call that it can make, since its words are noise."""
    tool = next(
        one
        for one in body["tools"]
        if one.get("name") in ("Bash", "exec_command", "shell_command", "shell")
    )
    is_claude = "input_schema" in tool
    key = "cmd" if tool["name"] == "exec_command" else "command"
    value = ["bash", "-c", COMMAND] if tool["name"] == "shell" else COMMAND
    schema = {
        "type": "object",
        "properties": {key: {"const": value}},
        "required": [key],
        "additionalProperties": False,
    }
    tool |= {"input_schema" if is_claude else "parameters": schema, "strict": True}
    choice = {"type": "tool" if is_claude else "function", "name": tool["name"]}
    return {"tool_choice": choice} | ({"thinking": {"type": "disabled"}} if is_claude else {})


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_it_completes_a_tool_loop(tandem, model, launch, agent):
    statuses = []

    def relay(call):
        body = json.loads(call.body)
        has_result = "tandem-42" in call.body.decode()
        if has_result:
            body["tool_choice"] = {"type": "none"} if agent == "claude" else "none"
            body["regex"] = "All done"
        elif body.get("tools"):
            body |= force_the_shell(body)
        reply = httpx.post(server.url + call.path, json=body, trust_env=False, timeout=600)
        statuses.append(reply.status_code)
        call.begin(
            reply.status_code,
            {"Content-Type": reply.headers["Content-Type"], "Content-Length": len(reply.content)},
        )
        call.wfile.write(reply.content)

    with (
        Server(tandem, model, "--served-model-name", "m") as server,
        StandIn(relay, context=CONTEXT) as proxy,
    ):
        done = launch(agent, "m", "--url", proxy.url)
    assert "All done" in done.stdout and set(statuses) == {200} and len(statuses) >= 2
    assert all(
        json.loads(call.body)["model"] == "m" and "secret" not in str(call.headers)
        for call in proxy.calls
    )


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_its_second_start_finds_the_prompt_on_disk(model, launch, tmp_path, agent):
    def longest_prompt():
        launch(agent, model, "--max-model-len", CONTEXT)
        log = (tmp_path / "cache/tandem/launch/server.log").read_text()
        counts = re.findall(r"status=200 .*prompt_tokens=(\d+) cached_tokens=(\d+)", log)
        return next((int(prompt), int(cached)) for prompt, cached in counts if int(prompt) > 4000)

    (_, cold), (prompt, warm) = longest_prompt(), longest_prompt()
    print(f"{agent}: {warm} of {prompt} tokens came from the disk")
    assert cold < 1000 and warm > 0.8 * prompt
