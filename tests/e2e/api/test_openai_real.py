"""The API where real text matters."""

import pytest
from model_runs import EXACT, SMOLLM2, TOLERANCE, expected
from servers import Server
from tokenizers import Tokenizer

QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]
GREEDY = {"model": "m", "temperature": 0}


@pytest.fixture(scope="module")
def server(tandem, hub_model):
    flags = ["--threads", 1, "--served-model-name", "m", *EXACT]
    with Server(tandem, hub_model(SMOLLM2), *flags) as running:
        yield running


@pytest.fixture(scope="module")
def tokenizer(hub_model):
    return Tokenizer.from_file(str(hub_model(SMOLLM2) / "tokenizer.json"))


def test_the_stream_helper_assembles_an_answer_that_ends_by_itself(server):
    with server.client.chat.completions.stream(
        messages=QUESTION, max_tokens=40, logprobs=True, **GREEDY
    ) as stream:
        (choice,) = stream.get_final_completion().choices
    assert choice.finish_reason == "stop"
    assert "Paris" in choice.message.content and "<|" not in choice.message.content
    raw = b"".join(bytes(entry.bytes) for entry in choice.logprobs.content)
    assert raw.decode() == choice.message.content


def test_a_stop_string_may_begin_and_end_inside_tokens(server):
    chunks = server.client.chat.completions.create(
        messages=QUESTION, max_tokens=40, stop="ital of Fr", stream=True, **GREEDY
    )
    choices = [chunk.choices[0] for chunk in chunks]
    assert "".join(choice.delta.content or "" for choice in choices) == "The cap"
    assert choices[-1].finish_reason == "stop"


def test_an_echo_places_each_token_where_tokenizers_does(server, tokenizer):
    text = "Straße 🙂, 日本語<|im_end|>  and more"
    reply = server.client.completions.create(
        prompt=text, echo=True, logprobs=0, max_tokens=0, **GREEDY
    )
    (choice,) = reply.choices
    assert choice.text == text
    assert choice.logprobs.text_offset == [start for start, _ in tokenizer.encode(text).offsets]


def test_the_evaluation_harness_would_get_the_scores_of_transformers(server):
    reference = expected(SMOLLM2)
    context, continuation = reference["prompt_tokens"], reference["tokens"]
    reply = server.client.completions.create(
        prompt=[context + continuation], echo=True, logprobs=1, max_tokens=1, seed=1234, **GREEDY
    )
    logprobs = reply.choices[0].logprobs
    scores = logprobs.token_logprobs[len(context) : -1]
    assert scores == pytest.approx(reference["logprobs"], abs=TOLERANCE)
    assert scores == [max(top.values()) for top in logprobs.top_logprobs[len(context) : -1]]
