#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/chat/chat_request.h"
#include "api/model_defaults.h"
#include "api/responses/store.h"
#include "api/responses/tools.h"

namespace tandem::api::responses {

// A spec has all that is needed to write a response, apart from the model's output.
struct ResponseSpec {
  std::string id;
  int64_t created = 0;
  std::string model;
  bool stream = false;
  bool store = true;
  bool background = false;
  std::string conversation;
  ClientTools tools;
  std::string settings;  // This JSON object has what a response repeats of its request.
  std::vector<history::Item> inputs;
  std::optional<int64_t> max_tokens;  // This is empty if no limit is known.

  SamplingRequest sampling;  // These are the request's own settings.

  // Completes the settings with those that the request left to the model.
  void take_defaults(const ModelDefaults& defaults);
};

// A body of POST /v1/responses. It is read in two stages, since only the second may wait for a
// database.
class Request {
 public:
  // With `only_counts`, as for /v1/responses/input_tokens, nothing is to be stored.
  Request(std::string_view body, bool only_counts);

  [[nodiscard]] bool uses_history() const;
  // Completes `spec`, and returns the chat. It may be called only once.
  ChatRequest take_chat(const Store& store);

  ResponseSpec spec;

 private:
  void read_chat_settings(Fields& request);
  void read_text(Fields& request);

  jinja::JsonReader reader_ = Fields::body_reader();
  ChatRequest chat_;
  std::string previous_;
  std::vector<Field> input_;
  ToolReader tools_;
  Field tool_choice_{{}, ""};
  bool parallel_calls_ = true;
};

}  // namespace tandem::api::responses
