#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "api/responses/writer.h"
#include "serving/dialect_host.h"
#include "serving/inner_call.h"

namespace tandem::serving {

// One response, from its chat completion until it is stored. No client hears that it is complete,
// or that it runs in the background, before that is stored. It belongs to the loop's thread.
class ResponseRun : public std::enable_shared_from_this<ResponseRun> {
 public:
  static constexpr size_t kMostInBackground = 1024;

  // The client follows the run, and unless that is in the background, cancels it by leaving.
  static void start(DialectHost& host, Handler& client, api::responses::ResponseSpec spec,
                    std::string_view chat_body);

  ResponseRun(DialectHost& host, Handler& client, api::responses::ResponseSpec spec);

  [[nodiscard]] bool streams() const { return spec_.stream; }
  // Gives another client the stream, from this event on.
  void follow(Handler& client, size_t first_event);
  // The stored response has been cancelled or deleted.
  void abandon();

 private:
  class Follower;
  enum class Stage : uint8_t { starting, acknowledged, closed };

  void read_chat();
  void on_timer();
  void store();
  [[nodiscard]] std::vector<history::Change> changes() const;
  void on_stored(bool was_last);
  void on_store_failure(const std::exception& error);
  void close();
  void update_followers();

  DialectHost& host_;
  api::responses::Store store_;
  api::responses::ResponseSpec spec_;
  api::responses::ResponseWriter writer_;
  std::string log_details_;
  std::optional<api::RelayedError> error_;
  Stage stage_ = Stage::starting;
  bool storing_ = false;
  bool is_too_large_ = false;  // For the history, which is then told just that.
  std::vector<std::weak_ptr<Follower>> followers_;
  std::shared_ptr<void> delays_shutdown_;
  http::Timer timer_;
  std::optional<InnerCall> chat_;  // Until it has ended.
};

}  // namespace tandem::serving
