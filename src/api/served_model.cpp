#include "api/served_model.h"

#include <algorithm>

#include "hub/model_id.h"
#include "serving/errors.h"
#include "text/infill.h"

namespace tandem::api {

bool is_alias(std::string_view name, std::span<const std::string> aliases) {
  return !aliases.empty() && std::ranges::count(aliases, hub::normal_name(name)) > 0;
}

std::vector<std::string_view> text_features(const Tokenizer& tokenizer,
                                            const std::optional<ChatTemplate>& chat_template) {
  std::vector<std::string_view> features;
  if (Infill::of(tokenizer)) features.emplace_back("infill");
  if (!chat_template) return features;
  features.emplace_back("chat");
  if (chat_template->markup().template_has_tools) features.emplace_back("tools");
  if (!chat_template->markup().reasoning_end.empty()) features.emplace_back("reasoning");
  return features;
}

std::string requested_name(std::string_view name, const ServedModel& model) {
  if (name.empty()) return model.names.front();
  if (std::ranges::count(model.names, name) > 0 || is_alias(name, model.aliases))
    return std::string(name);
  fail<serving::UnknownModel>(
      "The model '{}' does not exist here. Use '{}', or see /v1/models. --served-model-name gives "
      "a model other names.",
      printable(name), model.names.front());
}

}  // namespace tandem::api
