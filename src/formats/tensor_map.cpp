#include "formats/tensor_map.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace tandem {
namespace {

// These say how a GPU would round activations and the KV cache. tandem has its own ways to do so.
constexpr std::array kActivationSuffixes{
    ".input_scale",      "_input_scale",      ".input_global_scale",
    ".input_zero_point", ".input_scale_ub",   ".output_scale",
    ".activation_scale", "_activation_scale", ".q_scale",
    ".k_scale",          ".v_scale",          ".kv_scale",
    ".prob_scale",       ".k_zero_point",     ".v_zero_point"};

}  // namespace

TensorMap::TensorMap(std::span<const TensorList> files, std::string config_name)
    : files_(files), config_name_(std::move(config_name)) {
  for (size_t file = 0; file < files.size(); ++file) {
    for (const StoredTensor& tensor : files[file].tensors) add(tensor.name, {file, &tensor});
  }
}

void TensorMap::add(std::string name, const Listed& listed) {
  const auto [other, added] = tensors_.emplace(std::move(name), listed);
  if (added) return;
  fail_corrupt(files_[listed.file].file_name,
               fmt::format("the tensor '{}' is also in {}", printable(listed.tensor->name),
                           files_[other->second.file].file_name));
}

FileTensor TensorMap::extract(std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    if (const auto node = tensors_.extract(name)) return {node.mapped().file, node.mapped().tensor};
  }
  return {};
}

void TensorMap::join_quantized(const std::optional<Quantization>& quantization) {
  quantization_ = quantization.value_or(Quantization{});
  std::vector<std::string> candidates;
  for (const auto& [name, listed] : tensors_) {
    const bool is_weight = name.ends_with(".weight") || name.ends_with("_proj");
    if (name.ends_with(".qweight") || name.ends_with(".weight_packed") ||
        (is_weight && !listed.tensor->type)) {
      candidates.push_back(name);
    }
  }
  for (const std::string& stored : candidates) {
    // The shards of one table may share its scale.
    const size_t shard = stored.rfind(".shard_");
    const auto shared = tensors_.find(stored.substr(0, shard) + ".weight_scale");
    if (shard == std::string::npos || shared == tensors_.end()) continue;
    add(stored + "_scale", shared->second);
    shared->second.claimed = true;
  }
  for (const std::string& stored : candidates) {
    // A stack of experts is a parameter of its own, as "experts.down_proj".
    const bool is_stack = stored.ends_with("_proj");
    const std::string module = is_stack ? stored + "_" : stored.substr(0, stored.rfind('.') + 1);
    const std::string name = is_stack ? stored : module + "weight";
    const FileTensor codes = extract({stored});
    const Companions companions{.scales = extract({name + "_scale_inv", name + "_scale",
                                                   module + "weight_scale", module + "scales"}),
                                .zeros = extract({name + "_zero_point", module + "qzeros"}),
                                .biases = extract({module + "biases"}),
                                .column_groups = extract({name + "_g_idx", module + "g_idx"}),
                                .global_scale = extract({module + "weight_scale_2"}),
                                .global_divisor = extract({name + "_global_scale"})};
    extract({name + "_shape"});
    const bool is_quantized =
        companions.scales || name != stored || codes.tensor->type_name.starts_with("F8_");
    add(name,
        {codes.file, codes.tensor, false, is_quantized ? std::optional(companions) : std::nullopt});
    // AutoGPTQ gives a bias of zeros to each layer that had none.
    if (stored.ends_with(".qweight") && quantization_.method == Quantization::Method::gptq)
      skip_prefix(module + "bias");
  }
  if (candidates.empty() && !quantization) return;
  for (const char* suffix : kActivationSuffixes) skip_suffix(suffix);
}

void TensorMap::change_names(const auto& change) {
  for (const auto& [before, listed] : std::exchange(tensors_, {})) {
    std::string name = before;
    if (change(name)) add(std::move(name), listed);
  }
}

void TensorMap::strip_prefix(std::string_view prefix) {
  change_names([&](std::string& name) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    return true;
  });
}

void TensorMap::rename(std::string_view from, std::string_view to) {
  change_names([&](std::string& name) {
    if (const size_t at = name.find(from); at != std::string::npos)
      name.replace(at, from.size(), to);
    return true;
  });
}

void TensorMap::keep_below(std::string_view marker, std::string_view kept) {
  const auto is_marked = [&](const auto& entry) {
    return entry.first.find(marker) != std::string::npos;
  };
  if (std::ranges::none_of(tensors_, is_marked)) return;
  change_names([&](std::string& name) {
    const size_t at = name.find(marker);
    if (at == std::string::npos) return name.starts_with(kept);
    name.erase(0, at + marker.size());
    return true;
  });
}

void TensorMap::skip_prefix(std::string_view prefix) {
  for (auto next = tensors_.lower_bound(prefix);
       next != tensors_.end() && next->first.starts_with(prefix); ++next) {
    next->second.claimed = true;
  }
}

void TensorMap::skip_suffix(std::string_view suffix) {
  for (auto& [name, listed] : tensors_) listed.claimed |= name.ends_with(suffix);
}

const StoredTensor* TensorMap::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second.tensor;
}

bool TensorMap::is_joined(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found != tensors_.end() && found->second.companions;
}

void TensorMap::report(const std::string& fault) {
  if (!defers_faults_) throw Error(fault);
  if (fault_.empty()) fault_ = fault;
}

