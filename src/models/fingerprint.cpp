#include "models/fingerprint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tandem {
namespace {

// The bindings here stop compiling when a struct gains a field, so none can be forgotten.
std::string identify(const Node& node, const Placeholders& placeholders) {
  const auto& [kind, inputs, outputs, vectors, weights, kv, delta, params, first_column, flags,
               activation, keys, mask, window, head_dim, epsilon, scale, cap, host, heads,
               gathers] = node;
  std::string text =
      fmt::format("{} [{}] [{}] {} {} {} {} {} {} {} {} {}", int{kind}, fmt::join(inputs, ","),
                  fmt::join(outputs, ","), first_column, flags, int{activation}, int{keys},
                  int{mask}, window, head_dim, epsilon, scale);
  if (cap != 0) text += fmt::format(" cap {}", cap);
  for (size_t i = 0; i < weights.size(); ++i) {
    text += fmt::format(" {}/{}", weights[i] == nullptr ? "" : placeholders.label(weights[i]),
                        vectors[i] == nullptr ? "" : placeholders.label(vectors[i]));
  }
  // The ABI's structs start with their size, and these hold neither pointers nor padding.
  const auto add_struct = [&](const auto* value) {
    if (value == nullptr) return;
    text += fmt::format(" {}", checksum({reinterpret_cast<const std::byte*>(value), value->size}));
  };
  add_struct(kv);
  add_struct(delta);
  add_struct(params);
  return text;
}

}  // namespace

// Some settings show only in a value's width, such as how many experts a token uses.
std::string identify_graph(const Graph& graph, const Placeholders& placeholders) {
  const auto& [values, nodes, results, inputs, taps] = graph;
  std::string text = fmt::format("[{}] [{}] [{}]\n", fmt::join(results, ","),
                                 fmt::join(inputs, ","), fmt::join(taps, ","));
  for (const auto& [width, output_rows, type, image] : values)
    text +=
        fmt::format("{} {} {} {}x{}\n", width, output_rows, int{type}, image.height, image.width);
  for (const Node& node : nodes) text += identify(node, placeholders) + "\n";
  return text;
}

std::string identify_weights(std::span<const WeightSpec> weights, const WeightPolicy& policy,
                             const WeightFiles& files, ThreadPool& pool) {
  std::vector<std::string> contents(weights.size());
  pool.for_each(std::ssize(weights), [&](int64_t index, int /*thread*/) {
    const WeightSpec& weight = weights[index];
    std::string& text = contents[index];
    text = fmt::format("{} {}x{} {}", weight.name, weight.place.rows, weight.place.columns,
                       dtype_name(policy.type_for(weight)));
    for (int part = 0; part < weight.tensors(); ++part) {
      const Tensor tensor = files.read(weight.place_of(part));
      text += fmt::format(" {} {}", dtype_name(tensor.type), content_checksum(tensor));
    }
  });
  return fmt::format("{}", fmt::join(contents, "\n"));
}

Digest fingerprint(const Checkpoint& checkpoint, const ModelOptions& options,
                   const Device& device) {
  const Pack& pack = *device.packs.front();
  Placeholders placeholders;
  const RecordedModel model = checkpoint.definition().record(
      placeholders, {.kv = kv_type(options, pack), .context = options.context});
  const std::string weights =
      identify_weights(checkpoint.weights_in_use(), checkpoint.weight_policy(options.weights, pack),
                       checkpoint.files(), *device.pool);
  return sha256(
      {bytes_of(fmt::format("{}\n{}\n{}{}", pack.api().numerics, model.info.context_length,
                            identify_graph(model.graph, placeholders), weights))});
}

}  // namespace tandem
