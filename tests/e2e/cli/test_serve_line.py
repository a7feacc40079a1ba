"""`tandem serve` with the command lines of other servers, and with --config."""

import json
import shlex

import pytest
from hub_fixtures import FILES
from mock_hub import REPO
from serve_fixtures import COMPLETIONS, MINIATURE
from servers import Server


def started(tandem, line, **options):
    words = shlex.split(line.replace("MODEL", shlex.quote(str(MINIATURE))))
    return Server(tandem, *words, **options)


def models_of(server):
    return {one.id: one.max_model_len for one in server.client.models.list()}


def completion(server, **more):
    body = {"model": "m", "prompt": "hello", "seed": 1, "ignore_eos": True} | more
    return server.request("POST", COMPLETIONS, body).raise_for_status().json()["choices"]


def test_a_line_of_llama_server_serves(tandem):
    line = "-m MODEL -a m -c 512 -np 4 -t -1 --jinja -fa -ngl 0 -ctk f16 -ctv f16 --metrics"
    with started(tandem, f"{line} --temp 3 --top-k 2 -n 9") as server:
        assert models_of(server) == {"m": 128}
        assert "f16 KV" in server.log()
        asked = {"temperature": 3, "top_k": 2, "max_tokens": 9}
        assert completion(server) == completion(server, **asked)
        assert completion(server) != completion(server, **asked | {"top_k": 200})


def test_a_line_of_vllm_serves(tandem):
    line = """--model MODEL --served-model-name m n --dtype float32 --max_model_len 0.5k
        --enforce-eager --enable-prefix-caching --enable-auto-tool-choice --tool-call-parser hermes
        --trust-remote-code -tp 1 --api-key secret"""
    with started(tandem, line, api_key="secret") as server:
        assert models_of(server) == {"m": 500, "n": 500}
        assert "f32 weights" in server.log()
        assert server.request("GET", "/v1/models").status_code == 401


@pytest.mark.parametrize("line", ["-c 512 -np 4 -kvu", "-c 512", "--context-length 512"])
def test_a_context_is_divided_only_among_separate_slots(tandem, line):
    with started(tandem, f"MODEL --alias m {line}") as server:
        assert models_of(server) == {"m": 512}


