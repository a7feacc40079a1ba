#pragma once

#include "engine/engine.h"
#include "retrieval/encoder.h"
#include "worker/kinds/model_kind.h"

namespace tandem::worker {

bool is_encoder(ModelFiles& files);
bool is_reranker(ModelFiles& files);
// Opens an embedding model or a reranker.
OpenedModel open_encoder(ModelFiles& files, const WorkerOptions& options, api::ServedModel& model);

retrieval::EncoderOptions encoder_options(const EngineOptions& options);

}  // namespace tandem::worker
