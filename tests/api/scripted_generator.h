#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/generator.h"

namespace tandem::testing {

// Yields only what a test tells it to. It must outlive its generations.
class ScriptedGenerator final : public Generator {
 public:
  using Content = decltype(GenerationEvent::content);

  std::unique_ptr<Generation> start(std::vector<GenerationRequest> /*requests*/,
                                    std::function<void()> wake) override {
    if (before_start) before_start();
    auto generation = std::make_unique<Scripted>(*this);
    const std::lock_guard lock(mutex_);
    live_[generation.get()].wake = std::move(wake);
    ++started_;
    return generation;
  }

  // Gives `copies` of an event to every live generation.
  void emit(const Content& content, size_t copies = 1) {
    const std::lock_guard lock(mutex_);
    for (auto& [generation, channel] : live_) {
      channel.events.insert(channel.events.end(), copies, {0, content});
      channel.wake();
    }
  }

  size_t started() const {
    const std::lock_guard lock(mutex_);
    return started_;
  }

  size_t live() const {
    const std::lock_guard lock(mutex_);
    return live_.size();
  }

  size_t untaken() const {
    const std::lock_guard lock(mutex_);
    size_t count = 0;
    for (const auto& [generation, channel] : live_) count += channel.events.size();
    return count;
  }

  std::function<void()> before_start;
  std::function<void()> after_take;

 private:
  struct Channel {
    std::function<void()> wake;
    std::vector<GenerationEvent> events;
  };

  class Scripted final : public Generation {
   public:
    explicit Scripted(ScriptedGenerator& owner) : owner_(owner) {}
    ~Scripted() override {
      const std::lock_guard lock(owner_.mutex_);
      owner_.live_.erase(this);
    }
    std::vector<GenerationEvent> take() override {
      std::unique_lock lock(owner_.mutex_);
      std::vector<GenerationEvent> events = std::exchange(owner_.live_.at(this).events, {});
      lock.unlock();
      if (owner_.after_take) owner_.after_take();
      return events;
    }
    void stop(int /*index*/) override {}

   private:
    ScriptedGenerator& owner_;
  };

  mutable std::mutex mutex_;
  std::map<const Generation*, Channel> live_;
  size_t started_ = 0;
};

}  // namespace tandem::testing
