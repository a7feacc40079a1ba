"""llama.cpp's own server: behind the gateway, and as a judge of the GGUF files that tests write."""

import contextlib
import subprocess
import types

import gguf_export
import httpx
import numpy as np
import openai
import pytest
import torch
import transformers
from model_runs import SMOLLM2, expected, miniature, miniatures_in_gguf
from servers import Gateway, free_port, wait_until

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Name three colours."}]}
GREEDY = QUESTION | {"temperature": 0, "max_tokens": 20, "extra_body": {"cache_prompt": False}}


@contextlib.contextmanager
def llama_server(model, *flags):
    port = free_port()
    command = ["llama-server", "-m", model, "--alias", "m", "--port", port, "--api-key", "k"]
    with subprocess.Popen(map(str, [*command, *flags])) as process:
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


def with_truncated_yarn(folder, tokens):
    """llama.cpp starts and ends YaRN's ramp on whole dimensions, which gpt-oss does not."""
    config = transformers.AutoConfig.from_pretrained(folder)
    config.rope_parameters["truncate"] = True
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, config=config, dtype=torch.float32
    )
    return model(torch.tensor([tokens])).logits[0, -1].detach().numpy()


@pytest.mark.parametrize("name", miniatures_in_gguf())
def test_it_reads_a_miniatures_gguf_as_the_model_that_transformers_saved(tmp_path, name):
    if name == "mistral":
        pytest.skip("llama.cpp ignores a sliding window in its llama architecture")
    reference = expected(name)
    body = {"prompt": reference["prompt_tokens"], "n_predict": 1, "n_probs": 5, "temperature": 0}
    model = gguf_export.export(miniature(name), tmp_path / "model.gguf")
    with llama_server(model, "-ctk", "f32", "-ctv", "f32", "-fa", "off", "-np", 1) as server:
        client = httpx.Client(
            base_url=server.url, headers={"Authorization": "Bearer k"}, trust_env=False
        )

        def is_ready():
            assert server.process.poll() is None
            with contextlib.suppress(httpx.TransportError):
                return client.get("/health").is_success

        wait_until(is_ready)
        # It drops a last token that is half a character, so that is ruled out.
        reply = client.post("/completion", json=body | {"logit_bias": [[65, 100]]}).json()
    logits = np.array(reference["logits"][-1])
    if name == "gpt-oss":
        logits = with_truncated_yarn(miniature(name), reference["prompt_tokens"])
    logprobs = logits - np.logaddexp.reduce(logits)
    theirs = {
        top["id"]: top["logprob"] for top in reply["completion_probabilities"][0]["top_logprobs"]
    }
    # It rounds activations for MXFP4, and looks GELU up in a table of f16.
    assert len(theirs) == 5
    assert theirs == pytest.approx({token: logprobs[token] for token in theirs}, abs=0.05)