void TensorMap::check_claims() const {
  if (has_fault()) throw Error(fault_);
}

const TensorMap::Listed* TensorMap::take(const std::string& name,
                                         const std::vector<int64_t>& shape) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    report(fmt::format(
        "{}: the configuration calls for the tensor '{}', which the weights lack. Download or "
        "convert the model again.",
        config_name_, name));
    return nullptr;
  }
  Listed& listed = found->second;
  listed.claimed = true;
  if (listed.companions) return &listed;
  const StoredTensor& tensor = *listed.tensor;
  // Blocks run along the last axis, so that one has to stay where it is.
  if (same_but_for_units(tensor.shape, shape) &&
      (!tensor.type || shape.back() % block_values(*tensor.type) == 0)) {
    return &listed;
  }
  report(fmt::format(
      "{}: the tensor '{}' has shape [{}], but the configuration calls for [{}]. Download or "
      "convert the model again.",
      files_[listed.file].file_name, printable(tensor.name), fmt::join(tensor.shape, ", "),
      fmt::join(shape, ", ")));
  return nullptr;
}

void TensorMap::pack(Placement& place, FileTensor codes, const Companions& companions,
                     const std::vector<int64_t>& shape) {
  try {
    place.packing =
        std::make_shared<Packing>(find_packing(codes, companions, quantization_, shape));
  } catch (const Error& error) {
    report(fmt::format("{}: {}", files_[codes.file].file_name, error.what()));
    return;
  }
  place.stored_name = codes.tensor->name;
  place.file = codes.file;
  place.offset = codes.tensor->offset;
  if (!place.packing->act_order) place.type = place.packing->exact_type.value_or(DType::f32);
}

Placement TensorMap::claim(const std::string& name, const std::vector<int64_t>& shape,
                           bool is_vector) {
  is_vector |= shape.size() == 1;
  const int64_t values = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  Placement place{.stored_name = name,
                  .rows = is_vector ? 1 : values / shape.back(),
                  .columns = is_vector ? values : shape.back(),
                  .is_vector = is_vector};
  const Listed* listed = take(name, shape);
  if (listed == nullptr) return place;
  const StoredTensor& tensor = *listed->tensor;
  if (listed->companions && !is_vector) {
    pack(place, {listed->file, &tensor}, *listed->companions, shape);
    return place;
  }
  if (!tensor.type || listed->companions || (is_vector && is_quantized(*tensor.type))) {
    report(fmt::format(
        "{}: the tensor '{}' has type {}, which is not supported there. Use F32, F16 or BF16.",
        files_[listed->file].file_name, printable(tensor.name), printable(tensor.type_name)));
    return place;
  }
  place.stored_name = tensor.name;
  place.file = listed->file;
  place.offset = tensor.offset;
  place.type = *tensor.type;
  return place;
}

Placement TensorMap::claim_mxfp4(const std::string& name, int64_t count, int64_t rows,
                                 int64_t columns) {
  constexpr int64_t kCodeBytes = 16;  // Bytes of codes in a block.
  const int64_t blocks = columns / block_values(DType::mxfp4);
  const auto bytes = [&](const char* suffix, const std::vector<int64_t>& shape, uint64_t each) {
    const Listed* listed = take(name + suffix, shape);
    if (listed != nullptr &&
        (listed->tensor->type_name != "U8" || columns % block_values(DType::mxfp4) != 0 ||
         listed->tensor->bytes != count * rows * blocks * each)) {
      fail_corrupt(files_[listed->file].file_name,
                   fmt::format("the tensor '{}' is not the bytes of MXFP4",
                               printable(listed->tensor->name)));
    }
    return listed;
  };
  const Listed* codes = bytes("_blocks", {count, rows, blocks, kCodeBytes}, kCodeBytes);
  const Listed* exponents = bytes("_scales", {count, rows, blocks}, 1);
  Placement place{.stored_name = name, .rows = count * rows, .columns = columns};
  if (codes == nullptr || exponents == nullptr) return place;
  // Joining the last two axes gives the shape that other writers of MXFP4 use.
  StoredTensor flat = *codes->tensor;
  flat.shape = {count, rows, blocks * kCodeBytes};
  Companions companions;
  companions.scales = {exponents->file, exponents->tensor};
  pack(place, {codes->file, &flat}, companions, {count, rows, columns});
  return place;
}

Placement TensorMap::claim_integers(const std::string& name, int64_t count) {
  Placement place{.stored_name = name, .rows = 1, .columns = 2 * count, .is_vector = true};
  const Listed* listed = take(name, {count});
  if (listed == nullptr) return place;
  if (listed->tensor->type_name != "I64" || listed->tensor->bytes != count * sizeof(int64_t)) {
    fail_corrupt(files_[listed->file].file_name,
                 fmt::format("the tensor '{}' is not of I64", printable(listed->tensor->name)));
  }
  place.file = listed->file;
  place.offset = listed->tensor->offset;
  return place;
}

void TensorMap::refuse_unclaimed(std::string_view model) const {
  for (const auto& [name, listed] : tensors_) {
    if (listed.claimed) continue;
    fail(
        "{}: the tensor '{}' has no place in {} of this configuration, so it is not supported. Use "
        "a model without it.",
        files_[listed.file].file_name, printable(listed.tensor->name), model);
  }
}

}  // namespace tandem
