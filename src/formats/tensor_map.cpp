#include "formats/tensor_map.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/architectures.h"

namespace tandem {
namespace {

enum class Naming : uint8_t { gguf, transformers };

std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return "[" + text + "]";
}

class Matcher {
 public:
  Matcher(ModelSettings settings, std::span<const TensorFile> files, Naming naming)
      : layout_{std::move(settings), {}},
        config_(layout_.settings.config),
        architecture_(*find_architecture(config_.architecture)),
        files_(files),
        gguf_(naming == Naming::gguf) {
    for (size_t file = 0; file < files.size(); ++file) {
      for (const StoredTensor& tensor : files[file].tensors) list(file, tensor);
    }
  }

  ModelLayout match() && {
    const std::optional<bool> tied = layout_.settings.tied;
    const std::string output = gguf_ ? "output.weight" : "lm_head.weight";
    for (const Module& part : architecture_.outer) {
      const std::string stored = std::string(stored_name(part)) + ".weight";
      // Of two tied tensors, some writers keep the output.
      if (part.gguf_name == "token_embd" && tied == true && !unclaimed_.contains(stored)) {
        if (auto node = unclaimed_.extract(output)) unclaimed_.emplace(stored, node.mapped());
      }
      claim_module(part, "", "");
    }
    for (int i = 0; i < config_.layers; ++i) {
      const std::string prefix = fmt::format("blk.{}.", i);
      const std::string stored_prefix =
          gguf_ ? prefix : fmt::format("{}{}.", architecture_.transformers_layers, i);
      for (const Module& part : architecture_.layer) claim_module(part, prefix, stored_prefix);
      split_fused(prefix, ".weight");
      split_fused(prefix, ".bias");
    }
    if (tied == false || unclaimed_.contains(output)) {
      layout_.tensors["output.weight"] = claim(output, {config_.vocab_size, config_.hidden_size});
    }
    const std::string divisors = "rope_freqs.weight";
    if (gguf_ && architecture_.rotary && unclaimed_.contains(divisors)) {
      layout_.tensors[divisors] = claim(divisors, {config_.head_dim / 2});
    }
    refuse_unclaimed();
    return std::move(layout_);
  }

 private:
  struct Listed {
    size_t file;
    const StoredTensor* tensor;
  };

  void list(size_t file, const StoredTensor& tensor) {
    std::string_view name = tensor.name;
    if (!gguf_ && name.starts_with(architecture_.transformers_prefix)) {
      name.remove_prefix(architecture_.transformers_prefix.size());
    }
    const auto ends_name = [&](std::string_view suffix) { return name.ends_with(suffix); };
    if (std::ranges::any_of(architecture_.unused_suffixes, ends_name)) return;
    const auto [other, added] = unclaimed_.emplace(name, Listed{file, &tensor});
    if (!added) {
      fail_corrupt(files_[file].name, fmt::format("the tensor '{}' is also in {}", printable(name),
                                                  files_[other->second.file].name));
    }
  }

  [[nodiscard]] std::string_view stored_name(const Module& part) const {
    return gguf_ ? part.gguf_name : part.transformers_name;
  }

  // Empty if the file may have it or not.
  [[nodiscard]] std::optional<bool> wants(Bias bias) const {
    if (bias == Bias::attention_bias) return layout_.settings.attention_bias;
    if (bias == Bias::mlp_bias) return layout_.settings.mlp_bias;
    return bias == Bias::always;
  }

  Placement claim(const std::string& name, const std::vector<int64_t>& shape) {
    const auto node = unclaimed_.extract(name);
    if (!node) {
      fail(
          "{}: the configuration calls for the tensor '{}', which the weights lack. Download or "
          "convert the model again.",
          layout_.settings.file_name, name);
    }
    const std::string& file_name = files_[node.mapped().file].name;
    const StoredTensor& tensor = *node.mapped().tensor;
    if (!tensor.type || (shape.size() == 1 && is_quantized(*tensor.type))) {
      fail("{}: the tensor '{}' has type {}, which is not supported there. Use F32, F16 or BF16.",
           file_name, tensor.name, printable(tensor.type_name));
    }
    if (tensor.shape != shape) {
      fail(
          "{}: the tensor '{}' has shape {}, but the configuration calls for {}. Download or "
          "convert the model again.",
          file_name, tensor.name, shape_text(tensor.shape), shape_text(shape));
    }
    return {.stored_name = tensor.name,
            .file = node.mapped().file,
            .offset = tensor.offset,
            .type = *tensor.type,
            .rows = shape.size() == 1 ? 1 : shape.front(),
            .columns = shape.back()};
  }

