#include "models/builder/weight_loader.h"

#include <algorithm>
#include <set>

#include "runtime/packs/weight_import.h"

namespace tandem {

Linear WeightLoader::matrix(const WeightSpec& spec) {
  const DType type = policy_.type_for(spec);
  if (expert_slots_ > 0 && spec.experts > expert_slots_) {
    return {&store_.add_streamed_stack(type, spec.experts, expert_slots_, spec.place.rows,
                                       spec.place.columns,
                                       [files = direct_, place_of = spec.expert, type](int index) {
                                         return rows_as(files->read(place_of(index)), type);
                                       })};
  }
  if (spec.experts > 0) {
    // One expert at a time leaves the file, so that loading never holds a layer twice.
    return {&store_.add_stack(
        type, spec.experts, spec.place.rows, spec.place.columns,
        [&](int index) { return rows_as(files_.read(spec.expert(index)), type); })};
  }
  if (spec.role == Role::convolution)
    return {&import_convolution(store_, files_.read(spec.place), 3 * 3)};
  const Packing* packing = spec.place.packing.get();
  const bool sorts = packing != nullptr && packing->act_order && type == packing->exact_type;
  std::vector<int32_t> order;
  const Tensor tensor = sorts ? files_.read_sorted(spec.place, order) : files_.read(spec.place);
  const bool measures = spec.role == Role::queries || spec.role == Role::keys;
  Weight& weight =
      measures ? import_measured_matrix(store_, tensor, type)
               : import_matrix(store_, tensor, type, {spec.heads, spec.role == Role::precise});
  if (!order.empty())
    weight.column_order = &constant(std::vector<float>(order.begin(), order.end()));
  loaded_.push_back({&weight, {spec.place, &weight.descriptor, std::move(order)}});
  return {&weight};
}

std::vector<AdapterSlot> WeightLoader::open_to_adapters(const Graph& graph) {
  std::set<const Weight*> used_otherwise;
  for (const Node& node : graph.nodes) {
    if (node.kind != TANDEM_OP_LINEAR)
      used_otherwise.insert(node.weights.begin(), node.weights.end());
  }
  // An adapter must change all of a tensor's parts, or none.
  std::set<std::string> closed;
  for (const auto& [weight, slot] : loaded_) {
    if (used_otherwise.contains(weight) || weight->descriptor.heads > 0 || slot.place.turned)
      closed.insert(slot.place.stored_name);
  }
  std::vector<AdapterSlot> slots;
  for (auto& [weight, slot] : loaded_) {
    if (closed.contains(slot.place.stored_name)) continue;
    slots.push_back(std::move(slot));
    weight->descriptor.adapter_slot = std::ssize(slots);
    for (Shard& shard : weight->shards) shard.descriptor.adapter_slot = std::ssize(slots);
  }
  return slots;
}

const Vector& WeightLoader::vector(const WeightSpec& spec) {
  std::vector<float> all;
  if (spec.role == Role::vector_by_columns) {
    const Tensor tensor = files_.read(spec.place);
    all.resize(tensor.rows * tensor.columns);
    for (int64_t row = 0; row < tensor.rows; ++row) {
      const std::vector<float> floats = read_vector(tensor, row);
      for (int64_t column = 0; column < tensor.columns; ++column)
        all[column * tensor.rows + row] = floats[column];
    }
    return constant(all);
  }
  if (spec.experts == 0) return constant(values(spec));
  const int64_t stride = padded_width(spec.place.columns);
  all.resize(spec.experts * stride);
  for (int index = 0; index < spec.experts; ++index)
    std::ranges::copy(read_vector(files_.read(spec.expert(index))), all.begin() + index * stride);
  return constant(all);
}

std::vector<float> WeightLoader::values(const WeightSpec& spec) {
  return read_vector(files_.read(spec.place));
}

}  // namespace tandem
