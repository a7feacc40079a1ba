#include "api/generation/record.h"

#include <algorithm>

#include "json/writer.h"
#include "text/jinja/print.h"

namespace tandem::api {
namespace {

bool is_recorded(const ServedModel& model, const GenerationRequest& request) {
  const auto is_known = [&](TokenId id) {
    return static_cast<size_t>(id) < model.tokenizer->size();
  };
  // `draft collect` reads no images.
  return model.record && request.images.empty() && request.resumed.empty() &&
         !request.prompt.empty() && std::ssize(request.prompt) < model.context_length &&
         std::ranges::all_of(request.prompt, is_known);
}

}  // namespace

void record_chat(const ServedModel& model, const GenerationRequest& request,
                 const jinja::Value& variables) {
  if (!is_recorded(model, request)) return;
  // `draft collect` drops a conversation's last reply, and always asks for a new one.
  const jinja::Value& last = variables.dict().find("messages")->items().back();
  if (last.dict().find("role")->view() == "assistant" ||
      !variables.dict().find("add_generation_prompt")->truthy()) {
    record_prompt(model, request);
  } else {
    model.record(jinja::to_json(variables, {}).view());
  }
}

void record_prompt(const ServedModel& model, const GenerationRequest& request,
                   std::optional<std::string_view> text) {
  if (!is_recorded(model, request)) return;
  JsonWriter json;
  if (text) {
    json.begin_object().key("prompt").string(*text).key("raw").boolean(true);
  } else {
    json.begin_object().key("input_ids").token_ids(request.prompt);
  }
  model.record(json.end_object().take());
}

}  // namespace tandem::api
