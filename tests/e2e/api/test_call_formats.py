"""A model that writes its turn as its own template does is understood, marker by marker."""

import json

import pytest
import scripted_model
from agent_fixtures import CHATS
from chat_samples import JINJA

PROPERTIES = {"city": {"type": "string"}, "code": {"type": "string"}, "days": {"type": "array"}}
FUNCTION = {"name": "weather", "description": "", "parameters": {"properties": PROPERTIES}}
TOOLS = [{"type": "function", "function": FUNCTION}]
ARGUMENTS = [{"city": 'Tromsø,\n"N"', "code": "42", "days": [1, True, {"a": None}]}, {}]
USER = {"role": "user", "content": "x"}
SCRIPT_SLOT = 10  # The prompts are shorter than this script's start.

GLM = "<|observation|> <|user|> <|assistant|> <think> </think> <tool_call> </tool_call> <arg_key> "
GLM += "</arg_key> <arg_value> </arg_value>"
LAGUNA = "</assistant> <assistant> <think> </think> <tool_call> </tool_call>"
CHATML = "<|im_end|> <|im_start|> <think> </think> <tool_call> </tool_call>"
DEEPSEEK = (
    "<｜end▁of▁sentence｜> <｜User｜> <｜Assistant｜> <think> </think> ｜DSML｜ <｜tool▁sep｜> "
)
DEEPSEEK += "<｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜>"
KIMI = "<|im_end|> <|im_middle|> <|tool_calls_section_begin|> <|tool_calls_section_end|> "
KIMI += "<|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>"
MINIMAX_M3 = "[e~[ ]~b] ]<]minimax[>[ <mm:think> </mm:think> <tool_call> </tool_call>"
# Each template's special tokens, the first of which ends a turn, and whether it shows reasoning.
TEMPLATES = {
    "GLM-4.6": (GLM, True),
    "GLM-4.7-Flash": (GLM, True),
    "GLM-5.2": (GLM, True),
    "deepseek-ai-DeepSeek-V3.1": (DEEPSEEK, False),
    "deepseek-ai-DeepSeek-V3.2": (DEEPSEEK, True),
    "deepseek-ai-DeepSeek-V4": (DEEPSEEK, True),
    "moonshotai-Kimi-K2": (KIMI, False),
    "MiniMax-M3": (MINIMAX_M3, True),
    "poolside-Laguna-XS.2": (LAGUNA, True),
    "poolside-Laguna-S-2.1": (LAGUNA, True),
    "MiniMax-M2": ("[e~[ ]~b] <think> </think> <minimax:tool_call> </minimax:tool_call>", True),
    "muse-glimmer": ("<|eot|> <|eom|> <|start|> <|message|>", True),
    "LFM2.5-8B-A1B": (f"{CHATML} <|tool_call_start|> <|tool_call_end|>", True),
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": (CHATML, True),
    "Qwen3-Coder": (CHATML, False),
    "ibm-granite-granite-4.0": ("<|end_of_text|> <tool_call> </tool_call>", False),
    "mistralai-Ministral-3-14B-Reasoning-2512": (
        "</s> [TOOL_CALLS] [ARGS] [THINK] [/THINK]",
        False,
    ),
    "allenai-Olmo-3-7B-Instruct": ("<|im_end|> <function_calls> </function_calls>", False),
}


def reply_of(server, **fields):
    """Pads the question until the model starts its script, and returns the message."""
    body = {"messages": [dict(USER)], "temperature": 0} | fields
    usage = server.request("POST", CHATS, body | {"max_tokens": 1}).json()["usage"]
    body["messages"][0]["content"] += "x" * (
        scripted_model.start_of(SCRIPT_SLOT) - usage["prompt_tokens"]
    )
    return server.request("POST", CHATS, body).raise_for_status().json()["choices"][0]["message"]


def speaker(serve, folder, source, markers, script):
    scripts = [""] * SCRIPT_SLOT + [script] + [""] * 3
    return serve(model=scripted_model.save(folder, source, markers.split(), scripts))


