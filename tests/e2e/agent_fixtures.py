"""What the tests of tools and of the agents' dialects share."""

import json
from pathlib import Path

import anthropic
import pytest
from model_runs import SMOLLM2
from postgres import Postgres
from servers import Gateway, Server
from stand_ins import StandIn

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
MESSAGES, RESPONSES, CHATS = "/v1/messages", "/v1/responses", "/v1/chat/completions"
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
INPUT_PICTURE = {"type": "input_image", "image_url": "data:image/png;base64,AA=="}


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


def text_block(text):
    return {"type": "text", "text": text}


def turn(role, content):
    return {"role": role, "content": content}


@pytest.fixture(scope="session")
def prompt_of(tandem, agent_worker):
    """prompt_of(path, body) is the text that the model would get. Afterwards it has the
    `response`, and the `chat` that the worker was sent."""

    def script(call):
        chat = json.loads(call.body)
        prompt = {
            name: chat.get(name)
            for name in ["messages", "tools", "thinking", "reasoning_effort", "verbosity"]
        }
        tokens = (
            agent_worker.request("POST", "/tokenize", prompt).raise_for_status().json()["tokens"]
        )
        text = agent_worker.request("POST", "/detokenize", {"tokens": tokens}).json()["prompt"]
        chunk = {"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}
        call.start_stream()
        call.send(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())
        call.send(b"")

    def ask(path, body):
        ask.response = gateway.request("POST", path, body)
        assert ask.response.status_code == 200, ask.response.text
        reply = ask.response.json()
        ask.chat = json.loads(mirror.calls[-1].body)
        text = (reply if path == MESSAGES else reply["output"][0])["content"][0]["text"]
        return (
            text.replace("<|im_start|>", "[")
            .replace("<|im_end|>", "]")
            .removesuffix("<think></think>")
        )

    with StandIn(script) as mirror, Gateway(tandem, [mirror]) as gateway:
        ask.gateway = gateway
        yield ask


def ignored(response):
    return response.headers.get_list("X-Tandem-Ignored")
