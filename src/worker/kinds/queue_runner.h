#pragma once

#include <memory>
#include <utility>

#include "worker/kinds/model_runner.h"

namespace tandem::worker {

// Runs a model whose `Worker` takes whole requests from a queue, on a thread of its own.
template <class Worker, class Backend>
class QueueRunner : public ModelRunner {
 public:
  template <class Loaded>
  QueueRunner(std::shared_ptr<const api::ServedModel> model, std::unique_ptr<Loaded> loaded,
              int most_waiting, uint64_t bytes)
      : worker_(std::move(loaded), most_waiting), bytes_(bytes) {
    backend_.model = std::move(model);
    backend_.worker = &worker_;
  }

  [[nodiscard]] const api::Backend& backend() const override { return backend_; }
  [[nodiscard]] uint64_t memory_bytes() const override { return bytes_; }
  [[nodiscard]] RequestCounts requests() const override { return worker_.stats().requests; }

 protected:
  [[nodiscard]] const Worker& worker() const { return worker_; }

 private:
  Worker worker_;
  Backend backend_;
  uint64_t bytes_;
};

}  // namespace tandem::worker
