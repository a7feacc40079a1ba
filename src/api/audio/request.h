#pragma once

#include "api/audio/reply.h"
#include "api/backend.h"
#include "serving/routes.h"
#include "speech/speech_worker.h"

namespace tandem::api::audio {

struct SpeechBackend final : Backend {
  speech::SpeechWorker* worker = nullptr;
};

struct SpeechCall {
  std::shared_ptr<speech::Recording> recording;  // It is not yet surveyed.
  speech::TranscriptionSettings settings;
  Layout layout;
  bool stream = false;
};

// Reads the form of OpenAI's Audio API. Any thread may call it. A fault is a RequestError.
SpeechCall read_speech_call(std::string_view content_type, const serving::BodyPtr& body,
                            const SpeechBackend& backend, bool translates);

}  // namespace tandem::api::audio
