"""SGLang's own gateway serves through a tandem worker."""

import openai
import pytest
from serve_fixtures import REAL_MODEL
from smg_gateway import smg

QUESTION = [{"role": "user", "content": "Name three colours, and say where each is seen."}]


@pytest.fixture(scope="module")
def worker(serve, hub_model):
    with serve("--grpc-port", 0, model=hub_model(REAL_MODEL)) as running:
        yield running


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_smg_gives_the_workers_own_answers(worker, protocol):
    url = worker.url if protocol == "http" else worker.by_grpc.url
    with smg([url]) as gateway:
        http = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused", http_client=http)
        assert [model.id for model in client.models.list()] == ["m"]
        for more in ({"max_tokens": 20}, {"max_tokens": 200}, {"max_tokens": 50, "stop": " and"}):
            request = {"model": "m", "messages": QUESTION, "temperature": 0} | more
            own = worker.client.chat.completions.create(**request)
            whole = client.chat.completions.create(**request)
            chunks = list(client.chat.completions.create(**request, stream=True))
            text = "".join(one.delta.content or "" for chunk in chunks for one in chunk.choices)
            assert whole.choices[0].message.content == text == own.choices[0].message.content
            assert whole.choices[0].finish_reason == own.choices[0].finish_reason
            assert whole.usage.prompt_tokens == own.usage.prompt_tokens
    assert ("SglangScheduler/Generate status=200" in worker.log()) == (protocol == "grpc")
