#pragma once

#include "api/audio/request.h"
#include "api/endpoints.h"

namespace tandem::api::audio {

inline constexpr ModelType kSpeechModel{"speech", "a speech model", "/v1/audio/transcriptions"};

// Each of these is an Endpoint::Start.
void start_transcription(serving::ResponseSink& sink, serving::WorkQueues& queues,
                         serving::BodyPtr body, const ModelLease& model);
void start_translation(serving::ResponseSink& sink, serving::WorkQueues& queues,
                       serving::BodyPtr body, const ModelLease& model);

}  // namespace tandem::api::audio
