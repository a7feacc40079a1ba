"""What real agents send and expect: Claude Code, Codex and the openai-agents package."""

import re
import threading

import agents
import openai
import pytest
from agent_fixtures import (
    CHAT_TOOL,
    CHATS,
    HELLO,
    INPUT_PICTURE,
    MESSAGES,
    MESSAGES_TOOL,
    PICTURE,
    RESPONSES,
    RESPONSES_TOOL,
    claude,
    ignored,
    text_block,
    turn,
    typed_events,
)
from servers import Gateway
from stand_ins import StandIn


def test_later_system_and_developer_messages_stay_in_their_place(prompt_of):
    turns = [turn("user", "a"), turn("assistant", "b"), turn("system", "c"), turn("user", "d")]
    expected = "[user\na][assistant\nb][user\nc\n\nd][assistant\n"
    assert (
        prompt_of(MESSAGES, {"max_tokens": 1, "system": "s", "messages": turns})
        == f"[system\ns]{expected}"
    )
    turns[2]["role"] = "developer"
    body = {"instructions": "s", "input": [turn("developer", "t"), *turns]}
    assert prompt_of(RESPONSES, body) == f"[system\ns\n\nt]{expected}"


def test_claude_codes_billing_block_is_dropped(prompt_of):
    system = [
        text_block("x-anthropic-billing-header: cch=123;"),
        text_block("s") | {"cache_control": {}},
    ]
    body = {"max_tokens": 1, "system": system, "messages": HELLO}
    assert prompt_of(MESSAGES, body).startswith("[system\ns][user")


