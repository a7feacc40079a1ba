#include "models/lora/load_adapter.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "runtime/packs/weight_import.h"

namespace tandem {
namespace {

// In these architectures, GGUF's matrices are transformers' own, at most with interleaved heads.
constexpr std::string_view kConvertedPlainly[]{"llama",   "mistral3", "qwen2",  "qwen3",
                                               "gemma",   "gemma2",   "gemma3", "phi3",
                                               "granite", "smollm3",  "olmo2"};

constexpr std::pair<std::string_view, std::string_view> kGgufModuleNames[]{
    {"layers.", "blk."},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.qkv_proj", "attn_qkv"},
    {"self_attn.o_proj", "attn_output"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.gate_up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"lm_head", "output"}};

// A model's files and transformers' modules may have either of these names.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[]{
    {"blocks.", "layers."},
    {"block_sparse_moe.", "mlp."},
    {"shared_experts.", "shared_expert."},
    {"self_attn.index_", "self_attn.indexer."}};

std::string renamed(std::string module,
                    std::span<const std::pair<std::string_view, std::string_view>> changes) {
  for (const auto& [from, to] : changes) {
    if (const size_t at = module.find(from); at != std::string::npos)
      module.replace(at, from.size(), to);
  }
  return module;
}

// Releases of transformers and PEFT differ in how they wrap a model.
std::string unwrapped(std::string_view module) {
  for (const std::string_view wrapper :
       {"base_model.", "model.", "language_model.", "transformer.", "backbone."}) {
    if (module.starts_with(wrapper)) return unwrapped(module.substr(wrapper.size()));
  }
  return renamed(std::string(module), kSynonyms);
}

std::string module_of(const AdapterSlot& slot) {
  const std::string_view tensor = slot.place.stored_name;
  return unwrapped(tensor.substr(0, tensor.rfind('.')));
}

class AdapterFitter {
 public:
  AdapterFitter(const AdapterFiles& adapter, const Model& model, bool model_is_gguf)
      : adapter_(adapter), converts_(model_is_gguf && adapter.gguf_architecture.empty()) {
    check_formats(model.info().architecture, model_is_gguf);
    std::map<std::string, std::pair<int64_t, int64_t>> shapes;
    for (const AdapterSlot& slot : model.adapter_slots()) {
      auto& [rows, columns] = shapes[module_of(slot)];
      rows = std::max(rows, slot.place.first_row + slot.place.last_stored_output() + 1);
      columns = slot.place.columns;
    }
    for (const auto& [name, module] : adapter.modules) {
      const std::string own =
          converts_ ? renamed(unwrapped(name), kGgufModuleNames) : unwrapped(name);
      const std::vector<std::string> parts = parts_of(own, shapes.contains(own));
      const int64_t rows = module.b.rows / std::ssize(parts);
      for (int64_t part = 0; part < std::ssize(parts); ++part) {
        const auto shape = shapes.find(parts[part]);
        if (shape == shapes.end()) {
          refuse_unless_untrained(name, module);
        } else if (shape->second != std::pair(rows, module.a.columns)) {
          fail(
              "{}: '{}' is for a matrix of {}x{}, and the model's is {}x{}. Use the model that the "
              "adapter was trained on.",
              adapter.name, printable(name, 200), rows, module.a.columns, shape->second.first,
              shape->second.second);
        } else {
          modules_[parts[part]] = {&module, part * rows};
        }
      }
    }
  }

  [[nodiscard]] LowRank read(const AdapterSlot& slot) const {
    const auto found = modules_.find(module_of(slot));
    if (found == modules_.end()) return {};
    const AdapterFiles::Module& module = *found->second.module;
    LowRank update;
    update.rank = static_cast<int>(module.a.rows);
    const Tensor a = adapter_.files.read(module.a);
    for (int row = 0; row < update.rank; ++row)
      std::ranges::copy(read_vector(a, row), std::back_inserter(update.a));
    const Tensor b = adapter_.files.read(module.b);
    const Placement& place = slot.place;
    for (int64_t row = 0; row < place.rows; ++row) {
      const int64_t output = interleaved_index(row, converts_ ? 0 : place.interleaved_head);
      for (const float value : read_vector(
               b, found->second.first_row + place.first_row + place.stored_output(output))) {
        if (!std::isfinite(update.b.emplace_back(static_cast<float>(value * module.scale))))
          fail("{}: its alpha is too large. Correct it.", adapter_.name);
      }
    }
    return update;
  }

 private:
  struct Fitted {
    const AdapterFiles::Module* module;
    int64_t first_row;
  };

  // transformers may join a gate and an up that the model's files keep apart.
  static std::vector<std::string> parts_of(const std::string& module, bool model_has_it) {
    constexpr std::string_view kJoined = "gate_up_proj";
    if (model_has_it || !module.ends_with(kJoined)) return {module};
    const std::string start = module.substr(0, module.size() - kJoined.size());
    return {start + "gate_proj", start + "up_proj"};
  }

  void check_formats(const std::string& architecture, bool model_is_gguf) const {
    const std::string& wanted = adapter_.gguf_architecture;
    if (!wanted.empty() && !model_is_gguf) {
      fail(
          "{} is a GGUF adapter, which needs a GGUF model. Use PEFT's files of it, or a GGUF copy "
          "of the model.",
          adapter_.name);
    }
    if (!wanted.empty() && wanted != architecture) {
      fail(
          "{} is for a {} model, and this one is {}. Use the model that the adapter was trained "
          "on.",
          adapter_.name, printable(wanted), architecture);
    }
    if (converts_ && std::ranges::count(kConvertedPlainly, architecture) == 0) {
      fail(
          "{}: a {} model in GGUF needs a GGUF adapter. Convert it with llama.cpp's "
          "convert_lora_to_gguf.py, or use the model's safetensors.",
          adapter_.name, architecture);
    }
  }

  // Training on text leaves a vision tower's factors as they began, with no effect.
  void refuse_unless_untrained(const std::string& name, const AdapterFiles::Module& module) const {
    const Tensor b = adapter_.files.read(module.b);
    for (int64_t row = 0; row < b.rows; ++row) {
      if (std::ranges::all_of(read_vector(b, row), [](float value) { return value == 0; }))
        continue;
      fail(
          "{}: '{}' is not supported. Adapters can change this model's own matrices, but no "
          "embedding, expert or vision tower. Check that the adapter is this model's, or merge the "
          "two.",
          adapter_.name, printable(name, 200));
    }
  }

  const AdapterFiles& adapter_;
  bool converts_;  // PEFT's files meet a GGUF model.
  std::map<std::string, Fitted> modules_;
};

}  // namespace

std::shared_ptr<const Adapter> load_adapter(const AdapterFiles& adapter, const Model& model,
                                            bool model_is_gguf) {
  const AdapterFitter fitter(adapter, model, model_is_gguf);
  return std::make_shared<Adapter>(model.adapter_slots(),
                                   [&](const AdapterSlot& slot) { return fitter.read(slot); });
}

}  // namespace tandem
