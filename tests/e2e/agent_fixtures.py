"""What the tests of tools and of the agents' dialects share."""

import json
from pathlib import Path

import anthropic
import pytest
from model_runs import SMOLLM2
from postgres import Postgres
from servers import Gateway, Server

TEMPLATE = ["--chat-template", Path(__file__).parent / "data/agent.jinja"]
PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "pattern": "^[A-Z][a-zé]{2,6}$"},
        "days": {"enum": [1, 2]},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
WEATHER = {"name": "weather", "description": "The forecast.", "parameters": PARAMETERS}
CHAT_TOOL = {"type": "function", "function": WEATHER}
RESPONSES_TOOL = {"type": "function"} | WEATHER
MESSAGES_TOOL = {"name": "weather", "description": "The forecast.", "input_schema": PARAMETERS}
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="session")
def agent_worker(serve):
    """A miniature, whose words are noise."""
    with serve(*TEMPLATE, "--grpc-port", 0) as server:
        yield server


@pytest.fixture(scope="session", params=["direct", "gateway", "grpc"])
def agent(request, tandem, agent_worker):
    if request.param == "direct":
        yield agent_worker
        return
    with Gateway(
        tandem, [agent_worker.by_grpc if request.param == "grpc" else agent_worker]
    ) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def real(tandem, hub_model):
    with Server(tandem, hub_model(SMOLLM2), "--served-model-name", "m") as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


def claude(server, api_key="unused"):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(
        base_url=server.url, api_key=api_key, max_retries=0, http_client=http
    )


def typed_events(text):
    """Of a stream of Responses or Messages."""
    events = []
    for block in text.split("\n\n")[:-1]:
        name, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events
