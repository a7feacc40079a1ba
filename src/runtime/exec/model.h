#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/exec/batch.h"
#include "runtime/graph/adapter.h"
#include "runtime/graph/graph.h"
#include "runtime/graph/state_layout.h"

namespace tandem {

// All that the engine knows of a model, apart from its graph.
struct ModelInfo {
  std::string architecture;  // The name that GGUF uses.
  int vocab_size = 0;        // The embedding's rows, which may be more than the tokenizer has.
  int hidden_size = 0;
  int layers = 0;
  int context_length = 0;

  // Throws a RequestError for a token that is outside the vocabulary. `where` starts its message.
  void check_tokens(std::span<const TokenId> tokens, std::string_view where = "") const;
};

struct StepCounts {
  uint64_t eager = 0;
  uint64_t replayed = 0;
};

// The counts of a mixture that reads its experts from its files as they are needed.
struct ExpertReads {
  uint64_t hits = 0;  // Times that a step's expert was in memory.
  uint64_t misses = 0;
  double seconds_each = 0;  // What reading one took while the model loaded.
};

// A loaded model. One thread at a time may call forward().
//
// Only graph() and describe() may take time in proportion to the model's size. The other queries
// are made in every step, so they must be cheap, even when the answer is no.
class Model {
 public:
  virtual ~Model() = default;

  // Names the kind of object, for messages.
  [[nodiscard]] virtual std::string_view kind() const = 0;
  [[nodiscard]] virtual const ModelInfo& info() const = 0;
  [[nodiscard]] virtual const StateLayout& state_layout() const = 0;
  [[nodiscard]] virtual bool supports(Capability capability) const = 0;
  [[nodiscard]] virtual StepCounts steps() const = 0;
  [[nodiscard]] virtual ExpertReads expert_reads() const { return {}; }
  // These two are for a model that reads its files as it runs. Any thread may ask, during a step
  // too.
  [[nodiscard]] virtual bool has_lost_files() const { return false; }
  [[nodiscard]] virtual std::chrono::steady_clock::time_point last_read() const { return {}; }

  [[nodiscard]] virtual const Graph& graph() const = 0;
  // What follows an encoder's pooling, if anything does. Its one input is the pooled vectors.
  [[nodiscard]] virtual const Graph* head() const { return nullptr; }
  // The graphs that come before graph() in a speech model. They share its state.
  [[nodiscard]] virtual std::span<const Graph> stages() const { return {}; }
  // Lists the matrices that LoRA adapters can add to, if it was loaded to take any.
  [[nodiscard]] virtual std::span<const AdapterSlot> adapter_slots() const { return {}; }
  // Describes its size and formats, for people to read.
  [[nodiscard]] virtual std::string describe() const = 0;

  // Advances the batch's sequences. Token ids and positions must lie within info().
  virtual Rows forward(const Batch& batch, Capability output) = 0;
  // Returns the last forward()'s hidden states at the layers that were chosen on loading.
  [[nodiscard]] virtual std::span<const Rows> taps() const { return {}; }

  // Throws an Error that names the capability and kind(), unless it is supported.
  void require(Capability capability) const;
};

}  // namespace tandem
