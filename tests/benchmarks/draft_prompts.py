"""Writes the prompts for the drafts in docs/reference/performance.md into the given folder.

Tasks and code come from the standard library of the Python that runs this.
"""

import ast
import json
import random
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from pathlib import Path

UNSEEN = 40
EDITS = 20
UNRELATED = [
    "Why do the seasons change?",
    "Plan a day in Lisbon for someone who likes old buildings.",
    "Write a short poem about a lighthouse.",
    "How do I bake bread without an oven?",
    "What led to the fall of the Western Roman Empire?",
    "Tell a story about a fox who is afraid of the dark.",
    "Explain inflation to a ten-year-old.",
    "Draft an email that asks my landlord to mend the heating.",
    "How do vaccines work?",
    "What should I think about before adopting a dog?",
    "Describe the rules of chess briefly.",
    "Why is the sea salty?",
    "Suggest a week of exercise for a beginner.",
    "What is the difference between a violin and a viola?",
    "Give a toast for a colleague who is retiring.",
    "How does a bill become law in the United States?",
    "Which vegetables grow well on a shady balcony?",
    "Summarise the plot of Hamlet.",
    "What happens inside a black hole?",
    "How can I sleep better?",
]


def functions() -> Iterator[tuple[ast.FunctionDef, str]]:
    """Each that has a docstring, with the first paragraph of it."""
    library = Path(sysconfig.get_path("stdlib"))
    for file in sorted(library.rglob("*.py")):
        if {"test", "tests", "site-packages", "lib2to3"} & set(file.relative_to(library).parts):
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef) and (text := ast.get_docstring(node)):
                yield node, " ".join(text.split("\n\n")[0].split())


def edit_of(function: ast.FunctionDef) -> str | None:
    code = textwrap.dedent(ast.unparse(function))
    if not 500 <= len(code) <= 900:
        return None
    return f"```python\n{code}\n```\nRename this function to `run`. Reply with the whole code."


def write(file: Path, prompts: list[str]) -> None:
    lines = [json.dumps({"messages": [{"role": "user", "content": text}]}) for text in prompts]
    file.write_text("\n".join(lines) + "\n")


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    by_text = {text: node for node, text in functions() if 20 <= len(text) <= 200}
    found = list(by_text.items())
    random.Random(0).shuffle(found)
    tasks = [f"Write a Python function `{node.name}`. {text}" for text, node in found]
    write(folder / "unseen.jsonl", tasks[:UNSEEN])
    write(folder / "train.jsonl", tasks[UNSEEN:])
    write(folder / "edit.jsonl", list(filter(None, (edit_of(node) for _, node in found)))[:EDITS])
    write(folder / "unrelated.jsonl", UNRELATED)


if __name__ == "__main__":
    main()
