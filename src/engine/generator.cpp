#include "engine/generator.h"

#include "engine/channel.h"

namespace tandem {

void GenerationSummary::check() const {
  if (finish_reason != FinishReason::error) return;
  if (request_at_fault) throw RequestError(error);
  throw Error(error);
}

GenerationSummary generate(Generator& generator, GenerationRequest request,
                           const std::function<void(const GeneratedToken&)>& listen,
                           const std::atomic<bool>* cancelled) {
  // A signal handler cannot ring a Wakeup, so its flag is polled this often.
  constexpr std::chrono::milliseconds kPatience{50};
  Wakeup bell;
  const auto generation = generator.start({std::move(request)}, [&] { bell.ring(); });
  for (bool stopped = false;; bell.wait_for(kPatience)) {
    for (GenerationEvent& event : generation->take()) {
      if (const auto* token = std::get_if<GeneratedToken>(&event.content)) listen(*token);
      auto* summary = std::get_if<GenerationSummary>(&event.content);
      if (summary == nullptr) continue;
      summary->check();
      if (stopped) summary->finish_reason = FinishReason::cancelled;
      return std::move(*summary);
    }
    if (!stopped && cancelled != nullptr && *cancelled) {
      generation->stop(0);
      stopped = true;
    }
  }
}

}  // namespace tandem
