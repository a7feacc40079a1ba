"""`draft collect`, and `serve --record`, which writes its input."""

import json
import shutil
import stat

import numpy as np
import pytest
from agent_fixtures import CHAT_TOOL, TEMPLATE, WEATHER
from draft_fixtures import MODEL, collect, prompt_of, read_sample, read_samples, train_command
from model_runs import miniature, run_json
from serve_fixtures import CHAT, SHORT

QUESTION = {"role": "user", "content": "Why?"}


def test_a_sample_is_the_prompt_the_models_own_reply_and_their_states(tandem, tmp_path):
    result = json.loads(collect(tandem, tmp_path, ["One", "Two"], "--json", "-n", 20).stdout)
    samples = read_samples(tmp_path / "data")
    for text, sample in zip(["One", "Two"], samples, strict=True):
        answer = run_json(tandem, MODEL, text, "-n", 20, "--temperature", 0)
        assert sample["token_ids"][sample["loss_mask"]].tolist() == answer["tokens"]
        assert len(prompt_of(sample)) == answer["prompt_tokens"]
        assert sample["hidden_states"].shape == (len(sample["token_ids"]), 4, 64)
    assert result["samples"] == 2
    assert stat.S_IMODE((tmp_path / "data/hidden_states").stat().st_mode) == 0o700
    assert result["reply_tokens"] == sum(sample["loss_mask"].sum() for sample in samples)