def calls_of(message):
    return [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls", [])]


def prompt_after(server, message):
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "Sleet"}
        for call in message["tool_calls"]
    ]
    body = {"messages": [USER, message, *results], "tools": TOOLS}
    tokens = server.request("POST", "/tokenize", body).raise_for_status().json()["tokens"]
    return server.request("POST", "/detokenize", {"tokens": tokens}).json()["prompt"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_turn_as_the_template_writes_it_is_read_back(serve, shared, tmp_path, name):
    file = shared / f"corpus/templates/{name}.jinja"
    if not file.exists():
        pytest.skip(f"the corpus has no {file.name}")
    markers, reasons = TEMPLATES[name]
    # MiniMax M3's template leaves a null out.
    arguments = ARGUMENTS if name != "MiniMax-M3" else [ARGUMENTS[0] | {"days": [1, {"a": True}]}]
    calls = [
        {"id": "abcdefghi", "type": "function", "function": {"name": "weather", "arguments": each}}
        for each in arguments
    ]
    turn = {"role": "assistant", "content": "", "tool_calls": calls}
    turn |= {"reasoning_content": "Hm.", "thinking": "Hm."} if reasons else {}
    end = markers.split()[0]
    variables = {"tools": TOOLS, "enable_thinking": True, "bos_token": "", "eos_token": end}
    variables["thinking_mode"] = "enabled"
    render = JINJA.from_string(file.read_text()).render
    prompt = render(messages=[USER], add_generation_prompt=True, **variables)
    whole = render(messages=[USER, turn], add_generation_prompt=False, **variables)
    assert whole.startswith(prompt)
    script = whole.removeprefix(prompt).partition(end)[0]

    with speaker(serve, tmp_path, file.read_text(), markers, script) as server:
        message = reply_of(server, tools=TOOLS, enable_thinking=True)
        assert calls_of(message) == arguments
        assert (message.get("reasoning_content"), message["content"]) == (
            "Hm." if reasons else None,
            None,
        )
        assert "no known format" not in server.log()


# These list the tools as Phi-4-mini's and GLM-4's templates do, and show no "tool_calls" either.
PHI = """{% for m in messages %}<|{{ m.role }}|>{{ m.content }}
{%- if m.tools %}<|tool|>{{ m.tools }}<|/tool|>{% endif %}<|end|>{% endfor %}<|assistant|>"""
GLM4 = """{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages if m.role != 'tool' %}
{{- '<|observation|>' if m.role == 'observation' else '<|' + m.role + '|>' }}{{ m.metadata }}
{{ m.content }}{% endfor %}<|assistant|>"""
OBJECTS = json.dumps(
    [{"name": "weather", "arguments": each} for each in ARGUMENTS], ensure_ascii=False
)
GLM4_MARKERS = "<|endoftext|> <|user|> <|assistant|> <|observation|>"


def test_phi_4_reads_its_tools_in_the_system_message_and_its_calls_as_it_wrote_them(
    serve, tmp_path
):
    script = f"<|tool_call|>{OBJECTS}<|/tool_call|>"
    with speaker(serve, tmp_path, PHI, "<|end|> <|tool_call|> <|/tool_call|>", script) as server:
        message = reply_of(server, tools=TOOLS)
        assert calls_of(message) == ARGUMENTS
        assert prompt_after(server, message) == (
            f"<|system|><|tool|>{json.dumps([FUNCTION])}<|/tool|><|end|><|user|>x<|end|>"
            f"<|assistant|>{script}<|end|>{'<|tool|>Sleet<|end|>' * 2}<|assistant|>"
        )


def test_glm_4s_call_is_a_whole_message_and_its_result_an_observation(serve, tmp_path):
    script = f"weather\n{json.dumps(ARGUMENTS[0], ensure_ascii=False)}<|observation|>"
    with speaker(serve, tmp_path, GLM4, GLM4_MARKERS, script + "more") as server:
        message = reply_of(server, tools=TOOLS)
        assert (calls_of(message), message["content"]) == (ARGUMENTS[:1], None)
        assert prompt_after(server, message).endswith(f"<|assistant|>{script}\nSleet<|assistant|>")


def test_glm_4s_answer_starts_after_its_line_break_and_ends_at_the_users_turn(serve, tmp_path):
    with speaker(serve, tmp_path, GLM4, GLM4_MARKERS, "\nweather is fine<|user|>more") as server:
        for fields in [{}, {"tools": TOOLS}]:
            assert reply_of(server, **fields)["content"] == "weather is fine"