def test_a_repository_may_come_with_a_revision(tandem, hub, user):
    older = hub.publish(FILES)
    hub.publish(FILES | {"config.json": b"{}"})
    with started(tandem, f"-hf {REPO} --revision {older}", env=user.env) as server:
        assert list(models_of(server)) == [REPO]


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("-ngl 99", "--pack cuda"),
        ("--gpu-memory-utilization 0.9", "--memory-budget"),
        ("--tp-size=2", "mpirun -n 2"),
        ("-pp 2", "--tensor-parallel-size"),
        ("-dp 2", "'tandem up'"),
        ("-tb 8", "--threads"),
        ("-fa off", "Leave it out"),
        ("--dtype int3", "--weights"),
        ("-ctk q4_0", "--kv q8"),
        ("-ctk q8_0 -ctv f16", "-ctv gives --kv a second value"),
        ("--jinja=no", "takes no value"),
        ("--temp warm", "takes a number"),
        ("-c many", "-c takes a whole number"),
        ("--api-key", "needs a value"),
        ("-ngl 99 -fa -sm row", "-sm is not supported"),
        ("--alias --api-key secret", "--alias needs a value"),
        ("--tool-call-parser --api-key=secret", "--tool-call-parser needs a value"),
        ("--api-key --jinja", "--api-key needs a value"),
        ("--alias chat \u2013api-key secret", "an odd dash"),
        ("--api-key secret other.gguf --jinja", "Put the model before it"),
        ("--api-key secret owner/name", "Put the model before it"),
        ("--api-key=secret hf.co/owner/name:Q8_0", "Put the model before it"),
        ("--api-key secret # for production", "has taken a comment"),
        ("-- --api-key secret", "'--api-key' is no flag's value"),
        ("api-key=secret/1", "'api-key' is no flag's value"),
        ("--jinja true", "'true' is no flag's value"),
        ("--api-key:secret", "Make them two"),
        ("--jinga", "Did you mean --jinja?"),
        ("--temp nan", "must be finite"),
        ("--hf-token secret", "Set HF_TOKEN"),
    ],
)
def test_what_has_no_equivalent_is_refused_with_its_alternative(tandem, line, cure):
    done = tandem("serve", MINIATURE, *line.split(), check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cure in done.stderr and "secret" not in done.stderr


def test_a_list_before_the_model_leaves_it_alone(tandem):
    done = tandem("serve", "--port", 0, "--api-key", "k", "./no-such-model", check=False)
    assert done.returncode == 1 and "no-such-model" in done.stderr


def test_a_key_that_went_missing_starts_no_server(tandem):
    done = tandem("serve", "--api-key", MINIATURE, MINIATURE, check=False)
    assert done.returncode == 2 and "Put the models before it" in done.stderr
    done = tandem("serve", MINIATURE, env={"VLLM_API_KEY": ""}, check=False)
    assert done.returncode == 2 and "VLLM_API_KEY is empty" in done.stderr


def test_a_key_is_taken_as_it_is_written(tandem):
    line = "MODEL --api-key c/d --api-key [a,b] [[11]]"
    with started(tandem, line, api_key="[a,b]") as server:
        for key, status in {"[a,b]": 200, "c/d": 200, "[[11]]": 200, "a": 401, "[1]": 401}.items():
            server.headers = {"Authorization": f"Bearer {key}"}
            assert server.request("GET", "/v1/models").status_code == status, key


@pytest.mark.parametrize("variable", ["VLLM_API_KEY", "LLAMA_API_KEY", "LLAMA_ARG_API_KEY_FILE"])
def test_a_key_in_another_servers_variable_still_guards(tandem, tmp_path, variable):
    (tmp_path / "keys").write_text("-secret")
    env = {variable: tmp_path / "keys" if "FILE" in variable else "-secret"}
    with started(tandem, "MODEL --alias m", env=env, api_key="-secret") as server:
        assert server.request("GET", "/v1/models").status_code == 401
        assert "m" in models_of(server) and variable in server.log()


CONFIG = f"""\
# As for vLLM.
model: {json.dumps(str(MINIATURE))}
served_model_name: [m, n]
max-model-len: 300
api-key: 0123
enable-prefix-caching: true
enforce-eager: no
dtype: float32
override-generation-config:
  temperature: 2.5
  max_new_tokens: 7
"""


@pytest.mark.parametrize(
    "text", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n"), CONFIG.replace("\n", "\r")]
)
def test_a_file_gives_the_flags_that_the_line_lacks(tandem, tmp_path, text):
    (tmp_path / "serve.yaml").write_bytes(text.encode())
    with Server(tandem, "--config", tmp_path / "serve.yaml", "-c", 200, api_key="0123") as server:
        assert models_of(server) == {"m": 200, "n": 200}
        assert "f32 weights" in server.log()
        assert server.request("GET", "/v1/models").status_code == 401
        server.headers = {"Authorization": "Bearer 0123"}
        assert completion(server) == completion(server, temperature=2.5, max_tokens=7)


def test_the_line_may_ask_for_the_defaults_back(tandem, tmp_path):
    (tmp_path / "serve.yaml").write_text("ctx-size: 64\ndtype: float32\n")
    with started(tandem, f"MODEL --config {tmp_path}/serve.yaml -c 0 --dtype auto") as server:
        assert min(models_of(server).values()) > 64 and "q8 weights" in server.log()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("port: 1\napi-key:\n", "line 2: 'api-key' is empty"),
        ("api-key: []", "line 1: 'api-key' is empty"),
        ("port: 1\nport: 2", "line 2: 'port' is set twice"),
        ("port: [1, 2]", "line 1: --port takes one value"),
        ("port: many", "line 1: --port takes a whole number"),
        ("\nmax-modl-len: 1", "line 2: there is no key 'max-modl-len'. Did you mean"),
        ("eager: perhaps", "'eager' must be true or false"),
        ("gpu-memory-utilization: 0.9", "line 1: --gpu-memory-utilization is not supported. Use"),
        ("enable-prefix-caching: false", "is not supported"),
        ("config: other.yaml", "in one file"),
        ("port = 8000", "lines such as 'port: 8000'"),
        ("port: [1", "takes a YAML file"),
        ("port: 1\n---\napi-key: k", "line 3: a second document"),
        ("port: 1\n---\n---\napi-key: k", "line 4: a second document"),
        ("alias:\n  - a\n  - api-key: k", "line 3: a plain value"),
        ("chat-template-kwargs:\n  a: 1\n  api-key: k", "line 3: this key is indented"),
        ("api-key: ${KEY}", "not expanded"),
        ("api-key: !ENV KEY", "not expanded"),
        ("api-key: $API_KEY", "not expanded"),
        ("api-key: None", "takes a key"),
        ("api-key: false", "takes a key"),
        ("{port: 1},", "belongs to no list"),
        ("profiler-config: &a {b: *a}", "more than 1000 values"),
        ("version: 2", "only version 1"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(tandem, tmp_path, text, message):
    (tmp_path / "serve.yaml").write_text(text)
    done = tandem("serve", MINIATURE, "--config", "serve.yaml", cwd=tmp_path, check=False)
    assert done.returncode == 2
    assert done.stderr.startswith("error: serve.yaml, line ") and message in done.stderr
