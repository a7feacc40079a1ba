#include "worker/grpc/aborts.h"

namespace tandem::worker {

class Aborts::Listed final : public Generation {
 public:
  Listed(std::shared_ptr<Aborts> aborts, const std::string& name,
         std::unique_ptr<Generation> generation, size_t answers)
      : aborts_(std::move(aborts)), generation_(std::move(generation)), aborted_(answers) {
    const std::lock_guard lock(aborts_->mutex_);
    place_ = aborts_->listed_.emplace(name, this);
  }
  ~Listed() override {
    const std::lock_guard lock(aborts_->mutex_);
    aborts_->listed_.erase(place_);
  }
  Listed(const Listed&) = delete;
  Listed& operator=(const Listed&) = delete;

  std::vector<GenerationEvent> take() override {
    std::vector<GenerationEvent> events = generation_->take();
    const std::lock_guard lock(aborts_->mutex_);
    for (auto& [index, content] : events) {
      auto* summary = std::get_if<GenerationSummary>(&content);
      if (summary != nullptr && aborted_[index] && summary->finish_reason == FinishReason::stop) {
        summary->finish_reason = FinishReason::cancelled;
      }
    }
    return events;
  }

  void stop(int index) override { generation_->stop(index); }

  // The caller must hold the lock.
  bool abort(std::optional<size_t> wanted) {
    for (size_t index = 0; index < aborted_.size(); ++index) {
      if (wanted.value_or(index) != index) continue;
      aborted_[index] = true;
      stop(static_cast<int>(index));
    }
    return wanted.value_or(0) < aborted_.size();
  }

 private:
  std::shared_ptr<Aborts> aborts_;
  std::unique_ptr<Generation> generation_;
  std::vector<bool> aborted_;
  std::multimap<std::string, Listed*>::iterator place_;
};

std::unique_ptr<Generation> Aborts::Lister::start(std::vector<GenerationRequest> requests,
                                                  std::function<void()> wake) {
  const size_t answers = requests.size();
  return std::make_unique<Listed>(aborts_, name,
                                  generator_->start(std::move(requests), std::move(wake)), answers);
}

bool Aborts::abort(const std::string& name, std::optional<size_t> index) {
  const std::lock_guard lock(mutex_);
  bool found = false;
  for (auto [entry, end] = listed_.equal_range(name); entry != end; ++entry) {
    found |= entry->second->abort(index);
  }
  return found;
}

}  // namespace tandem::worker
