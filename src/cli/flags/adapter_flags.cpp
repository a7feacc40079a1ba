#include "cli/flags/adapter_flags.h"

#include <algorithm>

#include "cli/flags/flag_values.h"
#include "json/value.h"

namespace tandem::cli {
namespace {

// vLLM also takes JSON, and SGLang a path alone.
worker::NamedAdapter read_lora_module(const std::string& text) {
  if (text.starts_with('{')) {
    const JsonValue json = JsonValue::parse(text, "--lora-modules", "Give NAME=ADAPTER.");
    return {json["name"].string().value_or(""), json["path"].string().value_or("")};
  }
  const size_t sign = text.find('=');
  return {text.substr(0, sign), sign == std::string::npos ? text : text.substr(sign + 1)};
}

}  // namespace

void AdapterFlags::declare(Flags& flags) {
  flags.add("--enable-lora", enabled_, "Let an admin load LoRA adapters while it runs");
  flags.add("--lora-modules,--lora-paths", modules_,
            "LoRA adapters that requests name as their model", "NAME=ADAPTER");
}

std::string_view AdapterFlags::one_given() const {
  return first_given({{"--lora-modules", !modules_.empty()}, {"--enable-lora", enabled_}});
}

std::vector<worker::NamedAdapter> AdapterFlags::adapters(
    std::span<const std::string> model_names) const {
  std::vector<worker::NamedAdapter> adapters;
  for (const std::string& text : modules_) {
    worker::NamedAdapter adapter = read_lora_module(text);
    if (adapter.name.empty() || adapter.source.empty() ||
        printable(adapter.name, adapter.name.size()) != adapter.name)
      fail<UsageError>("--lora-modules has '{}'. Give NAME=ADAPTER.", printable(text));
    if (std::ranges::count(adapters, adapter.name, &worker::NamedAdapter::name) +
            std::ranges::count(model_names, adapter.name) >
        0)
      fail<UsageError>("--lora-modules has the name '{}', which is taken. Choose another.",
                       adapter.name);
    adapters.push_back(std::move(adapter));
  }
  return adapters;
}

}  // namespace tandem::cli
