"""Cohere's own package, unchanged."""

import cohere
from encoder_cases import QUERY, TEXTS, scores, small_encoder
from servers import Gateway, Server


def test_client_v2_ranks_documents_of_any_length(tandem):
    with (
        Server(tandem, small_encoder("bert-reranker"), "--served-model-name", "m") as server,
        Gateway(tandem, [server]) as gateway,
    ):
        texts = TEXTS[:3]
        wanted = scores(server, texts)
        for front in (server, gateway):
            client = cohere.ClientV2("unused", base_url=front.url)
            best = client.rerank(model="m", query=QUERY, documents=texts, top_n=2).results
            assert [one.index for one in best] == sorted(
                range(3), key=lambda index: -wanted[index]
            )[:2]
            long = ["a b " * 2000, "a b " * 3000]
            whole = client.rerank(model="m", query="c", documents=long).results
            cut = client.rerank(model="m", query="c", documents=long, max_tokens_per_doc=4).results
            assert whole[0].relevance_score == whole[1].relevance_score != cut[0].relevance_score
