#pragma once

#include "api/endpoints.h"
#include "retrieval/encoder_worker.h"

namespace tandem::api::embeddings {

inline constexpr ModelType kEmbeddingModel{"embedding", "an embedding model", "/v1/embeddings"};
inline constexpr ModelType kRerankModel{"rerank", "a reranker", "/v1/rerank"};

// Embedding models and rerankers both have this backend.
struct EncoderBackend final : Backend {
  retrieval::EncoderWorker* worker = nullptr;
};

// Each of these is an Endpoint::Start.
void start_embeddings(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model);
void start_rerank(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                  const ModelLease& model);
void start_cohere_rerank(serving::ResponseSink& sink, serving::WorkQueues& queues,
                         serving::BodyPtr body, const ModelLease& model);

}  // namespace tandem::api::embeddings
