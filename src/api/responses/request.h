#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/chat/model_defaults.h"
#include "api/responses/store.h"
#include "api/responses/tools.h"

namespace tandem::api::responses {

// What a response is made from.
struct ResponseSpec {
  std::string id;
  int64_t created = 0;
  std::string model;
  bool stream = false;
  bool store = true;
  bool background = false;
  std::string conversation;
  ClientTools tools;
  std::string settings;  // An object, with what a response repeats of its request.
  std::vector<history::Item> inputs;
  std::optional<int64_t> max_tokens;  // Empty if no limit is known.

  std::vector<std::pair<std::string_view, double>> unset_sampling;

  // Completes the settings with those that the request left to the model.
  void take_defaults(const ModelDefaults& defaults);
};

// A body of POST /v1/responses, read in two stages since only the second may wait for a database.
class Request {
 public:
  // With `only_counts`, as for /v1/responses/input_tokens, the chat's body is one for /tokenize.
  Request(std::string_view body, bool only_counts);

  [[nodiscard]] bool uses_history() const;
  // Completes the order, and returns the chat completion's body.
  std::string translate(const Store& store);

  ResponseSpec spec;

 private:
  void write_limits(Fields& request);
  void write_reasoning(Fields& request);
  void write_format(Fields& request);

  JsonWriter chat_;
  bool only_counts_;
  std::string previous_;
  std::string instructions_;
  std::vector<Field> input_;
  ToolReader tools_;
  Field tool_choice_{{}, ""};
  std::optional<bool> parallel_calls_;
};

}  // namespace tandem::api::responses