def test_every_form_of_a_prompt_gives_the_same_sample(tandem, tmp_path):
    collect(tandem, tmp_path / "plain", ["Why?"])
    [plain] = read_samples(tmp_path / "plain/data")
    forms = [
        {"messages": [QUESTION]},
        {"messages": [QUESTION, {"role": "assistant", "content": "Another model's reply."}]},
        {"conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "No."}]},
        {"prompt": "Why?"},
        {"input_ids": prompt_of(plain)},
    ]
    collect(tandem, tmp_path, forms)
    samples = read_samples(tmp_path / "data")
    assert len(samples) == len(forms)
    for sample in samples:
        np.testing.assert_equal(sample, plain)


@pytest.mark.parametrize("line", ["Why?", json.dumps({"messages": [QUESTION]})])
def test_a_file_from_windows_reads_the_same(tandem, tmp_path, line):
    collect(tandem, tmp_path / "unix", [line, line])
    collect(tandem, tmp_path / "windows", [f"\ufeff{line}\r", "\r", " \r", f"{line}\r"])
    unix, windows = (read_samples(tmp_path / name / "data") for name in ["unix", "windows"])
    np.testing.assert_equal(windows, unix)


ASKED = [{"messages": [QUESTION]}, {"prompt": 'A "]" or a \\'}]


@pytest.mark.parametrize(
    "content",
    [
        '# My prompts\n#made today\n\nWhy?\nA "]" or a \\',
        "# My prompts\n{}\n  # More\n{}".format(*map(json.dumps, ASKED)),
        'Why?\rA "]" or a \\',
        json.dumps(ASKED),
        "\ufeff# My prompts\r\n" + json.dumps(ASKED, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(one, indent=2) for one in ASKED),
        json.dumps(["Why?", ASKED[1]["prompt"]]),
        '"Why?"\n' + json.dumps(ASKED[1]["prompt"]),
        json.dumps([QUESTION]) + "\n" + json.dumps([QUESTION | {"content": ASKED[1]["prompt"]}]),
        json.dumps([[QUESTION], {"prompt": [QUESTION | {"content": ASKED[1]["prompt"]}]}]),
    ],
)
def test_every_layout_of_a_file_gives_the_same_prompts(tandem, tmp_path, content):
    collect(tandem, tmp_path / "lines", ASKED, "-n", 1)
    collect(tandem, tmp_path, [content], "-n", 1)
    np.testing.assert_equal(read_samples(tmp_path / "data"), read_samples(tmp_path / "lines/data"))


@pytest.mark.parametrize("lines", [["[INST] Why?", "#1 of what?"], ['"Why?"', '"No," I said.']])
def test_plain_lines_may_look_like_json_or_comments(tandem, tmp_path, lines):
    collect(tandem, tmp_path / "json", [{"prompt": line} for line in lines], "-n", 1)
    collect(tandem, tmp_path, lines, "-n", 1)
    np.testing.assert_equal(read_samples(tmp_path / "data"), read_samples(tmp_path / "json/data"))


def test_a_system_message_and_tools_beside_the_turns_reach_the_prompt(tandem, tmp_path):
    system, human = (
        {"role": "system", "content": "Be\n\nbrief."},
        {"from": "human", "value": "Why?"},
    )
    forms = [
        {"messages": [system, QUESTION], "tools": [CHAT_TOOL]},
        {"system": system["content"], "conversations": [human], "tools": json.dumps([WEATHER])},
        {"system_prompt": system["content"], "prompt": "Why?", "tools": [CHAT_TOOL]},
        {"system": system["content"], "messages": [system, QUESTION], "tools": [CHAT_TOOL]},
        {
            "system": "Be",
            "messages": [system | {"content": "brief."}, QUESTION],
            "tools": [CHAT_TOOL],
        },
        {"system": "", "conversations": [human], "tools": ""},
        {"messages": [QUESTION]},
    ]
    collect(tandem, tmp_path, forms, "-n", 1, *TEMPLATE)
    *rich, empty, bare = map(prompt_of, read_samples(tmp_path / "data"))
    assert rich == 5 * rich[:1] and empty == bare != rich[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('My prompts\n{"prompt": "Why?"}', "line 2: it is JSON, but line 1 is plain text"),
        ('[{"prompt": "Why?"},\n {"text": "Why?"}]', "line 2: it has no 'messages'"),
        (f"```json\n{json.dumps(ASKED, indent=2)}\n```", "line 2: it is JSON, but line 1"),
        ('[{"prompt": "Why?"},', "its list has no end"),
        ('{"prompt": "Why?\n{"prompt": "Why?"}', "line 1: it is not JSON"),
        ("# Nothing yet\n[]", "holds no prompt"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tandem, tmp_path, content, cause):
    done = collect(tandem, tmp_path, [content], check=False)
    assert done.returncode == 1 and cause in done.stderr


@pytest.mark.parametrize("name", ["prompts.csv", "prompts.yaml"])
def test_a_file_of_another_format_is_refused(tandem, tmp_path, name):
    (tmp_path / name).write_text("- prompt: Why?\n")
    files = ["--prompts", tmp_path / name, "-o", tmp_path / "data"]
    done = tandem("draft", "collect", MODEL, *files, check=False)
    assert done.returncode == 1 and "Save its prompts as JSON Lines" in done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"messages": [', "JSON"),
        ({"text": "Why?"}, "no 'messages'"),
        ({"messages": []}, "no turn to answer"),
        ({"conversations": [{"from": "bing", "value": "No."}]}, "'bing'"),
        ({"input_ids": [1, 999]}, "from 0 to"),
        ({"input_ids": [1] * 1024}, "no room for a reply"),
    ],
)
def test_a_bad_line_is_named_before_any_work(tandem, tmp_path, line, cause):
    done = collect(tandem, tmp_path, [{"prompt": "Fine"}, "", line], check=False)
    assert done.returncode == 1
    assert "line 3: " in done.stderr and cause in done.stderr
    assert not (tmp_path / "data").exists()


def test_it_resumes_to_the_same_files_whatever_the_batch(tandem, tmp_path):
    prompts = [f"Question {number}" for number in range(9)]
    flags = ["--temperature", 1, "--json"]
    collect(tandem, tmp_path / "whole", prompts, *flags)
    collect(tandem, tmp_path, prompts[:5], *flags, "--batch", 2)
    (tmp_path / "data/hidden_states/hs_1.safetensors").unlink()
    result = json.loads(collect(tandem, tmp_path, prompts, *flags, "--batch", 1).stdout)
    assert (result["resumed"], result["samples"]) == (4, 9)
    np.testing.assert_equal(read_samples(tmp_path / "data"), read_samples(tmp_path / "whole/data"))


def test_it_mixes_no_other_prompts_or_model_into_a_folder(tandem, tmp_path):
    collect(tandem, tmp_path, ["One"])
    file = tmp_path / "data/hidden_states/hs_0.safetensors"
    before = read_sample(file)
    assert "another prompt than line 1" in collect(tandem, tmp_path, ["Two"], check=False).stderr
    other = collect(tandem, tmp_path, ["One"], model=miniature("qwen3"), check=False)
    assert "the data of another model" in other.stderr
    np.testing.assert_equal(read_sample(file), before)


@pytest.mark.parametrize(
    ("flag", "value"),
    [("-n", 13), ("--temperature", 0), ("--seed", 2), ("--weights", "q4"), ("--kv", "f16")],
)
def test_it_resumes_with_no_other_settings(tandem, tmp_path, flag, value):
    def run(prompts, settings):
        words = [word for pair in settings.items() for word in pair]
        return collect(tandem, tmp_path, prompts, *words, check=False)

    assert run(["One"], {"--temperature": 1}).returncode == 0
    refused = run(["One", "Two"], {"--temperature": 1, flag: value})
    assert refused.returncode == 1 and f"was collected with {flag} " in refused.stderr
    assert len(read_samples(tmp_path / "data")) == 1
    same = {"--temperature": 1, "--weights": "q8", "--seed": 0, "--pack": "portable"}
    assert run(["One", "Two"], same).returncode == 0


def test_it_resumes_with_the_folders_kv_format_if_none_is_given(tandem, tmp_path):
    collect(tandem, tmp_path / "whole", ["One", "Two"], "--kv", "f16")
    collect(tandem, tmp_path, ["One"], "--kv", "f16")
    assert "f16 KV cache" in collect(tandem, tmp_path, ["One", "Two"]).stderr
    np.testing.assert_equal(read_samples(tmp_path / "data"), read_samples(tmp_path / "whole/data"))


def test_it_resumes_with_a_copy_of_the_weights_but_with_no_other(tandem, tmp_path):
    collect(tandem, tmp_path, ["One"])
    copy = shutil.copytree(MODEL, tmp_path / "copy")
    collect(tandem, tmp_path, ["One", "Two"], model=copy)
    content = bytearray((copy / "model.safetensors").read_bytes())
    content[len(content) // 8 * 4] ^= 1
    (copy / "model.safetensors").write_bytes(content)
    refused = collect(tandem, tmp_path, ["One", "Two", "Three"], model=copy, check=False)
    assert "was collected with other weights" in refused.stderr


def test_data_of_version_1_resumes_and_trains(tandem, tmp_path):
    collect(tandem, tmp_path, ["One", "Two"])
    file = tmp_path / "data/dataset.json"
    info = json.loads(file.read_text())
    del info["weights_hash"], info["settings"]
    file.write_text(json.dumps(info | {"version": 1}))
    prompts = ["One", "Two", "Three"]
    for length in (11, 13):
        assert "another -n" in collect(tandem, tmp_path, prompts, "-n", length, check=False).stderr
    assert json.loads(collect(tandem, tmp_path, prompts, "--json").stdout)["resumed"] == 2
    tandem(*train_command(tmp_path / "data", tmp_path / "draft", "--steps", 1))
    file.unlink()
    assert "no dataset.json" in collect(tandem, tmp_path, prompts, check=False).stderr


def test_a_model_that_can_have_no_trained_draft_is_told_what_it_can_have(tandem, tmp_path):
    done = collect(tandem, tmp_path, ["One"], model=miniature("gpt2"), check=False)
    assert done.returncode == 1 and "--draft ngram" in done.stderr


def test_a_servers_record_gives_the_prompts_that_it_answered(tandem, serve, tmp_path):
    record = tmp_path / "prompts"
    chat = CHAT | {"messages": [{"role": "user", "content": 'Two\nlines, "quoted" é'}]}
    begun = chat | {"messages": [*chat["messages"], {"role": "assistant", "content": "Well"}]}
    begun |= {"add_generation_prompt": False}
    requests = [("chat/completions", chat), ("chat/completions", begun)]
    requests += [("completions", SHORT), ("completions", SHORT | {"prompt": [5, 6, 7]})]
    with serve("--record", record) as server:
        assert server.request("POST", "/v1/completions", SHORT | {"prompt": [999]}).is_client_error
        answers = [
            server.request("POST", f"/v1/{route}", body | {"max_tokens": 2}).json()
            for route, body in requests
        ]
    assert stat.S_IMODE(record.stat().st_mode) == 0o600
    tandem("draft", "collect", MODEL, "--prompts", record, "-o", tmp_path / "data", "-n", 2)
    prompts = [prompt_of(sample) for sample in read_samples(tmp_path / "data")]
    assert list(map(len, prompts)) == [answer["usage"]["prompt_tokens"] for answer in answers]
    assert prompts[3] == [5, 6, 7]


def test_a_record_is_added_only_to_json_lines_and_on_a_line_of_its_own(tandem, serve, tmp_path):
    record = tmp_path / "prompts"
    record.write_text('{"prompt": "mine"}')
    with serve("--record", record) as server:
        server.request("POST", "/v1/completions", SHORT).raise_for_status()
    assert [json.loads(line)["prompt"] for line in record.read_text().splitlines()] == [
        "mine",
        "hello",
    ]
    record.write_text("A plain line\n")
    done = tandem("serve", MODEL, "--port", 0, "--record", record, check=False)
    assert done.returncode == 1 and "does not hold JSON Lines" in done.stderr
