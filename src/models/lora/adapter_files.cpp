#include "models/lora/adapter_files.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "json/value.h"
#include "tandem/kernel_pack.h"
#include "text/tokenizer/regex.h"

namespace tandem {
namespace {

constexpr std::string_view kMergeIt = "Merge the adapter into its model, and serve that.";
constexpr std::string_view kPeftPrefix = "base_model.model.";

// Each of these settings changes the result unless it has this value.
constexpr std::pair<std::string_view, std::string_view> kPlainLora[]{
    {"peft_type", R"("LORA")"},
    {"bias", R"("none")"},
    {"use_dora", "false"},
    {"lora_bias", "false"},
    {"use_qalora", "false"},
    {"use_bdlora", "false"},
    {"modules_to_save", "null"},
    {"layer_replication", "null"},
    {"alora_invocation_tokens", "null"},
    {"trainable_token_indices", "null"},
    {"target_parameters", "null"},
    {"arrow_config", "null"}};

void check_peft_settings(const JsonValue& config) {
  for (const auto& [key, plain] : kPlainLora) {
    if (!config[key].is_unset_or(plain)) config[key].refuse(kMergeIt);
  }
  // The other ways to start, such as PiSSA, change the model's own weights.
  constexpr std::string_view kHarmlessStarts[]{"true", "false", R"("gaussian")", R"("eva")",
                                               R"("orthogonal")"};
  const JsonValue start = config["init_lora_weights"];
  if (std::ranges::none_of(kHarmlessStarts, [&](auto text) { return start.is_unset_or(text); }))
    start.refuse(kMergeIt);
}

// The keys of `alpha_pattern` are regular expressions for the end of a module's name.
double peft_alpha(const JsonValue& config, std::string_view module) {
  constexpr double kUsualAlpha = 8;
  if (module.starts_with(kPeftPrefix)) module.remove_prefix(kPeftPrefix.size());
  for (const auto& [pattern, alpha] : config["alpha_pattern"].members()) {
    bool matches = false;
    Regex(fmt::format(R"(\A(?:.*\.)?(?:{})\z)", pattern))
        .for_each_match(module, [&](size_t /*begin*/, size_t /*end*/) { matches = true; });
    if (matches) return alpha.number().value_or(kUsualAlpha);
  }
  return config["lora_alpha"].number().value_or(kUsualAlpha);
}

void pair_tensors(std::span<const StoredTensor> tensors, std::string_view a_ending,
                  std::string_view b_ending, AdapterFiles& adapter) {
  for (const StoredTensor& tensor : tensors) {
    const bool is_a = tensor.name.ends_with(a_ending);
    if ((!is_a && !tensor.name.ends_with(b_ending)) || tensor.shape.size() != 2 || !tensor.type) {
      fail("{}: the tensor '{}' is not supported, since it is no low-rank factor of a matrix. {}",
           adapter.name, printable(tensor.name, 200), kMergeIt);
    }
    AdapterFiles::Module& module =
        adapter.modules[tensor.name.substr(0, tensor.name.size() - a_ending.size())];
    (is_a ? module.a : module.b) = {.stored_name = tensor.name,
                                    .offset = tensor.offset,
                                    .type = *tensor.type,
                                    .rows = tensor.shape[0],
                                    .columns = tensor.shape[1]};
  }
  if (adapter.modules.empty()) fail("{} has no tensors. Save the adapter again.", adapter.name);
  for (const auto& [name, module] : adapter.modules) {
    if (module.a.rows == 0 || module.a.rows != module.b.columns) {
      fail("{}: the two factors of '{}' do not fit each other. Save the adapter again.",
           adapter.name, printable(name, 200));
    }
    if (module.a.rows > TANDEM_MAX_ADAPTER_RANK) {
      fail("{}: '{}' has the rank {}, and the limit is {}. {}", adapter.name, printable(name, 200),
           module.a.rows, int{TANDEM_MAX_ADAPTER_RANK}, kMergeIt);
    }
  }
}

void read_peft_adapter(const std::filesystem::path& folder, AdapterFiles& adapter) {
  for (const std::string_view file : {kAdapterConfig, kAdapterWeights}) {
    if (is_listed(folder / file)) continue;
    fail(
        "{}: the folder has no {}. Name a folder that PEFT saved with safetensors, or a GGUF "
        "adapter.",
        adapter.name, file);
  }
  const JsonValue config = JsonValue::read(folder / kAdapterConfig);
  check_peft_settings(config);
  pair_tensors(adapter.files.add_safetensors(folder / kAdapterWeights).tensors, ".lora_A.weight",
               ".lora_B.weight", adapter);
  const bool is_rank_stabilized = config["use_rslora"].boolean().value_or(false);
  for (auto& [name, module] : adapter.modules) {
    const auto rank = static_cast<double>(module.a.rows);
    module.scale = peft_alpha(config, name) / (is_rank_stabilized ? std::sqrt(rank) : rank);
  }
}

void read_gguf_adapter(const std::filesystem::path& file, AdapterFiles& adapter) {
  const auto [metadata, tensors] = adapter.files.add_gguf(file);
  adapter.gguf_architecture = metadata.string("general.architecture").value_or("");
  if (metadata.string("adapter.type") != "lora" || adapter.gguf_architecture.empty())
    fail("{} is no LoRA adapter. Name one that llama.cpp's convert_lora_to_gguf.py wrote.",
         adapter.name);
  if (constexpr std::string_view kKey = "adapter.alora.invocation_tokens"; metadata.has(kKey))
    fail("{}: '{}' is not supported. {}", adapter.name, kKey, kMergeIt);
  pair_tensors(tensors, ".weight.lora_a", ".weight.lora_b", adapter);
  const double alpha = metadata.number("adapter.lora.alpha").value_or(0);
  for (auto& [name, module] : adapter.modules)
    module.scale = alpha == 0 ? 1 : alpha / static_cast<double>(module.a.rows);
}

}  // namespace

AdapterFiles::AdapterFiles(const std::filesystem::path& path) : name(path.string()) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    read_peft_adapter(path, *this);
  } else if (path.extension() == ".safetensors" || path.extension() == ".json") {
    fail("{}: this is one file of an adapter. Name the folder that holds it.", name);
  } else {
    read_gguf_adapter(path, *this);
  }
}

}  // namespace tandem
