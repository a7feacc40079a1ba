"""schema_coverage.py CHECKOUT [COUNT] [SEED]: how much of guidance-ai/jsonschemabench is enforced.

It compiles a sample of the schemas in CHECKOUT/data as strict ones. It then tries their instances
in CHECKOUT/maskbench/data, and has the jsonschema package judge texts drawn from each grammar.
"""

import json
import random
import sys
from collections import Counter
from pathlib import Path

from fixtures import ROOT, Tandem
from schema_grammars import ask, judge

DRAWS = 10


def check(tandem: Tandem, checkout: Path, path: Path, counts: Counter) -> None:
    schema = json.loads(path.read_text())
    labelled = checkout / "maskbench/data" / f"{path.parent.name}---{path.name}"
    tests = json.loads(labelled.read_text()).get("tests", []) if labelled.exists() else []
    texts = [json.dumps(test["data"], ensure_ascii=False) for test in tests]
    [answer] = ask(tandem, [schema], [texts], DRAWS)
    name = path.relative_to(checkout)
    if "drawn" not in answer:
        print(name, answer)
        return
    counts["accepted"] += 1
    for test, accepts in zip(tests, answer["accepts"], strict=True):
        kind = "valid" if test["valid"] else "invalid"
        counts[f"{kind} instances"] += 1
        counts[f"{kind} instances let through"] += accepts
        if accepts and not test["valid"]:
            print(name, "admits", test.get("python_error", "")[:300])
    for text in answer["drawn"]:
        try:
            error = next(judge(schema).iter_errors(json.loads(text)), None)
        except Exception:  # Such as a pattern that Python cannot read.
            counts["drawn texts that could not be judged"] += 1
            continue
        counts["drawn texts"] += 1
        counts["drawn texts that are invalid"] += error is not None
        if error:
            print(name, "drew", error.message[:200], list(error.absolute_schema_path))


def main(checkout: str, count: str = "300", seed: str = "0") -> None:
    tandem = Tandem(ROOT / "build/bin/tandem")
    paths = sorted(Path(checkout).glob("data/*/*.json"))
    counts = Counter(schemas=int(count))
    for path in random.Random(int(seed)).sample(paths, int(count)):
        check(tandem, Path(checkout), path, counts)
    for name, number in counts.items():
        print(f"{number:6} {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
