"""Many clients at once, on a real model. A request's bits never depend on its company."""

import pytest
from completions import complete, prompt_of, together
from model_runs import SMOLLM2
from servers import Server, wait_until

CROWD = range(32)


def member(server, index, **extensions):
    return complete(server, prompt_of(20 + 2 * index, topic=index % 11), 20, index, **extensions)


def computed(server):
    return server.metric("tandem:computed_tokens_total")


@pytest.fixture(scope="module")
def server(tandem, hub_model):
    # Guesses would count among the computed tokens.
    with Server(tandem, hub_model(SMOLLM2), "--draft", "off") as running:
        yield running


@pytest.fixture(scope="module")
def alone(server):
    answers = [member(server, index, cache_salt=f"alone {index}") for index in CROWD]
    assert {answer.cached for answer in answers} == {0}
    return [answer.bits for answer in answers]


def test_a_crowd_gets_the_bits_that_each_gets_alone(server, alone):
    steps = server.metric("tandem:steps_total")
    answers = together(lambda index: member(server, index), CROWD)
    assert [answer.bits for answer in answers] == alone
    assert server.metric("tandem:steps_total") - steps < 32 * 20 / 3


def test_the_memory_cache_gives_the_same_bits(server, alone):
    for index in CROWD[::4]:
        again = member(server, index, cache_salt=f"alone {index}")
        assert (again.bits, again.cached) == (alone[index], 20 + 2 * index - 1)


def test_a_pool_too_small_for_all_pre_empts_and_gives_the_same_bits(tandem, hub_model, alone):
    with Server(tandem, hub_model(SMOLLM2), "--kv-memory", "2304K") as tight:
        answers = together(lambda index: member(tight, index), CROWD)
        assert [answer.bits for answer in answers] == alone
        assert tight.metric("vllm:num_preemptions_total") > 0
        assert tight.metric("tandem:kv_pages", state="held") == 0


def test_the_disk_cache_gives_the_same_bits(tandem, hub_model, alone, tmp_path):
    long_enough = CROWD[8::4]
    for restarted in (False, True):
        with Server(tandem, hub_model(SMOLLM2), "--cache-dir", tmp_path) as server:
            answers = [member(server, index) for index in long_enough]
            assert [answer.bits for answer in answers] == [alone[index] for index in long_enough]
            assert (server.metric("tandem:disk_cache_pages_read_total") > 0) == restarted
    assert all(answer.cached >= 32 for answer in answers)


def test_requests_that_arrive_together_compute_their_prefix_once(server):
    before = computed(server)
    prefix = prompt_of(700, topic=100)
    answers = together(lambda last: complete(server, [*prefix, last, last], 1), range(300, 308))
    assert sorted(answer.cached for answer in answers) == [0] + [700] * 7
    assert computed(server) - before == 700 + 8 * 2


def test_several_choices_share_their_prompt_and_differ_from_each_other(server):
    before = computed(server)
    prompt = prompt_of(150, topic=101)
    four = complete(server, prompt, 10, n=4)
    assert computed(server) - before <= 150 + 4 * 10
    assert len({tuple(tokens) for tokens, *_ in four.bits}) == 4
    assert four.bits[0] == complete(server, prompt, 10, cache_salt="apart").bits[0]


def test_a_salt_keeps_tenants_apart(server):
    prompt = [400, *prompt_of(69)]
    salts = ["red", "blue", None, "red"]
    assert [complete(server, prompt, 1, cache_salt=salt).cached for salt in salts] == [0, 0, 0, 69]


def test_a_chat_that_gains_a_turn_computes_only_the_new_part(server):
    model = server.client.models.list().data[0].id

    def ask(messages):
        return server.client.chat.completions.create(
            model=model, messages=messages, temperature=0, max_tokens=20
        )

    messages = [{"role": "user", "content": "Name three rivers of Europe."}]
    first = ask(messages)
    messages.append({"role": "assistant", "content": first.choices[0].message.content})
    second = ask([*messages, {"role": "user", "content": "And of Asia?"}])
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens - 1


def test_a_short_request_passes_a_long_prompt_whose_work_survives_a_hang_up(server):
    model = server.client.models.list().data[0].id
    prompt = prompt_of(8000, topic=103)
    before = computed(server)
    with server.client.completions.create(model=model, prompt=prompt, stream=True):
        wait_until(lambda: computed(server) - before > 600)
        complete(server, prompt_of(10, topic=104), 8)
    wait_until(lambda: server.metric("tandem:kv_pages", state="held") == 0)
    assert computed(server) - before < 8000
    assert complete(server, prompt[:601], 1).cached == 600
