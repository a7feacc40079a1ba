#include "models/fingerprint.h"

#include <fmt/format.h>

#include <algorithm>

#include "models/weight_policy.h"

namespace tandem {
namespace {

// The bindings stop compiling when a setting is added, so none can be forgotten.
std::string identify(const ModelConfig& config) {
  const auto& [architecture, vocabulary, hidden, ffn, layers, heads, kv_heads, head_dim, context,
               epsilon, activation, rope_base, scaling, windows, shapes, experts, delta, rotary_dim,
               turning_share, window_rope_base, attention_scale, logit_cap, layer_input_size,
               encoder] = config;
  const auto& [kind, factor, original, low, high, fast, slow, truncate, attention] = scaling;
  // The tensors' own shapes say the rest of `shapes`, `experts` and `delta`.
  const std::string optional =
      fmt::format("{} {} {} {} {} {} {} {} {} {} {} ", experts.used, experts.normalized,
                  experts.limit, delta.key_heads, delta.tiled, rotary_dim, turning_share,
                  window_rope_base, attention_scale, logit_cap, layer_input_size);
  return optional +
         fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} [{}] {} {} {} {} {} {} {} {} {}",
                     architecture, vocabulary, hidden, ffn, layers, heads, kv_heads, head_dim,
                     context, epsilon, static_cast<int>(activation), rope_base,
                     fmt::join(windows, ","), static_cast<int>(kind), factor, original, low, high,
                     fast, slow, truncate, attention.value_or(-1));
}

std::string identify(const std::string& name, const Tensor& tensor, const WeightPolicy& policy) {
  const size_t bytes = row_bytes(tensor.type, tensor.columns);
  uint64_t sum = 0;
  for (int64_t row = 0; row < tensor.rows; ++row) sum = checksum({tensor.row(row), bytes}, sum);
  return fmt::format("{} {}x{} {} {} {}", name, tensor.rows, tensor.columns,
                     dtype_name(tensor.type), dtype_name(policy.type_for(name, tensor.type)), sum);
}

}  // namespace

Digest fingerprint(const Checkpoint& checkpoint, const ModelOptions& options,
                   const Device& device) {
  std::vector<std::string> names;
  for (const Checkpoint::Entry& entry : checkpoint.entries()) names.push_back(entry.name);
  const std::string output = "output.weight";
  if (std::ranges::count(names, output) == 0 && checkpoint.has(output)) names.push_back(output);
  std::ranges::sort(names);

  const WeightPolicy policy(checkpoint, options.weights);
  std::vector<std::string> tensors(names.size());
  device.pool->for_each(std::ssize(names), [&](int64_t index, int /*thread*/) {
    tensors[index] = identify(names[index], checkpoint.read(names[index]), policy);
  });
  return sha256({bytes_of(fmt::format("{}\n{}\n{}\n{}", device.packs.front()->api().numerics,
                                      static_cast<int>(options.kv), identify(checkpoint.config()),
                                      fmt::join(tensors, "\n")))});
}

}  // namespace tandem