def test_hosted_tools_and_beta_fields_are_skipped_and_named(prompt_of):
    patch = {
        "type": "custom",
        "name": "patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
    }
    tools = [
        {"type": "web_search"},
        patch,
        {"type": "namespace", "name": "mcp__sky__", "tools": [RESPONSES_TOOL]},
    ]
    codex = {
        "input": "Hi",
        "tools": tools,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    assert prompt_of(RESPONSES, codex).startswith("[tools patch mcp__sky__weather]")
    search, grammar = ignored(prompt_of.response)
    assert search == "the hosted tool 'web_search'" and "Lark" in grammar
    edits = [{"type": "clear_tool_uses_20250919"}]
    code = {"max_tokens": 1, "messages": HELLO, "context_management": {"edits": edits}}
    code |= {"tools": [{"type": "web_search_20250305", "name": "web_search"}, MESSAGES_TOOL]}
    code |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
    assert prompt_of(MESSAGES, code) == "[tools weather][user\nHello][assistant\n<think>\n"
    assert ignored(prompt_of.response) == [
        "the hosted tool 'web_search_20250305'",
        "the field 'context_management'",
    ]


def test_each_dialects_way_to_turn_thinking_down_reaches_the_template(prompt_of):
    for effort in ["none", "low"]:
        prompt = prompt_of(
            RESPONSES, {"input": "Hi", "reasoning": {"effort": effort, "summary": "auto"}}
        )
        assert prompt.endswith("<think>\n") == (effort == "low")
    thought = turn(
        "assistant", [{"type": "thinking", "thinking": "Hm", "signature": ""}, text_block("b")]
    )
    body = {
        "max_tokens": 1,
        "messages": [*HELLO, thought, *HELLO],
        "thinking": {"type": "disabled"},
    }
    assert prompt_of(MESSAGES, body).endswith(
        "<think>\nHm\n</think>\n\nb][user\nHello][assistant\n"
    )


def test_a_picture_that_was_answered_or_that_a_tool_gave_becomes_a_note(prompt_of):
    use = turn("assistant", [{"type": "tool_use", "id": "1", "name": "look", "input": {}}])
    result = turn("user", [{"type": "tool_result", "tool_use_id": "1", "content": [PICTURE]}])
    messages = {"max_tokens": 1, "messages": [turn("user", [PICTURE]), use, result]}
    call = {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "1", "output": [INPUT_PICTURE]}
    responses = {"input": [turn("user", [INPUT_PICTURE]), call, output, *HELLO]}
    for path, body, key in [(MESSAGES, messages, "messages"), (RESPONSES, responses, "input")]:
        assert prompt_of(path, body).count("[image omitted]") == 2
        refused = prompt_of.gateway.request("POST", path, body | {key: body[key][:1]})
        assert refused.status_code == 400 and "reads only text" in refused.text


def test_a_full_context_is_told_in_the_words_that_each_client_knows(agent):
    long = [turn("user", "a" * 2000)]
    chat = agent.request("POST", CHATS, {"messages": long})
    assert "This model's maximum context length is 1024 tokens" in chat.text
    error = agent.request(
        "POST", MESSAGES, {"messages": long, "max_tokens": 1, "stream": True}
    ).json()["error"]
    assert re.fullmatch(r"prompt is too long: 20\d\d tokens > 1023 maximum", error["message"])
    last = typed_events(agent.request("POST", RESPONSES, {"input": long, "stream": True}).text)[-1]
    assert (last["type"], last["response"]["error"]["code"]) == (
        "response.failed",
        "context_length_exceeded",
    )


def test_an_oversized_output_limit_is_only_a_ceiling(agent):
    endless = {"model": "m", "extra_body": {"ignore_eos": True}}
    response = agent.client.responses.create(input="Hi", max_output_tokens=10**6, **endless)
    assert response.usage.total_tokens == agent.client.models.retrieve("m").max_model_len
    with claude(agent).messages.stream(messages=HELLO, max_tokens=128_000, **endless) as events:
        assert events.get_final_message().stop_reason == "model_context_window_exceeded"


def test_a_second_name_and_an_x_api_key_work_with_a_beta_query(serve):
    with serve("--served-model-name", "owner/m", "--api-key", "secret") as server:
        assert (
            claude(server, "secret")
            .beta.messages.create(model="owner/m", messages=HELLO, max_tokens=1)
            .model
            == "owner/m"
        )
        refused = server.request("POST", MESSAGES, {})
        assert (refused.status_code, refused.json()["error"]["type"]) == (
            401,
            "authentication_error",
        )


@pytest.mark.parametrize(
    ("path", "body", "beat"),
    [
        (CHATS, {"messages": HELLO}, ": keep-alive"),
        (MESSAGES, {"messages": HELLO, "max_tokens": 1}, "event: ping"),
        (RESPONSES, {"input": "Hi"}, "event: response.in_progress"),
    ],
)
def test_a_silent_stream_has_its_dialects_heartbeat(tandem, path, body, beat):
    heard = threading.Event()

    def keep_silent(call):
        call.start_stream()
        heard.wait(120)

    with (
        StandIn(keep_silent) as worker,
        Gateway(tandem, [worker], "--sse-ping-interval", 0.02) as gateway,
    ):
        with gateway._http.stream(
            "POST", gateway.url + path, json=body | {"stream": True}
        ) as response:
            beats = (line for line in response.iter_lines() if line == beat)
            assert [next(beats) for _ in range(3)]
        heard.set()


class Chatting:
    def __init__(self, server):
        self.client, self.turns = server.client, []

    def ask(self, text, calls, salt):
        """How many tokens the prompt had, how many were cached, and how many the answer had."""
        self.turns += [turn("user", text)] if text else []
        choice = {"type": "function", "function": {"name": "weather"}} if calls else "none"
        reply = self.client.chat.completions.create(
            model="m",
            messages=self.turns,
            tools=[CHAT_TOOL],
            tool_choice=choice,
            max_tokens=200 if calls else 12,
            extra_body=salt,
        )
        self.turns.append(reply.choices[0].message)
        for call in reply.choices[0].message.tool_calls or []:
            self.turns.append(turn("tool", "Sleet") | {"tool_call_id": call.id})
        return (
            reply.usage.prompt_tokens,
            reply.usage.prompt_tokens_details.cached_tokens,
            reply.usage.completion_tokens,
        )


class Responding:
    def __init__(self, server):
        self.client, self.previous, self.results = server.client, None, []

    def ask(self, text, calls, salt):
        choice = {"type": "function", "name": "weather"} if calls else "none"
        reply = self.client.responses.create(
            model="m",
            input=text or self.results,
            previous_response_id=self.previous,
            tools=[RESPONSES_TOOL],
            tool_choice=choice,
            max_output_tokens=200 if calls else 12,
            extra_body=salt,
        )
        self.previous = reply.id
        self.results = [
            {"type": "function_call_output", "call_id": item.call_id, "output": "Sleet"}
            for item in reply.output
            if calls
        ]
        return (
            reply.usage.input_tokens,
            reply.usage.input_tokens_details.cached_tokens,
            reply.usage.output_tokens,
        )


class Messaging:
    def __init__(self, server):
        self.client, self.turns = claude(server), []

    def ask(self, text, calls, salt):
        self.turns += [turn("user", text)] if text else []
        reply = self.client.messages.create(
            model="m",
            system=[
                text_block(f"x-anthropic-billing-header: {len(self.turns)}"),
                text_block("Help."),
            ],
            messages=self.turns,
            tools=[MESSAGES_TOOL],
            tool_choice={"type": "tool", "name": "weather"} if calls else {"type": "none"},
            max_tokens=200 if calls else 12,
            extra_body=salt,
        )
        self.turns.append(turn("assistant", reply.content))
        if calls:
            self.turns.append(
                turn(
                    "user",
                    [
                        {
                            "type": "tool_result",
                            "tool_use_id": reply.content[0].id,
                            "content": "Sleet",
                        }
                    ],
                )
            )
        cached = reply.usage.cache_read_input_tokens
        return reply.usage.input_tokens + cached, cached, reply.usage.output_tokens


@pytest.mark.parametrize("dialect", [Chatting, Responding, Messaging])
def test_in_ten_turns_only_new_text_is_prefilled(tandem, real, dialect):
    with Gateway(tandem, [real]) as gateway:
        conversation, known = dialect(gateway), 0
        for number in range(10):
            calls = number % 2 == 0
            text = f"Will it rain in Paris on day {number}?" if calls else None
            prompt, cached, output = conversation.ask(
                text, calls, {"cache_salt": dialect.__name__, "temperature": 0}
            )
            # An answer's last token is never computed, and the one before may merge with more.
            assert known - 2 <= cached < prompt, number
            known = prompt + output


@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
def test_an_agent_completes_a_tool_loop_on_a_real_model(real, api):
    asked = []

    @agents.function_tool
    def get_weather(city: str) -> str:
        """Gives the weather in a city."""
        asked.append(city)
        return f"It is snowing in {city}."

    agents.set_tracing_disabled(True)
    client = openai.AsyncOpenAI(
        base_url=f"{real.url}/v1",
        api_key="unused",
        http_client=openai.DefaultAsyncHttpxClient(trust_env=False),
    )
    # A model this small has to be told to call. The package then leaves the choice to it.
    settings = agents.ModelSettings(tool_choice="get_weather", temperature=0, max_tokens=100)
    agent = agents.Agent(
        "Forecaster", tools=[get_weather], model=api("m", client), model_settings=settings
    )
    result = agents.Runner.run_sync(agent, "What is the weather in Paris?")
    assert "Paris" in asked[0] and "snow" in result.final_output
