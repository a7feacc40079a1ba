"""The gateway serves through llama.cpp's own server."""

import contextlib
import subprocess
import types

import gguf_export
import httpx
import openai
import pytest
from model_runs import SMOLLM2
from servers import Gateway, free_port

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Name three colours."}]}
GREEDY = QUESTION | {"temperature": 0, "max_tokens": 20, "extra_body": {"cache_prompt": False}}


@contextlib.contextmanager
def llama_server(model):
    port = free_port()
    command = ["llama-server", "-m", model, "--alias", "m", "--port", port, "--api-key", "k"]
    with subprocess.Popen(map(str, command), stderr=subprocess.DEVNULL) as process:
        try:
            yield types.SimpleNamespace(url=f"http://127.0.0.1:{port}", process=process)
        finally:
            process.kill()


def test_its_answers_pass_unchanged_and_its_death_is_an_error_event(tandem, hub_model, tmp_path):
    model = gguf_export.export(hub_model(SMOLLM2), tmp_path / "model.gguf", pre="smollm")
    flags = ["--worker-api-key", "k"]
    with (
        llama_server(model) as worker,
        Gateway(tandem, [worker], *flags, policy="cache_aware") as gateway,
    ):
        body = GREEDY | GREEDY["extra_body"]
        key = {"Authorization": "Bearer k"}
        own = httpx.post(
            f"{worker.url}/v1/chat/completions",
            json=body,
            headers=key,
            trust_env=False,
            timeout=300,
        )
        text = own.json()["choices"][0]["message"]["content"]
        chat = gateway.client.chat.completions.create
        whole = chat(**GREEDY)
        assert whole.choices[0].message.content == text != ""
        assert whole.timings["predicted_n"] == whole.usage.completion_tokens
        assert (
            "".join(chunk.choices[0].delta.content or "" for chunk in chat(**GREEDY, stream=True))
            == text
        )

        endless = chat(**QUESTION, max_tokens=4000, stream=True, extra_body={"ignore_eos": True})
        next(endless)
        worker.process.kill()
        with pytest.raises(openai.APIError, match="A worker failed"):
            list(endless)
        assert gateway.count("worker_requests_total") == 3
