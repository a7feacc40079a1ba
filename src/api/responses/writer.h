#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/chat/chat_service.h"
#include "api/responses/request.h"
#include "json/writer.h"

namespace tandem::api::responses {

// Writes a response, and the events of its stream, from a chat's deltas.
class ResponseWriter {
 public:
  // `spec` must outlive this.
  explicit ResponseWriter(const ResponseSpec& spec);

  void write(std::span<const MessageDelta> deltas, const ChatProgress& progress);
  void finish();
  void fail(const http::StatusError& error);
  void drop_output();
  // Adds the last event, which acknowledges the response.
  void conclude();
  void add_heartbeat();

  [[nodiscard]] std::string response() const { return response(status_, error_); }
  [[nodiscard]] std::vector<history::Item> output() const;
  [[nodiscard]] const serving::Outcome& outcome() const { return progress_.usage; }
  [[nodiscard]] bool has_failed() const { return status_ == "failed"; }
  // Returns the events, indexed by sequence number. There are none unless the spec asks for a
  // stream.
  [[nodiscard]] const std::vector<std::string>& events() const { return events_; }
  // These two return the event that conclude() would add, either now or after this error.
  [[nodiscard]] std::string last_event() const;
  [[nodiscard]] std::string failure_event(const http::StatusError& error) const;

 private:
  enum class Kind : uint8_t { reasoning, message, function_call, custom_tool_call, built_in_call };
  struct Item {
    Kind kind;
    std::string id;
    std::string_view status = "in_progress";
    std::string text;  // A call has its arguments or its input here.
    std::string call_id;
    ClientTool tool;
  };

  Item& open(Kind kind);
  void open_call(const std::string& id, const std::string& name);
  void announce();
  void extend(Kind kind, std::string_view text);
  void close(std::string_view status);
  void close_built_in_call();
  void add_event(std::string_view type, JsonWriter& members);
  void add_text_event(std::string_view stage, std::string_view key, std::string_view text);
  void add_part_event(std::string_view type);
  void add_item_event(std::string_view type);
  [[nodiscard]] std::string whole_event(std::string_view type, const std::string& response) const;
  [[nodiscard]] std::string response(std::string_view status, std::string_view error) const;
  [[nodiscard]] JsonWriter about_item() const;
  static void write_part(const Item& item, JsonWriter& json);
  static void write_item(const Item& item, JsonWriter& json);

  const ResponseSpec& spec_;
  ChatProgress progress_;
  std::string_view status_ = "in_progress";
  std::string error_ = "null";
  int64_t ended_at_ = 0;
  std::vector<Item> items_;
  std::vector<std::string> events_;
};

}  // namespace tandem::api::responses
