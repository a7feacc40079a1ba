#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/generator.h"
#include "serving/request_context.h"

namespace tandem::api {

using serving::Outcome;

// Turns a generation's events into the body of its response. One thread at a time calls it.
class Reply {
 public:
  virtual ~Reply() = default;

  // Takes the generation's new events, and stops answers that reach a stop string. Returns what is
  // to be sent now: whole server-sent events, or for a reply that does not stream, nothing until it
  // is the whole JSON body. A failed answer is thrown as an Error.
  virtual std::string advance(Generation& generation) = 0;
  [[nodiscard]] virtual bool done() const = 0;

  // For a stream: what keeps a silent one open, and what ends one with this error body.
  [[nodiscard]] virtual std::string heartbeat() const = 0;
  [[nodiscard]] virtual std::string failure(const http::StatusError& error) const = 0;

  [[nodiscard]] virtual Outcome outcome() const = 0;
};

// A request of any dialect that generates text, checked and tokenized.
struct Call {
  std::vector<GenerationRequest> requests;
  bool stream = false;
  std::unique_ptr<Reply> reply;
  std::shared_ptr<const void> lease = nullptr;  // Keeps the model loaded while the call runs.
};

}  // namespace tandem::api
