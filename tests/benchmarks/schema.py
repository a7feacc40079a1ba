"""schema.py MODEL: what a schema costs in decoding speed, through a server with no draft."""

import statistics
import sys
import time

from fixtures import ROOT, Tandem
from servers import Server

TOKENS = 32
ROUNDS = 120
PERSON = {
    "name": {"type": "string", "maxLength": 24},
    "email": {"type": "string", "format": "email", "maxLength": 40},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "role": {"enum": ["author", "editor", "reader"]},
}
SCHEMA = {
    "type": "array",
    "minItems": 20,
    "items": {"properties": PERSON, "required": list(PERSON)},
}


def seconds_per_token(server: Server, seed: int, fields: dict) -> float:
    body = {"prompt": "A list:", "max_tokens": TOKENS, "ignore_eos": True, "seed": seed} | fields
    start = time.perf_counter()
    usage = server.request("POST", "/v1/completions", body).raise_for_status().json()["usage"]
    return (time.perf_counter() - start) / usage["completion_tokens"]


def main() -> None:
    sides = [{}, {"guided_json": SCHEMA}]
    flags = ["--draft", "off", "--max-model-len", 1024]
    with Server(Tandem(ROOT / "build/bin/tandem"), sys.argv[1], *flags) as server:
        rounds = []
        for seed in range(1 + ROUNDS):
            # Each goes first in turn, so that neither gains by the machine's drift.
            order = [seed % 2, 1 - seed % 2]
            times = {side: seconds_per_token(server, seed, sides[side]) for side in order}
            rounds.append((times[0], times[1]))
    plain, bound = (1 / statistics.median(times) for times in zip(*rounds[1:], strict=True))
    low, middle, high = statistics.quantiles(100 * (b / a - 1) for a, b in rounds[1:])
    print(f"{plain:.1f} tokens/s without the schema, and {bound:.1f} with it")
    print(f"it adds {middle:.1f}% to a token's time (quartiles {low:.1f}% and {high:.1f}%)")


if __name__ == "__main__":
    main()
