"""Seeded completions of token ids, reduced to what must never vary."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

PAGE = 32


class Answer(NamedTuple):
    bits: list  # Each choice's tokens, their log-probabilities and their alternatives.
    cached: int


def prompt_of(length, topic=0):
    """Prompts of one topic start alike. The ids are in every model's vocabulary."""
    dice = random.Random(topic)
    return [dice.randrange(20, 250) for _ in range(length)]


def complete(server, prompt, max_tokens=12, seed=7, n=1, model=None, **extensions):
    reply = server.client.completions.create(
        model=model or server.client.models.list().data[0].id,
        prompt=prompt,
        max_tokens=max_tokens,
        seed=seed,
        n=n,
        temperature=0.9,
        logprobs=2,
        extra_body={"ignore_eos": True, "return_token_ids": True, **extensions},
    )
    assert [len(choice.token_ids) for choice in reply.choices] == [max_tokens] * n
    bits = [
        (choice.token_ids, choice.logprobs.token_logprobs, choice.logprobs.top_logprobs)
        for choice in reply.choices
    ]
    return Answer(bits, reply.usage.prompt_tokens_details.cached_tokens)


def together(call, arguments):
    """Makes all the calls at once, each on its own connection."""
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(call, arguments))
