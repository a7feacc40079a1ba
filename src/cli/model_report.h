#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/speed_estimate.h"
#include "cli/flags/engine_flags.h"

namespace tandem::cli {

// What a model's headers say of it on this machine. A part stays empty if the model has no such
// thing, or was refused before it was known.
struct ModelReport {
  struct Memory {
    uint64_t weights = 0;
    uint64_t kv_cache = 0;  // For one sequence of the whole context.
    uint64_t activations = 0;

    [[nodiscard]] uint64_t total() const { return weights + kv_cache + activations; }
  };
  struct Context {
    int tokens = 0;  // The memory is for this many.
    int trained = 0;
    int most_that_fit = 0;
  };

  std::string refusal;  // This is empty if the model runs.
  std::string file;     // This names the GGUF file that was chosen.
  std::optional<uint64_t> download_bytes;
  std::string architecture;
  std::optional<uint64_t> parameters;
  std::string weight_format;
  std::vector<std::string> capabilities;
  std::string tool_format;
  std::optional<Context> context;
  std::optional<Memory> memory;
  std::string from_disk;  // This is empty unless some experts do not fit.
  std::optional<bench::SpeedEstimate> speed;
};

// Fetches and reads no weights. A model that cannot be found or reached is an Error, and any other
// fault becomes the report's refusal.
ModelReport report_on(const std::string& model, const EngineOptions& options,
                      const EngineHost& host);

}  // namespace tandem::cli
