#include "models/ollama_gguf.h"

#include <algorithm>

#include "base/error.h"

namespace tandem {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

// These come after the architecture's name.
constexpr Renaming kOllamaKeys[]{
    {"rope.global.freq_base", "rope.freq_base"},
    {"rope.local.freq_base", "rope.freq_base_swa"},
    {"rope.swa.freq_base", "rope.freq_base_swa"},
    {"rope.swa.dimension_count", "rope.dimension_count_swa"},
    {"rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
    {"rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
    {"rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor"},
    {"rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier"},
    {"rope.scaling_beta", "attention.temperature_scale"},
    {"norm_top_k_prob", "expert_weights_norm"},
};

// Keys that start like these are for the towers, or repeat what another key or a tensor says.
constexpr std::string_view kIdleKeys[]{
    "vision.",
    "vision_",
    "audio.",
    "mm.",
    "image_token_",
    "spatial_merge_size",
    "mrope_sections",
    "rope.mrope_",
    "rope.partial_rotary_factor",
    "rope.swa.partial_rotary_factor",
    "attention.head_dim",
    "attention.gating_type",
    "attention.layer_types",
};
constexpr std::string_view kTowerTensors[]{"v.", "a.", "mm.", "mtp.", "model.vision_tower."};

// These are the ends of tensors' names.
constexpr Renaming kOllamaTensors[]{
    {".ssm_dt", ".ssm_dt.bias"},
    {".attn_sinks", ".attn_sinks.weight"},
    {".attn_g.weight", ".attn_gate.weight"},
    {".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale"},
    {".ffn_latent_in.weight", ".ffn_latent_down.weight"},
    {".ffn_latent_out.weight", ".ffn_latent_up.weight"},
};

class OllamaTranslator {
 public:
  OllamaTranslator(const GgufHeader& header, std::vector<StoredTensor>& tensors, std::string name)
      : file_name_(header.metadata.file_name()),
        values_(header.metadata.values()),
        tensors_(tensors),
        architecture_(std::move(name)) {}

  GgufMetadata translate() && {
    if (architecture_ == "gptoss") translate_gpt_oss();
    if (architecture_ == "olmo3") become("olmo2");
    if (architecture_ == "glm4moelite") translate_glm_lite();
    if (architecture_ == "gemma3") translate_gemma3();
    if (architecture_ == "lfm2" && find_tensor("output_norm.weight") != nullptr)
      take_size("feed_forward_length", "blk.0.ffn_gate.weight", 0);
    if (find_tensor("blk.1.ffn_latent_in.weight") != nullptr)
      take_size("moe_latent_size", "blk.1.ffn_latent_in.weight", 0);
    translate_keys();
    std::erase_if(tensors_, [](const StoredTensor& tensor) { return is_tower(tensor); });
    for (const auto& [from, to] : kOllamaTensors) rename_tensors(from, to);
    return {file_name_, std::move(values_)};
  }

 private:
  using Value = GgufMetadata::Value;

  static bool is_tower(const StoredTensor& tensor) {
    return std::ranges::any_of(
        kTowerTensors, [&](std::string_view start) { return tensor.name.starts_with(start); });
  }

  [[nodiscard]] std::string key(std::string_view name) const {
    return fmt::format("{}.{}", architecture_, name);
  }
  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(key(name)); }
  [[nodiscard]] bool is(std::string_view name, const Value& value) const {
    return has(name) && values_.at(key(name)) == value;
  }
  void assume(std::string_view name, const Value& value) { values_.try_emplace(key(name), value); }
  void drop_if(std::string_view name, const Value& value) {
    if (is(name, value)) values_.erase(key(name));
  }

  void rename_key(std::string_view from, std::string_view to) {
    if (auto entry = values_.extract(key(from))) assume(to, entry.mapped());
  }

  [[nodiscard]] const StoredTensor* find_tensor(std::string_view name) const {
    const auto found = std::ranges::find(tensors_, name, &StoredTensor::name);
    return found == tensors_.end() ? nullptr : &*found;
  }

  void rename_tensors(std::string_view end, std::string_view to) {
    for (StoredTensor& tensor : tensors_) {
      if (tensor.name.ends_with(end))
        tensor.name.replace(tensor.name.size() - end.size(), end.size(), to);
    }
  }

  void take_size(std::string_view name, std::string_view tensor, size_t axis) {
    const StoredTensor* found = find_tensor(tensor);
    if (found != nullptr && axis < found->shape.size()) values_[key(name)] = found->shape[axis];
  }

  void become(std::string_view architecture) {
    const std::string prefix = key("");
    architecture_ = architecture;
    for (auto& [name, value] : std::exchange(values_, {}))
      values_[name.starts_with(prefix) ? key(name.substr(prefix.size())) : name] = std::move(value);
    values_["general.architecture"] = architecture_;
  }

  void translate_gpt_oss() {
    become("gpt-oss");
    if (find_tensor("blk.0.ffn_gate_up_exps.weight") != nullptr) {
      fail(
          "{}: this is Ollama's first layout of gpt-oss, which is not supported. Pull the model "
          "again.",
          file_name_);
    }
    if (has("feed_forward_length"))
      assume("expert_feed_forward_length", values_.at(key("feed_forward_length")));
    take_size("expert_feed_forward_length", "blk.0.ffn_gate_exps.weight", 1);
    assume("rope.scaling.type", std::string("yarn"));
    rename_tensors(".attn_out.weight", ".attn_output.weight");
    rename_tensors(".attn_out.bias", ".attn_output.bias");
    rename_tensors(".ffn_norm.weight", ".post_attention_norm.weight");
  }

  // Its two pairs of lengths are the other way round.
  void translate_glm_lite() {
    become("deepseek2");
    values_[key("attention.head_count_kv")] = int64_t{1};
    for (const std::string length : {"attention.key_length", "attention.value_length"}) {
      if (has(length) && has(length + "_mla"))
        std::swap(values_.at(key(length)), values_.at(key(length + "_mla")));
    }
  }

  void translate_gemma3() {
    const bool embeds = find_tensor("dense.0.weight") != nullptr;
    if (embeds) {
      become("gemma-embedding");
      values_.erase(key("attention.sliding_window_pattern"));
      rename_tensors("dense.0.weight", "dense_2.weight");
      rename_tensors("dense.1.weight", "dense_3.weight");
      for (StoredTensor& tensor : tensors_) {
        if (tensor.name == "norm.weight") tensor.name = "output_norm.weight";
      }
    }
    if (!embeds && !has("mm.tokens_per_image") && !has("rope.local.freq_base") &&
        !has("vision.block_count") && !values_.contains("tokenizer.ggml.add_padding_token") &&
        std::ranges::none_of(tensors_, is_tower)) {
      return;
    }
    rename_key("rope.global.freq_base", "rope.freq_base");
    assume("rope.freq_base", 1e6);
    assume("attention.layer_norm_rms_epsilon", double{1e-6F});
    // Every Gemma 3 with this context stretches its positions.
    if (is("context_length", int64_t{131072}) && !has("rope.scaling.type")) {
      assume("rope.scaling.type", std::string("linear"));
      assume("rope.scaling.factor", 8.0);
    }
  }

  void translate_keys() {
    const std::string prefix = key("");
    std::erase_if(values_, [&](const auto& entry) {
      return entry.first.starts_with(prefix) &&
             std::ranges::any_of(kIdleKeys, [&](std::string_view start) {
               return std::string_view(entry.first).substr(prefix.size()).starts_with(start);
             });
    });
    for (const auto& [from, to] : kOllamaKeys) rename_key(from, to);
    // In these, the key holds YaRN's whole factor, and not one to multiply it by.
    if ((architecture_ == "olmo2" || architecture_ == "laguna") &&
        is("rope.scaling.type", std::string("yarn"))) {
      rename_key("rope.scaling.attn_factor", "rope.scaling.yarn_attn_factor");
    }
    if (has("leading_dense_block_count")) values_.erase(key("dense_layers"));
    // Ollama writes what config.json left out as an empty value. At other values these are refused.
    const std::pair<std::string_view, Value> neutral[]{
        {"rope.scaling.type", std::string()},
        {"rope.scaling.type", std::string("default")},
        {"rope.scaling.yarn_beta_fast", 0.0},
        {"rope.scaling.yarn_beta_slow", 0.0},
        {"rope.scaling.mscale", 1.0},
        {"rope.swa.scaling.type", std::string("linear")},
        {"rope.swa.scaling.type", std::string("default")},
        {"rope.swa.scaling.factor", 1.0},
        {"attention.sink_enabled", false},
        {"attention.qk_norm", true},
        {"decoder_sparse_step", int64_t{1}}};
    for (const auto& [name, value] : neutral) drop_if(name, value);
  }

  std::string file_name_;
  GgufMetadata::Values values_;
  std::vector<StoredTensor>& tensors_;
  std::string architecture_;
};

}  // namespace

void translate_ollama_gguf(GgufHeader& header) {
  if (const std::optional<std::string> name = header.metadata.string("general.architecture"))
    header.metadata = OllamaTranslator(header, header.tensors, *name).translate();
}

}  // namespace tandem
