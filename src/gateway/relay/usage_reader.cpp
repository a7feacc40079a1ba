#include "gateway/relay/usage_reader.h"

#include <simdjson.h>

#include <climits>

namespace tandem::gateway {
namespace {

// Most events have neither, and are not worth parsing.
bool may_have_outcome(std::string_view json) {
  const auto has = [&](std::string_view text) { return json.find(text) != std::string_view::npos; };
  return has(R"("prompt_tokens")") || has(R"("tokens_evaluated")") ||
         (has(R"("finish_reason")") && !has(R"("finish_reason":null)"));
}

}  // namespace

bool read_outcome(std::string_view text, serving::Outcome& outcome) {
  text.remove_prefix(std::min(text.find('{'), text.size()));
  if (!may_have_outcome(text)) return false;
  const simdjson::padded_string padded(text);
  simdjson::ondemand::parser parser;
  // After an error, a document cannot be read further. So each member starts from the beginning.
  const auto read = [&](std::string_view pointer, auto& value) {
    simdjson::ondemand::document document;
    return parser.iterate(padded).get(document) == simdjson::SUCCESS &&
           document.at_pointer(pointer).get(value) == simdjson::SUCCESS;
  };
  const auto count = [&](std::string_view pointer, int64_t& target) {
    uint64_t value = 0;
    if (!read(pointer, value) || value > INT_MAX) return false;
    target = static_cast<int64_t>(value);
    return true;
  };
  // The reason goes into the log, so it is one of our own words.
  if (std::string_view reason; read("/choices/0/finish_reason", reason))
    outcome.finish_reason = reason == "length" || reason == "tool_calls" ? reason : "stop";
  if (count("/usage/prompt_tokens", outcome.prompt_tokens)) {
    count("/usage/completion_tokens", outcome.output_tokens);
    count("/usage/prompt_tokens_details/cached_tokens", outcome.cached_tokens);
  } else if (count("/tokens_evaluated", outcome.prompt_tokens)) {  // This is llama.cpp's form.
    count("/tokens_predicted", outcome.output_tokens);
    count("/timings/cache_n", outcome.cached_tokens);
    if (std::string_view type; read("/stop_type", type))
      outcome.finish_reason = type == "limit" ? "length" : "stop";
  } else {
    return false;
  }
  outcome.is_estimate = false;
  return true;
}

}  // namespace tandem::gateway