  void claim_module(const Module& part, const std::string& prefix,
                    const std::string& stored_prefix) {
    const std::string name = prefix + std::string(part.gguf_name);
    const std::string stored = stored_prefix + std::string(stored_name(part));
    const int64_t rows = width_of(part.rows, config_);
    const int64_t columns = width_of(part.columns, config_);
    const bool is_vector = part.rows == Width::one;
    const int interleaved_head = gguf_ && part.interleaved_in_gguf ? config_.head_dim : 0;

    Placement& weight = layout_.tensors[name + ".weight"];
    if (!gguf_ && part.transposed_in_transformers) {
      weight = claim(stored + ".weight", {columns, rows});
      std::swap(weight.rows, weight.columns);
      weight.column_stride = rows;
    } else {
      weight =
          claim(stored + ".weight", is_vector ? std::vector{columns} : std::vector{rows, columns});
    }
    weight.interleaved_head = interleaved_head;

    if (wants(part.bias).value_or(unclaimed_.contains(stored + ".bias"))) {
      Placement& bias = layout_.tensors[name + ".bias"];
      bias = claim(stored + ".bias", {is_vector ? columns : rows});
      bias.interleaved_head = interleaved_head;
    }
  }

  void split_fused(const std::string& prefix, std::string_view suffix) {
    const auto fused = layout_.tensors.extract(fmt::format("{}attn_qkv{}", prefix, suffix));
    if (!fused) return;
    Placement piece = fused.mapped();
    const bool is_bias = suffix == ".bias";
    const size_t output_bytes =
        row_bytes(piece.type, is_bias || piece.column_stride > 0 ? 1 : piece.columns);
    for (const char letter : {'q', 'k', 'v'}) {
      const int64_t outputs = width_of(letter == 'q' ? Width::queries : Width::keys, config_);
      (is_bias ? piece.columns : piece.rows) = outputs;
      layout_.tensors[fmt::format("{}attn_{}{}", prefix, letter, suffix)] = piece;
      piece.offset += outputs * output_bytes;
    }
  }

  void refuse_unclaimed() const {
    if (unclaimed_.empty()) return;
    const Listed& first = unclaimed_.begin()->second;
    fail(
        "{}: the tensor '{}' has no place in a {} model of this configuration, so it is not "
        "supported. Use a model without it.",
        files_[first.file].name, printable(first.tensor->name), architecture_.name);
  }

  ModelLayout layout_;
  const ModelConfig& config_;
  const Architecture& architecture_;
  std::span<const TensorFile> files_;
  bool gguf_;
  std::map<std::string, Listed> unclaimed_;
};

void check_split(std::span<const GgufHeader> parts) {
  const int64_t count = std::ssize(parts);
  for (int64_t i = 0; i < count; ++i) {
    const GgufMetadata& metadata = parts[i].metadata;
    // A merged file says 0.
    const int64_t stated = std::max<int64_t>(metadata.integer("split.count").value_or(1), 1);
    if (stated != count || metadata.integer("split.no").value_or(0) != i) {
      fail(
          "{}: its name makes it part {} of {}, but its keys 'split.no' and 'split.count' "
          "disagree. Keep the names NAME-00001-of-{:05}.gguf and so on.",
          metadata.file_name(), i + 1, count, stated);
    }
  }
}

}  // namespace

ModelLayout map_safetensors(ModelSettings settings, std::span<const TensorFile> files) {
  return Matcher(std::move(settings), files, Naming::transformers).match();
}

ModelLayout map_gguf(std::vector<GgufHeader> parts) {
  check_split(parts);
  std::vector<TensorFile> files;
  int64_t vocab_size = 0;
  for (GgufHeader& part : parts) {
    for (const StoredTensor& tensor : part.tensors) {
      if (tensor.name == "token_embd.weight") vocab_size = tensor.shape.front();
    }
    files.push_back({part.metadata.file_name(), std::move(part.tensors)});
  }
  return Matcher(settings_from_gguf(parts.front().metadata, vocab_size), files, Naming::gguf)
      .match();
}

}  // namespace tandem
