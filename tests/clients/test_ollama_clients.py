"""The packages that speak Ollama's API, unchanged."""

import json

import litellm
import ollama
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_ollama import ChatOllama, OllamaEmbeddings, OllamaLLM
from pictures import noise, saved
from servers import Gateway
from stand_ins import StandIn

HELLO = [{"role": "user", "content": "Hello"}]
GREEDY = {"temperature": 0, "num_predict": 12}
SCHEMA = {
    "type": "object",
    "properties": {"a": {"const": 1}},
    "required": ["a"],
    "additionalProperties": False,
}


def weather(city: str) -> str:
    """Returns the forecast."""
    return f"Rain in {city}"


@pytest.fixture(scope="module")
def expected(pair):
    reply = pair.client.chat.completions.create(
        model="m", messages=HELLO, temperature=0, max_tokens=12
    )
    return reply.choices[0].message.content


@pytest.fixture
def caller(tandem):
    """A gateway whose model calls the tool, in pieces, and then repeats its result."""

    def script(call):
        body = json.loads(call.body)
        *earlier, last = body["messages"]
        assert body["tools"][0]["function"]["parameters"]["required"] == ["city"]
        if last["role"] == "tool":
            assert last["tool_call_id"] == earlier[-1]["tool_calls"][0]["id"]
            deltas = [{"content": last["content"]}]
        else:
            pieces = [{"name": "weather", "arguments": '{"city"'}, {"arguments": ': "Oslo"}'}]
            deltas = [{"tool_calls": [{"index": 0, "id": "c", "function": one}]} for one in pieces]
        call.start_stream()
        for choice in [
            *({"delta": delta} for delta in deltas),
            {"delta": {}, "finish_reason": "stop"},
        ]:
            call.send(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        call.send(b"data: [DONE]\n\n")
        call.send(b"")

    with StandIn(script) as worker, Gateway(tandem, [worker]) as gateway:
        yield gateway


def test_the_official_package(pair_front, expected):
    client = ollama.Client(pair_front.url)
    assert [one.model for one in client.list().models] == ["m", "e"]
    assert "vision" in client.show("m").capabilities and client.show("m").modelinfo
    assert client.pull("m").status == [*client.pull("m", stream=True)][-1].status == "success"
    assert client.chat("m", HELLO, options=GREEDY).message.content == expected
    pieces = client.chat("m", HELLO, options=GREEDY, stream=True)
    assert "".join(piece.message.content for piece in pieces) == expected
    assert client.generate("m", "Hello", options=GREEDY).response == expected
    assert client.generate("m", "a", suffix="b", options=GREEDY).prompt_eval_count == 5
    assert client.chat("m", HELLO, think=True, options=GREEDY).message.thinking
    assert json.loads(client.chat("m", HELLO, format=SCHEMA).message.content) == {"a": 1}
    shown = [{"role": "system", "content": ""}, {"role": "user", "images": [saved(noise(40, 30))]}]
    assert client.chat("m", shown, options=GREEDY).prompt_eval_count > 70
    assert (
        len(client.embed("e", ["a", "b"]).embeddings) == 2 and client.embeddings("e", "a").embedding
    )
    assert all(one.context_length > 0 for one in client.ps().models)
    with pytest.raises(ollama.ResponseError, match="not found") as refusal:
        client.chat("x", HELLO)
    assert refusal.value.status_code == 404


def test_the_official_package_pulls_runs_and_deletes(machine):
    with machine.serve() as server:
        client = ollama.Client(server.url)
        assert client.list().models == []
        *_, weights, last = client.pull("hf.co/owner/tiny", stream=True)
        assert weights.completed == weights.total > 0 and last.status == "success"
        assert client.chat("hf.co/owner/tiny", HELLO, options=GREEDY).eval_count == 12
        assert client.ps().models[0].expires_at.year < 2300
        assert client.delete("hf.co/owner/tiny").status == "success"
        assert client.list().models == []


def test_the_official_package_completes_a_tool_loop(caller):
    client = ollama.Client(caller.url)
    asked = client.chat("m", HELLO, tools=[weather]).message
    result = {"role": "tool", "content": weather(**asked.tool_calls[0].function.arguments)}
    assert (
        client.chat("m", [*HELLO, asked, result], tools=[weather]).message.content == "Rain in Oslo"
    )


def test_litellm(pair_front, expected):
    asked = {"messages": HELLO, "api_base": pair_front.url, "temperature": 0, "max_tokens": 12}
    reply = litellm.completion("ollama_chat/m", **asked)
    assert (reply.choices[0].message.content, reply.usage.completion_tokens) == (expected, 12)
    chunks = litellm.completion("ollama_chat/m", stream=True, **asked)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
    text = litellm.completion("ollama/m", **asked).choices[0].message.content
    chunks = litellm.completion("ollama/m", stream=True, **asked)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text != ""
    assert len(litellm.embedding("ollama/e", ["a", "b"], api_base=pair_front.url).data) == 2


def test_litellm_completes_a_tool_loop(caller):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]

    def ask(messages):
        return (
            litellm.completion("ollama_chat/m", messages, tools=tools, api_base=caller.url)
            .choices[0]
            .message
        )

    asked = ask(HELLO)
    [call] = asked.tool_calls
    result = {
        "role": "tool",
        "tool_call_id": call.id,
        "content": weather(**json.loads(call.function.arguments)),
    }
    assert ask([*HELLO, asked, result]).content == "Rain in Oslo"


def test_langchain(pair_front, expected):
    settings = {"base_url": pair_front.url, "validate_model_on_init": True}
    chat = ChatOllama(model="m", **settings, **GREEDY)
    reply = chat.invoke("Hello")
    assert (reply.content, reply.usage_metadata["output_tokens"]) == (expected, 12)
    assert "".join(chunk.content for chunk in chat.stream("Hello")) == expected
    assert OllamaLLM(model="m", **settings, **GREEDY).invoke("Hello") == expected
    typed = ChatOllama(model="m", **settings).with_structured_output(SCHEMA | {"title": "A"})
    assert typed.invoke("Hello") == {"a": 1}
    assert len(OllamaEmbeddings(model="e", **settings).embed_documents(["a", "b"])) == 2


def test_langchain_completes_a_tool_loop(caller):
    chat = ChatOllama(model="m", base_url=caller.url).bind_tools([weather])
    asked = chat.invoke("Hello")
    result = tool(weather).invoke(asked.tool_calls[0])
    assert chat.invoke([HumanMessage("Hello"), asked, result]).content == "Rain in Oslo"
