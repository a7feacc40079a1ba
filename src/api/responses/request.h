#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/responses/store.h"
#include "api/responses/tools.h"

namespace tandem::api::responses {

// What a response is made from.
struct Order {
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
};

// A body of POST /v1/responses, read in two stages since only the second may wait for a database.
class Request {
 public:
  explicit Request(std::string_view body);

  [[nodiscard]] bool uses_history() const;
  // Completes the order, and returns the chat completion's body.
  std::string translate(const Store& store);

  Order order;

 private:
  void read_input(const Field& input);
  void write_output_settings(Fields& request);

  JsonWriter chat_;
  std::string previous_;
  std::string instructions_;
  std::vector<Field> input_;
};

}  // namespace tandem::api::responses
