"""Answers a question from the .md and .txt files in a folder, through one tandem server.

tandem serve HuggingFaceTB/SmolLM2-135M-Instruct sentence-transformers/all-MiniLM-L6-v2 \\
    cross-encoder/ms-marco-MiniLM-L6-v2
python ask_documents.py FOLDER QUESTION
"""

import os
import sys
import textwrap
from pathlib import Path
from typing import Any

import openai

PASSAGE_CHARACTERS = 500
BATCH, CANDIDATES, SOURCES = 256, 20, 3


def read_passages(folder: Path) -> list[tuple[str, str]]:
    """Each with the name of its file."""
    return [
        (str(file.relative_to(folder)), passage)
        for file in sorted(folder.rglob("*"))
        if file.suffix in (".md", ".txt") and file.is_file()
        for passage in textwrap.wrap(file.read_text("utf-8-sig", "replace"), PASSAGE_CHARACTERS)
    ]


def embed(client: openai.OpenAI, model: str, texts: list[str]) -> list[list[float]]:
    # Code and some scripts have more tokens in a passage than a small model reads.
    return [
        item.embedding
        for start in range(0, len(texts), BATCH)
        for item in client.embeddings.create(
            model=model,
            input=texts[start : start + BATCH],
            extra_body={"normalize": True, "truncate": True},
        ).data
    ]


def answer(client: openai.OpenAI, passages: list[tuple[str, str]], question: str) -> None:
    models = {model.to_dict().get("type"): model.id for model in client.models.list()}
    if not {"text", "embedding", "rerank"} <= models.keys():
        sys.exit("The server needs a chat model, an embedding model and a reranker.")

    wanted, *vectors = embed(
        client, models["embedding"], [question, *(text for _, text in passages)]
    )
    cosines = [sum(a * b for a, b in zip(wanted, vector, strict=True)) for vector in vectors]
    nearest = [one for _, one in sorted(zip(cosines, passages, strict=True), reverse=True)][
        :CANDIDATES
    ]

    body = {"model": models["rerank"], "query": question, "top_n": SOURCES, "truncate": True}
    documents = [text for _, text in nearest]
    ranking = client.post("/rerank", body=body | {"documents": documents}, cast_to=dict[str, Any])
    best = [nearest[result["index"]] for result in ranking["results"]]

    # The best passage goes last, next to the question.
    context = "\n\n".join(text for _, text in reversed(best))
    prompt = f"{context}\n\nAnswer from the text above: {question}"
    reply = client.chat.completions.create(
        model=models["text"],
        messages=[{"role": "user", "content": prompt}],
        temperature=0,
        max_tokens=200,
    )
    print(reply.choices[0].message.content)
    print("\nSources:", ", ".join(dict.fromkeys(name for name, _ in best)))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("Usage: ask_documents.py FOLDER QUESTION")
    passages = read_passages(Path(sys.argv[1]))
    if not passages:
        sys.exit(f"{sys.argv[1]} has no .md or .txt file with text. Name another folder.")
    client = openai.OpenAI(
        base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
        api_key=os.environ.get("OPENAI_API_KEY", "none"),
    )
    try:
        answer(client, passages, sys.argv[2])
    except openai.APIError as error:
        sys.exit(f"{client.base_url}: {error}")


if __name__ == "__main__":
    main()
