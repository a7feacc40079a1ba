#include "formats/tensor_map.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace tandem {
namespace {

enum class Naming : uint8_t { gguf, transformers };

std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return "[" + text + "]";
}

// Files differ in the axes of length 1 that they write.
std::vector<int64_t> without_units(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

// transformers has a convolution as [channels, 1, taps], and MLX as [channels, taps, 1].
bool is_mlx_convolution(const StoredTensor& tensor) {
  return tensor.name.ends_with("linear_attn.conv1d.weight") && tensor.shape.size() == 3 &&
         tensor.shape.back() == 1;
}

uint64_t output_bytes(const Placement& place) {
  if (place.exponents) return place.columns / 2;
  return row_bytes(place.type, place.is_vector || place.column_stride > 0 ? 1 : place.columns);
}

class Matcher {
 public:
  Matcher(ModelSettings settings, std::span<const TensorFile> files, Naming naming)
      : layout_{std::move(settings), {}},
        config_(layout_.settings.config),
        architecture_(*find_architecture(config_.architecture)),
        files_(files),
        gguf_(naming == Naming::gguf) {
    for (const TensorFile& file : files) {
      for (const StoredTensor& tensor : file.tensors) {
        has_other_towers_ |= !gguf_ && tensor.name.find(kTextTower) != std::string::npos;
        has_whole_norms_ |= !gguf_ && is_mlx_convolution(tensor);
      }
    }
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
      if (holds(part.when, config_, {})) claim_module(part, {}, "", "");
    }
    for (int i = 0; i < config_.layers; ++i) claim_layer(i);
    for (int i = 0; i < layout_.settings.unused_layers; ++i) {
      skip_all(fmt::format("blk.{}.", config_.layers + i));
    }
    if (architecture_.family == Family::qwen35) skip_all("mtp.");
    for (const std::string_view prefix : architecture_.unused_prefixes)
      skip_all(std::string(prefix));
    if (config_.encoder) {
      skip_all(output);
      skip_positions(config_.encoder->skipped_positions);
    }
    if (tied == false || unclaimed_.contains(output)) {
      layout_.tensors["output.weight"] = claim(output, {config_.vocab_size, config_.hidden_size});
    }
    const std::string divisors = "rope_freqs.weight";
    if (gguf_ && architecture_.rotary && unclaimed_.contains(divisors)) {
      layout_.tensors[divisors] =
          claim(divisors, {(config_.rotary_dim > 0 ? config_.rotary_dim : config_.head_dim) / 2});
    }
    refuse_unclaimed();
    return std::move(layout_);
  }

 private:
  static constexpr std::string_view kTextTower = "language_model.";
  static constexpr std::string_view kMlxExperts = "mlp.switch_mlp.";

  struct Listed {
    size_t file;
    const StoredTensor* tensor;
  };

  void list(size_t file, const StoredTensor& tensor) {
    std::string_view name = tensor.name;
    if (has_other_towers_ && !name.starts_with("lm_head.")) {
      const size_t start = name.find(kTextTower);
      if (start == std::string_view::npos) return;
      name.remove_prefix(start + kTextTower.size());
    }
    if (!gguf_ && name.starts_with(architecture_.transformers_prefix)) {
      name.remove_prefix(architecture_.transformers_prefix.size());
    }
    const auto ends_name = [&](std::string_view suffix) { return name.ends_with(suffix); };
    if (std::ranges::any_of(architecture_.unused_suffixes, ends_name)) return;
    std::string usual(name);
    for (const auto& [synonym, spelling] : architecture_.synonyms) {
      const size_t at = gguf_ ? std::string::npos : usual.find(synonym);
      if (at != std::string::npos) usual.replace(at, synonym.size(), spelling);
    }
    const auto [other, added] = unclaimed_.emplace(usual, Listed{file, &tensor});
    if (!added) {
      fail_corrupt(files_[file].name, fmt::format("the tensor '{}' is also in {}", printable(name),
                                                  files_[other->second.file].name));
    }
  }

  void skip_positions(int count) {
    if (count == 0) return;
    Placement& table = layout_.tensors.at("position_embd.weight");
    table = table.part(count, config_.context_length);
  }

  void skip_all(const std::string& prefix) {
    auto next = unclaimed_.lower_bound(prefix);
    while (next != unclaimed_.end() && next->first.starts_with(prefix))
      next = unclaimed_.erase(next);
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

  Listed take(const std::string& name, const std::vector<int64_t>& shape) {
    const auto node = unclaimed_.extract(name);
    if (!node) {
      fail(
          "{}: the configuration calls for the tensor '{}', which the weights lack. Download or "
          "convert the model again.",
          layout_.settings.file_name, name);
    }
    const StoredTensor& tensor = *node.mapped().tensor;
    // Blocks run along the last axis, so that one has to stay where it is.
    if (without_units(tensor.shape) != without_units(shape) ||
        (tensor.type && shape.back() % block_values(*tensor.type) != 0)) {
      fail(
          "{}: the tensor '{}' has shape {}, but the configuration calls for {}. Download or "
          "convert the model again.",
          files_[node.mapped().file].name, tensor.name, shape_text(tensor.shape),
          shape_text(shape));
    }
    return node.mapped();
  }

  // All axes but the last make up the rows. A vector's make up its one row.
  Placement claim(const std::string& name, const std::vector<int64_t>& shape,
                  bool is_vector = false) {
    is_vector |= shape.size() == 1;
    const auto [file, tensor] = take(name, shape);
    if (!tensor->type || (is_vector && is_quantized(*tensor->type))) {
      fail("{}: the tensor '{}' has type {}, which is not supported there. Use F32, F16 or BF16.",
           files_[file].name, tensor->name, printable(tensor->type_name));
    }
    const int64_t values = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    return {.stored_name = tensor->name,
            .file = file,
            .offset = tensor->offset,
            .type = *tensor->type,
            .rows = is_vector ? 1 : values / shape.back(),
            .columns = is_vector ? values : shape.back(),
            .is_vector = is_vector};
  }

  static Placement transposed(Placement place) {
    std::swap(place.rows, place.columns);
    place.column_stride = place.rows;
    return place;
  }

  void claim_module(const Module& part, const LayerShape& layer, const std::string& prefix,
                    const std::string& stored_prefix) {
    const std::string name = prefix + std::string(part.gguf_name);
    const std::string stored = stored_prefix + std::string(stored_name(part));
    const char* suffix = part.whole_names ? "" : ".weight";
    const int64_t rows = width_of(part.rows, config_, layer);
    const int64_t columns = width_of(part.columns, config_, layer);
    const bool is_vector = part.rows == Width::one;
    const int interleaved_head = gguf_ && part.interleaved_in_gguf ? layer.head_dim : 0;

    Placement& weight = layout_.tensors[name + suffix];
    if (!gguf_ && part.in_transformers == Stored::transposed) {
      weight = transposed(claim(stored + suffix, {columns, rows}));
    } else {
      weight =
          claim(stored + suffix, is_vector ? std::vector{columns} : std::vector{rows, columns});
    }
    weight.interleaved_head = interleaved_head;
    const bool is_whole = has_whole_norms_ && part.in_transformers == Stored::less_one;
    if (!gguf_ && !is_whole) weight.stored = part.in_transformers;

    if (wants(part.bias).value_or(unclaimed_.contains(stored + ".bias"))) {
      Placement& bias = layout_.tensors[name + ".bias"];
      bias = claim(stored + ".bias", {is_vector ? columns : rows});
      bias.interleaved_head = interleaved_head;
    }
  }

  void claim_layer(int index) {
    const LayerShape& layer = config_.shapes[index];
    const std::string prefix = fmt::format("blk.{}.", index);
    const std::string stored_prefix =
        gguf_ ? prefix : fmt::format("{}{}.", architecture_.transformers_layers, index);
    for (const Module& part : architecture_.layer) {
      const std::string stored = fmt::format("{}{}.", stored_prefix, stored_name(part));
      if (layer.shares_kv && part.when == When::owns_kv) skip_all(stored);
      if (!holds(part.when, config_, layer) ||
          (part.gguf_name == "attn_v" && config_.windows[index] == 0 &&
           !layout_.settings.global_values.value_or(unclaimed_.contains(stored + "weight")))) {
        continue;
      }
      claim_module(part, layer, prefix, stored_prefix);
      for (const char* suffix : {".weight", ".bias"}) split_fused(part, layer, prefix, suffix);
    }
    if (layer.sparse) claim_experts(prefix, stored_prefix);
  }

  void split_fused(const Module& part, const LayerShape& layer, const std::string& prefix,
                   const char* suffix) {
    if (part.rows != Width::qkv && part.rows != Width::gated_queries) return;
    const auto node =
        layout_.tensors.extract(fmt::format("{}{}{}", prefix, part.gguf_name, suffix));
    if (!node) return;
    const auto add = [&](const char* name, int64_t first, int64_t count, int64_t run) {
      layout_.tensors[prefix + name + suffix] = node.mapped().part(first, count, run);
    };
    const int64_t queries = width_of(Width::queries, config_, layer);
    const int64_t keys = width_of(Width::keys, config_, layer);
    if (part.rows == Width::gated_queries) {
      add("attn_q", 0, queries, layer.head_dim);
      add("attn_gate", layer.head_dim, queries, layer.head_dim);
      return;
    }
    add("attn_q", 0, queries, 0);
    add("attn_k", queries, keys, 0);
    add("attn_v", queries + keys, keys, 0);
  }

  // MXFP4 as two tensors of bytes.
  Placement claim_blocks(const std::string& name, int64_t rows, int64_t columns) {
    const int64_t experts = config_.experts.count;
    const int64_t blocks = columns / block_values(DType::mxfp4);
    const auto bytes = [&](const char* suffix, const std::vector<int64_t>& shape, uint64_t each) {
      const Listed listed = take(name + suffix, shape);
      if (listed.tensor->type_name != "U8" || columns % block_values(DType::mxfp4) != 0 ||
          listed.tensor->bytes != experts * rows * blocks * each) {
        fail_corrupt(files_[listed.file].name,
                     fmt::format("the tensor '{}' is not the bytes of MXFP4", listed.tensor->name));
      }
      return listed;
    };
    const Listed codes = bytes("_blocks", {experts, rows, blocks, 16}, 16);
    const Listed exponents = bytes("_scales", {experts, rows, blocks}, 1);
    return {.stored_name = codes.tensor->name,
            .file = codes.file,
            .offset = codes.tensor->offset,
            .type = DType::mxfp4,
            .rows = experts * rows,
            .columns = columns,
            .exponents = {{exponents.file, exponents.tensor->offset}}};
  }

  // Each expert's part of a stacked tensor, which is a bias if `columns` is 0.
  std::vector<Placement> claim_stack(const std::string& name, int64_t rows, int64_t columns) {
    const int64_t experts = config_.experts.count;
    const bool in_blocks = !gguf_ && unclaimed_.contains(name + "_blocks") && columns > 0;
    const bool turned =
        !gguf_ && architecture_.family == Family::gpt_oss && !in_blocks && columns > 0;
    const Placement all = in_blocks      ? claim_blocks(name, rows, columns)
                          : columns == 0 ? claim(name, {experts, rows}, true)
                          : turned       ? claim(name, {experts, columns, rows})
                                         : claim(name, {experts, rows, columns});
    const int64_t each = all.outputs() / experts;
    std::vector<Placement> parts;
    for (int64_t first = 0; first < all.outputs(); first += each) {
      parts.push_back(turned ? transposed(all.part(first, each)) : all.part(first, each));
    }
    return parts;
  }

  void claim_stacked_experts(const std::string& prefix, const std::string& stored_prefix,
                             bool biases) {
    const int64_t inner = config_.experts.ffn_size;
    const int64_t width = config_.hidden_size;
    const char* suffix = biases ? "bias" : "weight";
    const bool is_mlx = stored_prefix.ends_with(kMlxExperts);
    const auto stored = [&](const char* role) {
      if (is_mlx) return fmt::format("{}{}_proj.{}", stored_prefix, role, suffix);
      return gguf_ ? fmt::format("{}ffn_{}_exps.{}", stored_prefix, role, suffix)
                   : fmt::format("{}{}_proj{}", stored_prefix, role, biases ? "_bias" : "");
    };
    const auto claim_role = [&](const char* role, int64_t rows, int64_t columns) {
      return claim_stack(stored(role), rows, biases ? 0 : columns);
    };
    const auto add = [&](const char* role, const std::vector<Placement>& experts, int64_t first,
                         int64_t count, int64_t run) {
      for (size_t index = 0; index < experts.size(); ++index) {
        layout_.tensors[fmt::format("{}ffn_{}.{}.{}", prefix, role, index, suffix)] =
            experts[index].part(first, count, run);
      }
    };
    add("down", claim_role("down", width, inner), 0, width, 0);
    if ((gguf_ || is_mlx) && !unclaimed_.contains(stored("gate_up"))) {
      for (const char* role : {"gate", "up"})
        add(role, claim_role(role, inner, width), 0, inner, 0);
      return;
    }
    const std::vector<Placement> both = claim_role("gate_up", 2 * inner, width);
    const int64_t run = !gguf_ && architecture_.family == Family::gpt_oss ? 1 : inner;
    add("gate", both, 0, inner, run < inner ? run : 0);
    add("up", both, run, inner, run < inner ? run : 0);
  }

  void claim_experts(const std::string& prefix, std::string stored_prefix) {
    const bool is_mlx =
        unclaimed_.contains(fmt::format("{}{}down_proj.weight", stored_prefix, kMlxExperts));
    if (!gguf_) stored_prefix += is_mlx ? kMlxExperts : architecture_.transformers_experts;
    if (gguf_ || !unclaimed_.contains(stored_prefix + "0.down_proj.weight")) {
      claim_stacked_experts(prefix, stored_prefix, false);
    } else {
      const int64_t inner = config_.experts.ffn_size;
      const int64_t width = config_.hidden_size;
      for (int index = 0; index < config_.experts.count; ++index) {
        for (const std::string_view role : {"gate", "up", "down"}) {
          layout_.tensors[fmt::format("{}ffn_{}.{}.weight", prefix, role, index)] =
              claim(fmt::format("{}{}.{}_proj.weight", stored_prefix, index, role),
                    role == "down" ? std::vector{width, inner} : std::vector{inner, width});
        }
      }
    }
    if (architecture_.family == Family::gpt_oss) claim_stacked_experts(prefix, stored_prefix, true);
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
  bool has_other_towers_ = false;  // For images or sound. Only the text model's tensors count.
  // MLX adds the 1 to Qwen3.5's norms when it turns the convolutions, and nothing else says so.
  bool has_whole_norms_ = false;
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

uint64_t Placement::extent() const {
  const uint64_t spanned = (stored_output(outputs() - 1) + 1) * output_bytes(*this);
  return column_stride == 0 ? spanned : spanned + row_bytes(type, (columns - 1) * column_stride);
}

Placement Placement::part(int64_t first, int64_t count, int64_t in_runs_of) const {
  Placement piece = *this;
  (is_vector ? piece.columns : piece.rows) = count;
  piece.run = in_runs_of;
  piece.offset += first * output_bytes(*this);
  if (exponents) piece.exponents->offset += first * columns / block_values(type);
  return piece;
}

ModelLayout map_safetensors(ModelSettings settings, std::span<const TensorFile> files) {
  return Matcher(std::move(settings), files, Naming::transformers).match();
}

ModelLayout map_gguf(std::vector<GgufHeader> parts) {
  check_split(parts);
  std::vector<TensorFile> files;
  int64_t vocab_size = 0;
  bool has_classifier = false;
  for (GgufHeader& part : parts) {
    for (const StoredTensor& tensor : part.tensors) {
      if (tensor.name == "token_embd.weight") vocab_size = tensor.shape.front();
      has_classifier |= tensor.name == "cls.output.weight";
    }
    files.push_back({part.metadata.file_name(), std::move(part.tensors)});
  }
  ModelSettings settings = settings_from_gguf(parts.front().metadata, vocab_size);
  // Most rerankers' files do not say that they are.
  if (std::optional<EncoderConfig>& encoder = settings.config.encoder; encoder && has_classifier) {
    encoder->ranks = true;
    encoder->pooling = {Pooling::first};
    encoder->pooling_is_assumed = false;
  }
  return Matcher(std::move(settings), files, Naming::gguf).match();
}

}  // namespace tandem
