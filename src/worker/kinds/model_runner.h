#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/backend.h"
#include "base/request_counts.h"
#include "json/writer.h"
#include "serving/metrics_page.h"

namespace tandem::worker {

// A model in memory, with whatever runs it. The loop's thread calls it.
class ModelRunner {
 public:
  virtual ~ModelRunner() = default;

  // Returns what the model's endpoints need. It lasts as long as the runner.
  [[nodiscard]] virtual const api::Backend& backend() const = 0;
  [[nodiscard]] virtual uint64_t memory_bytes() const = 0;
  [[nodiscard]] virtual RequestCounts requests() const = 0;
  // Tells whether the model has stopped making progress.
  [[nodiscard]] virtual bool stuck() const { return false; }
  // Returns the prompt keys of the prefixes that are cached for one tenant.
  [[nodiscard]] virtual std::vector<uint64_t> cached_prefixes(uint64_t /*publisher*/) const {
    return {};
  }

  // Returns what the console shows of the model, as a JSON object.
  [[nodiscard]] std::string stats() const;
  void add_metrics(serving::MetricsPage& page) const;

 private:
  // These two add what only this kind of model has.
  virtual void write_own_stats(JsonWriter& json) const = 0;
  virtual void add_own_metrics(serving::MetricsPage& page) const = 0;
};

}  // namespace tandem::worker
