"""/v1/embeddings and /v1/rerank, from a worker and through the gateway."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from encoder_cases import QUERY, TEXTS, embed, scores, small_encoder
from serve_fixtures import CHAT, posted, refusal
from servers import Gateway, Server, wait_until

EMBEDDINGS, RERANK = "/v1/embeddings", "/v1/rerank"
SHORT, LONG = TEXTS[:4], TEXTS[-1]


@pytest.fixture(scope="module")
def embedder(serve):
    with serve(model=small_encoder("nomic-bert")) as server:
        yield server


@pytest.fixture(scope="module")
def reranker(tandem):
    with Server(tandem, small_encoder("bert-reranker"), "--alias", "r", "-t", 1) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tandem, embedder, reranker):
    with Gateway(tandem, [embedder, reranker]) as server:
        yield server


@pytest.mark.parametrize("through", ["embedder", "gateway"])
def test_the_openai_package_gets_the_same_floats_in_both_encodings(request, embedder, through):
    create = request.getfixturevalue(through).client.embeddings.create
    packed = create(model="m", input=SHORT)  # It asks for base64.
    plain = create(model="m", input=SHORT, encoding_format="float")
    for reply in (packed, plain):
        assert (np.float32([one.embedding for one in reply.data]) == embed(embedder, SHORT)).all()
    counts = [
        embedder.request("POST", "/tokenize", {"prompt": one}).json()["count"] for one in SHORT
    ]
    assert packed.usage.prompt_tokens == packed.usage.total_tokens == sum(counts)


def test_fewer_dimensions_are_the_first_ones_at_length_one(embedder):
    [whole], [part] = embed(embedder, QUERY), embed(embedder, QUERY, dimensions=8)
    assert np.allclose(part, whole[:8] / np.linalg.norm(whole[:8]), atol=1e-6)
    [raw] = embed(embedder, QUERY, normalize=False)
    assert np.linalg.norm(raw) > 2 and np.allclose(raw / np.linalg.norm(raw), whole, atol=1e-6)


def test_a_named_prompt_goes_before_the_text(embedder):
    assert (embed(embedder, QUERY, prompt_name="query") == embed(embedder, f"ask: {QUERY}")).all()


def test_a_text_is_cut_only_on_request_and_at_the_side_that_is_named(embedder):
    response = embedder.request("POST", EMBEDDINGS, {"input": ["fine", LONG]})
    assert refusal(response) == (400, "context_length_exceeded")
    assert response.json()["error"]["param"] == "input[1]" and "'truncate'" in response.text
    cut = {"truncate_prompt_tokens": 4}
    assert (embed(embedder, "a b c d", **cut) == embed(embedder, "a b")).all()
    assert (
        embed(embedder, "a b c d", **cut, truncation_side="left") == embed(embedder, "c d")
    ).all()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "'input' is missing"),
        ({"input": []}, "empty list"),
        ({"input": [1, 2]}, "check_embedding_ctx_length=False"),
        ({"input": [[1, 2]]}, "check_embedding_ctx_length=False"),
        ({"input": ["a", None]}, "input[1]"),
        ({"input": ["a"] * 2049}, "2048"),
        ({"input": "a", "dimensions": 33}, "32"),
        ({"input": "a", "encoding_format": "int8"}, "base64"),
        ({"input": "a", "prompt_name": "passage"}, "'query'"),
        ({"input": "a", "truncate_prompt_tokens": 2}, "no room"),
        ({"input": "a" * (2 << 20), "truncate": True}, "bytes of text"),
    ],
)
def test_a_bad_request_for_vectors_is_refused(embedder, body, cause):
    response = embedder.request("POST", EMBEDDINGS, body)
    assert refusal(response)[0] == 400 and cause in response.text


def test_a_route_for_another_type_names_the_right_one(embedder, reranker):
    for server, path, body, right in [
        (embedder, "/v1/chat/completions", CHAT, EMBEDDINGS),
        (embedder, RERANK, {"query": "a", "documents": ["b"]}, EMBEDDINGS),
        (reranker, EMBEDDINGS, {"input": "a"}, RERANK),
    ]:
        response = server.request("POST", path, body)
        assert refusal(response) == (400, "wrong_model_type") and right in response.text


@pytest.mark.parametrize("through", ["reranker", "gateway"])
def test_a_ranking_has_the_best_documents_first(request, reranker, through):
    documents = [*SHORT[:2], *({"text": text} for text in SHORT[2:])]
    body = {"query": QUERY, "documents": documents, "top_n": 3}
    server = request.getfixturevalue(through)
    results = server.request("POST", RERANK, body).raise_for_status().json()["results"]
    alone = [scores(reranker, [text], "r")[0] for text in SHORT]
    best = np.argsort(alone)[::-1][:3]
    assert results == [
        {"index": i, "relevance_score": alone[i], "document": {"text": SHORT[i]}} for i in best
    ]
    bare = body | {"return_documents": False, "raw_scores": True}
    first = server.request("POST", RERANK, bare).json()["results"][0]
    assert first.keys() == {"index", "relevance_score"}
    assert 1 / (1 + np.exp(-first["relevance_score"])) == pytest.approx(alone[best[0]])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"documents": ["a"]}, "'query' is missing"),
        ({"query": "a", "documents": []}, "empty list"),
        ({"query": "a", "documents": [{"title": "b"}]}, "documents[0].text"),
        ({"query": "a", "documents": ["b", LONG]}, "with the query"),
    ],
)
def test_a_bad_request_for_a_ranking_is_refused(reranker, body, cause):
    response = reranker.request("POST", RERANK, body)
    assert refusal(response)[0] == 400 and cause in response.text


def start_bulk_job(server):
    """Its socket. It lasts for long enough to be seen, on one thread of the portable pack."""
    connection = posted(server, EMBEDDINGS, {"input": [LONG[:600]] * 2048, "truncate": True})
    wait_until(lambda: server.metric("vllm:num_requests_running") == 1)
    return connection


def test_queries_share_steps_with_a_bulk_job_and_keep_their_bits(serve, embedder):
    with serve("--pack", "portable", model=small_encoder("nomic-bert")) as server:
        with start_bulk_job(server), ThreadPoolExecutor(4) as clients:
            together = list(clients.map(lambda text: embed(server, text)[0], SHORT))
        wait_until(lambda: server.metric("tandem:encoder_cancellations_total") == 1)
        assert server.metric("tandem:encoder_shared_steps_total") > 0
        assert server.metric("tandem:encoded_texts_total") < 2048
    assert (np.array(together) == [embed(embedder, text)[0] for text in SHORT]).all()


def test_a_full_queue_refuses_at_once(serve):
    flags = ("--pack", "portable", "--max-queued-requests", 0)
    with serve(*flags, model=small_encoder("nomic-bert")) as server, start_bulk_job(server):
        assert refusal(server.request("POST", EMBEDDINGS, {"input": "a"})) == (429, "queue_full")
