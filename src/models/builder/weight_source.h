#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>

#include "formats/weight_files.h"
#include "runtime/graph/recorder.h"

namespace tandem {

// What a weight is for, which decides the type that it is held in.
enum class Role : uint8_t {
  matrix,
  // Attention's projections. The first two are measured for balance_keys().
  queries,
  keys,
  values,
  // An MLP's up or down matrix, whose errors reach its output more directly than the gate's.
  mlp_values,
  // A matrix that suffers most from 4 bits, such as the output matrix, and so keeps at least 8.
  sensitive,
  // A matrix that is never quantised. A router is small, and rounding it would change which
  // experts run. A step reads one row of a table of positions, so rounding it gains no speed.
  precise,
  convolution,        // A matrix whose rows are [inputs][3][3].
  vector,             // Floats, such as a gain or a bias.
  vector_by_columns,  // The floats of a small matrix, one column after another.
  table,              // A matrix that stays in its file, from which a step reads a few rows.
};

// A weight that a model asks for. It is one tensor, or a stack with one for each expert.
struct WeightSpec {
  // GGUF's name, whatever the file, as "blk.0.attn_q.weight". Stored draft data hashes these.
  std::string name;
  Placement place;  // In a stack, the first expert's.
  Role role = Role::vector;
  int experts = 0;
  std::function<Placement(int)> expert = nullptr;
  int heads = 0;  // See tandem_weight.

  [[nodiscard]] bool is_matrix() const { return role < Role::vector; }
  [[nodiscard]] int tensors() const { return experts > 0 ? experts : 1; }
  [[nodiscard]] Placement place_of(int index) const { return experts > 0 ? expert(index) : place; }
  // Expert 7 of "blk.0.ffn_up_exps.weight" is "blk.0.ffn_up.7.weight".
  [[nodiscard]] std::string name_of(int index) const {
    if (experts == 0) return name;
    return fmt::format("{}.{}{}", name.substr(0, name.rfind("_exps")), index,
                       name.substr(name.rfind('.')));
  }
};

// Where a ModelBuilder gets its weights: placeholders while a model is sized and checked, its files
// when it is loaded, and a trainer's parameters when it learns. The source owns what it returns.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Each is asked once for a name. In a stack, each expert's rows are padded to whole blocks.
  virtual Linear matrix(const WeightSpec& spec) = 0;
  virtual const Vector& vector(const WeightSpec& spec) = 0;
  virtual const Vector& constant(std::span<const float> values) = 0;

  // These two look at values. A source that has none gives ones, and finds no difference.
  virtual std::vector<float> values(const WeightSpec& spec) {
    return std::vector(spec.place.columns, 1.0F);
  }
  virtual bool differ(const Placement& /*a*/, const Placement& /*b*/) { return false; }
  // Returns the model's files, for reading while it runs.
  virtual std::optional<WeightFiles> files() { return std::nullopt; }
};

}  // namespace tandem
