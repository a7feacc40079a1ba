#pragma once

#include <functional>
#include <map>
#include <memory>

#include "api/chat/model_defaults.h"
#include "api/responses/store.h"
#include "serving/handler.h"
#include "serving/work_queue.h"

namespace tandem::serving {

class ResponseRun;

// What the routes of Messages, Responses and Conversations share. It must outlive the HTTP server.
class DialectHost {
 public:
  using Sequel = std::function<void()>;
  using Failed = std::function<void(const std::exception&)>;

  // The entry of /v1/models for the model that a request names. It may refuse the request.
  using Describe = std::function<std::string(const std::string& model)>;

  // Opens the history, and adds the routes. `check` may refuse a request that needs the model, and
  // `dispatch` serves its chat completion.
  DialectHost(Frontend& frontend, const Route::Check& check, Dispatch dispatch, Describe describe);
  ~DialectHost();

  [[nodiscard]] Frontend& frontend() const { return frontend_; }
  [[nodiscard]] const Dispatch& dispatch() const { return dispatch_; }
  [[nodiscard]] const history::OpenHistory& history() const { return history_; }
  [[nodiscard]] api::ModelDefaults defaults_of(const std::string& model) const {
    return api::ModelDefaults(describe_(model));
  }

  // That of the client's API key.
  [[nodiscard]] api::responses::Store store_for(const Caller& client) const;

  // Each runs `work` on another thread, in the turn of `owner`. If `waiter` still exists then, the
  // loop runs the sequel that it returns, and `failed` gets what either throws.
  void read(const std::string& owner, const std::weak_ptr<void>& waiter, size_t body_bytes,
            std::function<Sequel()> work, Failed failed);
  void consult_history(const std::string& owner, const std::weak_ptr<void>& waiter,
                       std::function<Sequel()> work, Failed failed);

 private:
  static constexpr size_t kMostWaiting = 4096;

  void offload(WorkQueue& queue, const std::string& owner, const std::weak_ptr<void>& waiter,
               std::function<Sequel()> work, Failed failed);

  Frontend& frontend_;
  Dispatch dispatch_;
  Describe describe_;
  history::OpenHistory history_;
  std::unique_ptr<api::responses::ChainCache> chains_ =
      std::make_unique<api::responses::ChainCache>();
  // Large bodies take turns, and a database that hangs holds up only those who need it.
  WorkQueue small_bodies_{1, kMostWaiting};
  WorkQueue large_bodies_{1, kMostWaiting};
  WorkQueue history_calls_;

 public:
  std::map<history::Key, std::shared_ptr<ResponseRun>> background;
};

// A waiter for read() or consult_history(), which lasts for as long as the client waits.
inline std::shared_ptr<Task> await(Handler& handler) {
  auto task = std::make_shared<Task>();
  handler.attach(task);
  return task;
}

inline DialectHost::Failed reporter(Handler& handler) {
  return [&handler](const std::exception& error) { handler.report(error); };
}

// Work for read() or consult_history() whose notices are the client's.
template <class Work>
std::function<DialectHost::Sequel()> with_notices(const ResponseSink& client, Work work) {
  return [notices = client.notices(), work = std::move(work)]() -> DialectHost::Sequel {
    const api::Notices::Scope scope(*notices);
    return work();
  };
}

// Each is in a file of its name.
void add_message_routes(DialectHost& host, const Route::Check& check);
void add_response_routes(DialectHost& host, const Route::Check& check);

}  // namespace tandem::serving
