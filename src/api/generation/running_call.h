#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "api/generation/call.h"

namespace tandem::api {

// A call's generation, and the reply that is made from it. Destroying it cancels the generation.
// Any thread may call it, and waits if another is doing so.
class RunningCall {
 public:
  struct Progress {
    std::string output;
    bool done = false;
    Outcome outcome;
    std::exception_ptr error;
  };

  // Throws what Generator::start does.
  RunningCall(Call call, Generator& generator, std::function<void()> wake);

  [[nodiscard]] bool streams() const { return streams_; }

  // Tells whether one advance() may take long enough to hold up other clients.
  [[nodiscard]] bool bulky() const { return bulky_; }

  // These work as Reply's functions do.
  Progress advance();
  std::string heartbeat();
  std::string failure(const http::StatusError& error);

 private:
  std::shared_ptr<const void> lease_;
  bool streams_;
  bool bulky_;
  std::mutex mutex_;
  std::unique_ptr<Reply> reply_;
  std::unique_ptr<Generation> generation_;
};

}  // namespace tandem::api
