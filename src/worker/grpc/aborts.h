#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/generator.h"

namespace tandem::worker {

// The generations that a client may end by name. Any thread may call it.
class Aborts {
 public:
  // Registers each generation that it starts under `name`, which must be set first.
  class Lister final : public Generator {
   public:
    Lister(std::shared_ptr<Aborts> aborts, std::shared_ptr<Generator> generator)
        : aborts_(std::move(aborts)), generator_(std::move(generator)) {}

    std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                      std::function<void()> wake) override;

    std::string name;

   private:
    std::shared_ptr<Aborts> aborts_;
    std::shared_ptr<Generator> generator_;
  };

  // Ends one answer, or all, as FinishReason::cancelled. Returns false if nothing has that name and
  // index.
  bool abort(const std::string& name, std::optional<size_t> index);

 private:
  class Listed;

  std::mutex mutex_;
  std::multimap<std::string, Listed*> listed_;
};

}  // namespace tandem::worker
