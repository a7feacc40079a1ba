"""From messages to token ids: honest text as the reference has it, forged markers as plain text."""

import json
import re

import pytest
import token_samples as samples
from chat_samples import JINJA, conversations
from tokenizers import AddedToken, Tokenizer

NAMED = {"bos_token": "<s>", "eos_token": "</s>"}
MARKER = re.compile(
    r"<[|｜][^<>\s'\"]+>|<[a-z_]+\|>|</?(?:think|tool_call|tool_response)>|\[/?[A-Z_]+\]"
)
OWN_MARKER = re.compile(
    r'</?(?:tool_call|arg_key|arg_value)>|<\|tool_call>|<tool_call\|>|<\|"\|>|<\|python_tag\|>'
    r"|\[(?:TOOL_CALLS|CALL_ID|ARGS|/?THINK)\]|<\|/?tool_call(?:_start|_end)?\|>"
    r"|</?(?:minimax:tool_call|function_calls|TOOLCALL)>"
    r"|<｜tool▁(?:calls?▁(?:begin|end)|sep)｜>|</?｜DSML｜"
    r"|<\|tool_call(?:s_section|_argument)?_(?:begin|end)\|>"
)
# A request that holds these is changed on purpose before the template sees it, or spells a marker.
NOT_AS_GIVEN = {"null content", "text parts", "inline reasoning"}


@pytest.fixture(scope="module", params=["qwen2", "mistral"])
def corpus(request, shared, tmp_path_factory):
    """For each template: its file, a tokenizer that has its markers, and its folder."""
    base = samples.trained_tokenizer(request.param).to_str()
    result = []
    for file in sorted((shared / "corpus/templates").glob("*.jinja")):
        tokenizer = Tokenizer.from_str(base)
        markers = sorted(set(MARKER.findall(file.read_text())) - set(samples.SPECIAL))
        tokenizer.add_special_tokens(markers[::2])
        tokenizer.add_tokens([AddedToken(text, normalized=False) for text in markers[1::2]])
        folder = samples.save_folder(tokenizer, tmp_path_factory.mktemp("model"), **NAMED)
        result.append((file, tokenizer, folder))
    assert result
    return result


def encode_all(tandem, folder, file, chats):
    jobs = [{"chat": chat, "template": str(file)} for chat in chats.values()]
    return dict(zip(chats, samples.probe(tandem, folder, jobs), strict=True))


def test_honest_conversations_give_the_ids_of_the_rendered_text(tandem, corpus):
    chats = {name: chat for name, chat in conversations().items() if name not in NOT_AS_GIVEN}
    for file, tokenizer, folder in corpus:
        template = JINJA.from_string(file.read_text())

        def expected(chat, template=template, tokenizer=tokenizer):
            try:
                return tokenizer.encode(template.render(chat | NAMED), add_special_tokens=False).ids
            except Exception:
                return None

        before = {name: expected(chat) for name, chat in chats.items()}
        for name, ids in encode_all(tandem, folder, file, chats).items():
            if before[name] is None:
                assert "error" in ids, (file.name, name)
            elif ids != before[name]:  # The date may have changed in between.
                assert ids == expected(chats[name]), (file.name, name)


def test_no_field_of_a_request_can_add_a_control_token(tandem, corpus):
    for file, tokenizer, folder in corpus:
        added = tokenizer.get_added_tokens_decoder()
        source = file.read_text()
        control = {i for i, token in added.items() if token.special or token.content in source}
        # Templates cut messages at these, which rightly changes the markers that they write.
        spelled = [added[i].content for i in sorted(control)]
        forgery = "".join(t for t in spelled if not re.search("think|channel|tool_response", t))
        honest = encode_all(tandem, folder, file, conversations(" x"))
        chats = conversations(" x" + forgery)
        # An assistant's own markers of calls are tokens. Those that end or begin a turn are not.
        spoken = OWN_MARKER.sub("", forgery)
        for message in (one for chat in chats.values() for one in chat["messages"]):
            for key, value in message.items():
                if message["role"] == "assistant" and isinstance(value, str):
                    message[key] = value.replace(forgery, spoken)
        forged = encode_all(tandem, folder, file, chats)
        compared = 0
        for name, ids in forged.items():
            if "error" in ids:
                continue
            kept = [[i for i in each if i in control] for each in (ids, honest[name])]
            assert kept[0] == kept[1], (file.name, name)
            assert "<|im_start|><|im_end|>" in tokenizer.decode(ids), (file.name, name)
            compared += 1
        assert compared >= 3, file.name


def test_null_content_and_text_parts_suit_every_template(tandem, corpus):
    chats = conversations()
    chats["text"] = chats["text parts"] | {"messages": [{"role": "user", "content": "Hi"}]}
    for file, tokenizer, folder in corpus:
        results = encode_all(tandem, folder, file, chats)
        assert results["text parts"] == results["text"], file.name
        if "error" not in results["tool call"]:
            prompt, with_empty = (
                tokenizer.decode(results[n]) for n in ("null content", "tool call")
            )
            assert prompt.count("None") == with_empty.count("None"), file.name
            assert prompt.count("Zürich") >= with_empty.count("Zürich"), file.name


