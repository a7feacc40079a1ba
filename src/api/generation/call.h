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

  // Takes the generation's new events, and stops answers that reach a stop string. Returns the
  // bytes to send now. A stream gets whole server-sent events, and any other reply gets nothing
  // until its whole JSON body is ready. A failed answer is thrown as an Error.
  virtual std::string advance(Generation& generation) = 0;
  [[nodiscard]] virtual bool done() const = 0;

  // These two return the bytes that keep a silent stream open, and those that end a stream with
  // this error body.
  [[nodiscard]] virtual std::string heartbeat() const = 0;
  [[nodiscard]] virtual std::string failure(const http::StatusError& error) const = 0;

  [[nodiscard]] virtual Outcome outcome() const = 0;
};

// A request of any protocol that generates text, checked and tokenized.
struct Call {
  std::vector<GenerationRequest> requests;
  bool stream = false;
  std::unique_ptr<Reply> reply;
  std::shared_ptr<const void> lease = nullptr;  // Keeps the model loaded while the call runs.
};

}  // namespace tandem::api
