#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/model_config.h"
#include "runtime/exec/batch.h"
#include "runtime/graph/graph.h"
#include "runtime/graph/state_layout.h"

namespace tandem {

struct StepCounts {
  uint64_t eager = 0;
  uint64_t replayed = 0;
};

// A loaded model. One thread at a time may call forward().
//
// Only graph() and describe() may take time in proportion to the model. The rest are asked in every
// step, so they answer from what is at hand, also when the answer is no.
class Model {
 public:
  virtual ~Model() = default;

  // What kind of object this is, for messages.
  [[nodiscard]] virtual std::string_view kind() const = 0;
  [[nodiscard]] virtual const ModelConfig& config() const = 0;
  [[nodiscard]] virtual const StateLayout& state_layout() const = 0;
  [[nodiscard]] virtual bool supports(Capability capability) const = 0;
  [[nodiscard]] virtual StepCounts steps() const = 0;

  [[nodiscard]] virtual const Graph& graph() const = 0;
  // Its size and formats, for people.
  [[nodiscard]] virtual std::string describe() const = 0;

  // Advances the batch's sequences. Token ids and positions must lie within config().
  virtual Rows forward(const Batch& batch, Capability output) = 0;
  // The hidden states that it was loaded to keep, from the last forward().
  [[nodiscard]] virtual std::span<const Rows> taps() const { return {}; }

  // Throws an Error that names the capability and kind(), unless it is supported.
  void require(Capability capability) const;
};

}  // namespace tandem
