#include "api/openai/choices_reply.h"

#include <ctime>
#include <utility>

#include "api/event_stream.h"
#include "api/limits.h"
#include "api/openai/completions.h"

namespace tandem::api::openai {

void write_progress(const PromptProgress& progress, JsonWriter& json) {
  json.key("prompt_progress").begin_object().key("total").integer(progress.total);
  json.key("cache").integer(progress.cached).key("processed").integer(progress.computed);
  json.key("time_ms").integer(static_cast<int64_t>(1000 * progress.seconds)).end_object();
}

ChoicesReply::ChoicesReply(GenerationSpec spec, Delivery delivery, const Tokenizer& tokenizer,
                           std::string id, std::string_view object)
    : choices_(std::move(spec), tokenizer),
      delivery_(std::move(delivery)),
      tokenizer_(&tokenizer),
      id_(std::move(id)),
      object_(object),
      created_(std::time(nullptr)),
      withheld_(delivery_.stream ? 0 : choices_.size()) {
  if (const auto& resumption = delivery_.resumption) {
    created_ = resumption->created();
    prefaced_ = resumption->has_sent();
    unsent_ = resumption->opening();
  }
}

std::string ChoicesReply::advance(Generation& generation) {
  if (done()) return {};
  if (!delivery_.stream) {
    choices_.advance(generation,
                     [&](int index, ChoiceDelta delta) { withhold(index, std::move(delta)); });
    return done() ? whole_body() : std::string();
  }
  choices_.advance(
      generation, [&](int index, const ChoiceDelta& delta) { send(index, delta); },
      [&](const PromptProgress& progress) {
        JsonWriter json;
        write_progress(progress, json.begin_object());
        json.key("id").string(id_).key("object").string(object_).key("created").integer(created_);
        json.key("model").string(delivery_.model_name).key("choices").raw("[]");
        unsent_ += data_event(json.end_object().take());
      });
  if (done()) end_stream();
  return std::exchange(unsent_, {});
}

std::string ChoicesReply::heartbeat() const { return std::string(kHeartbeat); }

std::string ChoicesReply::failure(const http::StatusError& error) const {
  return unsent_ + stream_failure(error);
}

void ChoicesReply::send(int index, const ChoiceDelta& delta) {
  if (delta.opens && !streams_opening()) return;
  if (delivery_.resumption) {
    const std::optional<std::string> mark = delivery_.resumption->mark(index, delta);
    if (!mark) return;
    unsent_ += *mark;
  }
  JsonWriter json = begin_choices();
  write_choice(index, delta, json);
  json.end_list();
  if (delivery_.continuous_usage) {
    write_usage(false, json);
  } else if (delivery_.final_usage) {
    json.key("usage").null();
  }
  unsent_ += data_event(json.end_object().take());
}

void ChoicesReply::withhold(int index, ChoiceDelta delta) {
  ChoiceDelta& whole = withheld_[index];
  if (delta.opens) {
    whole = std::move(delta);
    return;
  }
  whole.append(delta);
  whole.finish = delta.finish;
  whole.has_called = delta.has_called;
  whole.stop_string = delta.stop_string;
  for (PlacedToken& placed : delta.tokens) {
    withheld_entries_ += 1 + placed.token.alternatives.size();
    whole.tokens.push_back(std::move(placed));
  }
  if (withheld_entries_ > limits::kWithheldEntries) {
    fail<RequestError>("The reply has more than {} tokens and alternatives. Ask for a stream.",
                       limits::kWithheldEntries);
  }
}

void ChoicesReply::end_stream() {
  if (delivery_.final_usage) {
    JsonWriter json = begin_choices();
    json.end_list();
    write_usage(true, json);
    unsent_ += data_event(json.end_object().take());
  } else if (delivery_.resumption) {  // A gateway counts tokens, whatever its client asked for.
    JsonWriter json;
    write_usage(true, json.begin_object());
    unsent_ += fmt::format(": {}\n\n", json.end_object().take());
  }
  unsent_ += kEndOfStream;
}

std::string ChoicesReply::whole_body() {
  JsonWriter json = begin_choices();
  for (int index = 0; index < std::ssize(withheld_); ++index) {
    write_choice(index, withheld_[index], json);
  }
  json.end_list();
  write_usage(true, json);
  return json.end_object().take();
}

JsonWriter ChoicesReply::begin_choices() {
  JsonWriter json;
  json.begin_object().key("id").string(id_).key("object").string(object_);
  json.key("created").integer(created_).key("model").string(delivery_.model_name);
  if (!std::exchange(prefaced_, true)) write_preface(json);
  json.key("choices").begin_list();
  return json;
}

void ChoicesReply::write_choice(int index, const ChoiceDelta& delta, JsonWriter& json) const {
  json.begin_object().key("index").integer(index);
  write_content(index, delta, json);
  if (delivery_.token_ids) {
    json.key("token_ids").begin_list();
    for (const PlacedToken& placed : delta.tokens) json.integer(placed.token.id);
    json.end_list();
  }
  json.key("finish_reason");
  if (delta.finish) {
    json.string(delta.has_called ? "tool_calls" : finish_reason_name(*delta.finish));
    if (!delta.stop_string.empty()) json.key("stop_reason").string(delta.stop_string);
  } else {
    json.null();
  }
  json.end_object();
}

void ChoicesReply::write_usage(bool is_final, JsonWriter& json) const {
  const Outcome& usage = choices_.outcome();
  json.key("usage").begin_object();
  json.key("prompt_tokens").integer(usage.prompt_tokens);
  json.key("completion_tokens").integer(usage.output_tokens);
  json.key("total_tokens").integer(usage.prompt_tokens + usage.output_tokens);
  if (is_final) {
    json.key("prompt_tokens_details").begin_object();
    json.key("cached_tokens").integer(usage.cached_tokens).end_object();
  }
  if (is_final && usage.reasoning_tokens > 0) {
    json.key("completion_tokens_details").begin_object();
    json.key("reasoning_tokens").integer(usage.reasoning_tokens).end_object();
  }
  json.end_object();
}

}  // namespace tandem::api::openai