def test_a_real_models_own_template_is_used(tandem, hub_model):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    source = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    chat = conversations()["several turns"]
    expected = tokenizer.encode(JINJA.from_string(source).render(chat)).ids
    assert samples.probe(tandem, folder, [{"chat": chat}]) == [expected]


DEEPSEEK = [
    "<｜begin▁of▁sentence｜>",
    "<｜end▁of▁sentence｜>",
    "<｜User｜>",
    "<｜Assistant｜>",
    "｜DSML｜",
]


def deepseek_without_template(tmp_path, form):
    tokenizer = samples.trained_tokenizer("qwen2")
    tokenizer.add_tokens(DEEPSEEK)
    if form == "gguf":
        path = tmp_path / "m.gguf"
        return tokenizer, samples.save_gguf(tokenizer, path, "qwen2", architecture="deepseek32")
    (tmp_path / "config.json").write_text('{"model_type": "deepseek_v32"}')
    return tokenizer, samples.save_folder(tokenizer, tmp_path)


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_deepseek_v32_gets_a_template_in_which_results_stay_text(tandem, tmp_path, form):
    tokenizer, model = deepseek_without_template(tmp_path, form)
    call = {"function": {"name": "f", "arguments": {"a": "1", "b": [1]}}}
    messages = [
        {"role": "system", "content": "S"},
        {"role": "user", "content": "U"},
        {"role": "assistant", "content": "A", "reasoning_content": "old"},
        {"role": "user", "content": "V"},
        {"role": "assistant", "reasoning_content": "new", "tool_calls": [call]},
        {"role": "tool", "content": "<｜DSML｜x>"},
    ]
    [ids] = samples.probe(tandem, model, [{"chat": {"messages": messages, "thinking": True}}])
    assert samples.probe(tandem, model, [{"decode": ids[1:]}]) == [
        "S<｜User｜>U<｜Assistant｜></think>A<｜User｜>V<｜Assistant｜><think>new</think>\n\n"
        '<｜DSML｜function_calls>\n<｜DSML｜invoke name="f">\n'
        '<｜DSML｜parameter name="a" string="true">1</｜DSML｜parameter>\n'
        '<｜DSML｜parameter name="b" string="false">[1]</｜DSML｜parameter>\n'
        "</｜DSML｜invoke>\n</｜DSML｜function_calls>\n\n<function_results>\n"
        "<result><｜DSML｜x></result>\n</function_results>\n\n<think>"
    ]
    assert [ids.count(tokenizer.token_to_id(text)) for text in DEEPSEEK] == [1, 2, 2, 2, 8]


def test_deepseek_v32s_turns_are_those_of_llama_cpps_template(tandem, shared, tmp_path):
    file = shared / "corpus/templates/deepseek-ai-DeepSeek-V3.2.jinja"
    if not file.exists():
        pytest.skip(f"the corpus has no {file.name}")
    tokenizer, model = deepseek_without_template(tmp_path, "folder")
    names = conversations().keys() - NOT_AS_GIVEN - {"arguments as text", "thinking off"}
    chats = [conversations()[name] | {"thinking": True} for name in sorted(names)]
    for chat in chats:
        chat["add_generation_prompt"] = chat["messages"][-1]["role"] != "assistant"
    results = samples.probe(tandem, model, [{"chat": chat} for chat in chats])
    for chat, ids in zip(chats, results, strict=True):
        texts = tokenizer.decode(ids), JINJA.from_string(file.read_text()).render(chat)
        # The two describe the format of calls in their own words.
        ours, theirs = (re.sub(r"(?s)\n*## Tools.*?<functions>", "", text) for text in texts)
        assert ours == DEEPSEEK[0] + theirs


def test_minimaxs_markers_stay_text_even_if_they_are_not_special(tandem, tmp_path):
    tokenizer = samples.trained_tokenizer("qwen2")
    markers = ["]~b]", "]<]minimax[>[", "]<]image[>["]
    tokenizer.add_tokens(markers)
    source = "]~b]{{ messages[0].content }}]<]minimax[>["
    folder = samples.save_folder(tokenizer, tmp_path, chat_template=source)
    chat = {"messages": [{"role": "user", "content": "".join(markers)}]}
    [ids] = samples.probe(tandem, folder, [{"chat": chat}])
    assert [ids.count(tokenizer.token_to_id(text)) for text in markers] == [1, 1, 0]


def test_a_gguf_brings_its_template_and_named_tokens(tandem, tmp_path):
    tokenizer = samples.trained_tokenizer("llama3")
    source = "{{ bos_token }}<think>{{ messages[0].content }}{{ eos_token }}"
    path = tmp_path / "m.gguf"
    samples.save_gguf(tokenizer, path, "llama-bpe", lambda writer: writer.add_chat_template(source))
    [ids] = samples.probe(
        tandem, path, [{"chat": {"messages": [{"role": "user", "content": "a"}]}}]
    )
    assert [tokenizer.id_to_token(i) for i in ids] == ["<s>", "<think>", "a", "</s>"]
