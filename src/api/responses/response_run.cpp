#include "api/responses/response_run.h"

#include <algorithm>
#include <ctime>
#include <utility>

namespace tandem::api::responses {
namespace {

using history::Change;

// A background run renews its lease in the history this often. That is how it learns of a
// cancellation on another server, and how other servers learn that it has died.
constexpr std::chrono::seconds kRenewal{2};
constexpr int64_t kLeaseSeconds = 30;

}  // namespace

class ResponseRun::Follower final : public serving::Task {
 public:
  Follower(std::shared_ptr<ResponseRun> run, serving::ResponseSink& client, size_t first_event)
      : run_(std::move(run)), client_(client), sent_(first_event) {}

  void update() {
    client_.guarded([this] {
      const ResponseRun& run = *run_;
      if (run.error_) client_.context().error_code = run.error_->code;
      const bool has_begun = client_.streaming() || run.stage_ == Stage::acknowledged;
      // Codex compacts its conversation only if the stream itself reports the full context.
      if (run.error_ && !has_begun &&
          !(run.streams() && run.error_->code == "context_length_exceeded")) {
        throw http::StatusError(*run.error_);
      }
      if (run.stage_ == Stage::starting) return;
      if (run.streams()) {
        stream();
      } else if (run.stage_ == Stage::closed || run.spec_.background) {
        client_.respond(200, serving::kJson, run.writer_.response());
      }
    });
  }

  void on_drained() override { update(); }

  std::string heartbeat() override {
    run_->writer_.add_heartbeat();
    return take_events();
  }

  std::string failure(const http::StatusError& error) override {
    return take_events() + run_->writer_.failure_event({500, error.code, error.what()});
  }

 private:
  void stream() {
    if (!client_.streaming()) client_.start_stream(serving::kEventStream);
    if (client_.congested()) return;
    client_.write(take_events());
    if (run_->stage_ == Stage::closed) client_.end_stream();
  }

  std::string take_events() {
    const std::vector<std::string>& events = run_->writer_.events();
    std::string text;
    while (sent_ < events.size()) text += events[sent_++];
    return text;
  }

  std::shared_ptr<ResponseRun> run_;
  serving::ResponseSink& client_;
  size_t sent_;
};

namespace {

size_t count_in_background(const ResponseHost& host, const std::string& owner) {
  const auto begin = host.background.lower_bound({owner, ""});
  const auto is_own = [&](const auto& run) { return run.first.owner == owner; };
  return std::distance(begin, std::find_if_not(begin, host.background.end(), is_own));
}

}  // namespace

void ResponseRun::start(ResponseHost& host, serving::ResponseSink& client, ResponseSpec spec,
                        ChatRequest chat) {
  if (spec.background && count_in_background(host, client.context().owner) >= kMostInBackground) {
    throw BusyError(
        fmt::format("{} of your responses are in the background already. Try again later.",
                    kMostInBackground),
        serving::Frontend::kRetrySeconds);
  }
  const auto run = std::make_shared<ResponseRun>(host, client, std::move(spec));
  if (run->spec_.background) {
    host.background[run->store_.key(run->spec_.id)] = run;
    run->delays_shutdown_ = host.frontend.delay_shutdown();
    // The response is acknowledged once its chat is accepted, or else after this long in a
    // gateway's queue.
    run->timer_.set(kRenewal);
  }
  run->follow(client, 0);
  run->chat_ = host.chats.start(std::move(chat), run->creator_, *run);
}

ResponseRun::ResponseRun(ResponseHost& host, serving::ResponseSink& client, ResponseSpec spec)
    : host_(host),
      creator_(client.context()),
      store_(host.store_for(client.context())),
      spec_(std::move(spec)),
      writer_(spec_),
      timer_(host.frontend.loop(), [this] { on_timer(); }) {}

void ResponseRun::follow(serving::ResponseSink& client, size_t first_event) {
  const auto follower = std::make_shared<Follower>(shared_from_this(), client, first_event);
  client.attach(follower);
  std::erase_if(followers_, [](const auto& other) { return other.expired(); });
  followers_.push_back(follower);
  follower->update();
}

void ResponseRun::on_output(std::span<const MessageDelta> deltas, bool is_last) {
  try {
    writer_.write(deltas, chat_->progress());
    if (is_last) writer_.finish();
  } catch (const std::exception& error) {
    on_error(serving::to_status_error(error));
    return;
  }
  if (spec_.stream && !spec_.background) stage_ = Stage::acknowledged;
  follow_chat(is_last);
}

void ResponseRun::on_error(const http::StatusError& error) {
  writer_.fail(error_.emplace(error));
  follow_chat(/*has_ended=*/true);
}

void ResponseRun::follow_chat(bool has_ended) {
  const auto self = shared_from_this();
  if (has_ended) chat_.reset();
  // A failure is stored only if a client may know the response's id.
  const bool is_known = stage_ == Stage::acknowledged || storing_;
  if (!chat_ && ((error_ && !is_known) || (!spec_.store && spec_.conversation.empty()))) {
    close();
  } else if (!chat_ || (spec_.background && stage_ == Stage::starting)) {
    store();
  }
  update_followers();
}

void ResponseRun::on_timer() {
  store();
  timer_.set(kRenewal);
}

std::vector<Change> ResponseRun::changes() const {
  std::vector<Change> changes;
  const bool is_first = !spec_.background || stage_ == Stage::starting;
  if (spec_.store) {
    changes.push_back({store_.key(spec_.id),
                       is_first ? Change::Needs::nothing : Change::Needs::lease,
                       {{writer_.response(), chat_ ? std::time(nullptr) + kLeaseSeconds : 0}},
                       is_first ? spec_.inputs : std::vector<history::Item>()});
  }
  if (chat_) return changes;
  if (!spec_.conversation.empty() && !writer_.has_failed()) {
    changes.push_back({store_.key(spec_.conversation), Change::Needs::nothing, {}, spec_.inputs});
    for (history::Item& item : writer_.output()) changes.back().items.push_back(std::move(item));
  }
  if (spec_.background && spec_.stream && !is_too_large_) {
    std::string events;
    for (const std::string& event : writer_.events()) events += event;
    changes.push_back({store_.events_key(spec_.id),
                       Change::Needs::nothing,
                       {{events + writer_.last_event()}},
                       {}});
  }
  return changes;
}

void ResponseRun::store() {
  if (std::exchange(storing_, true)) return;
  const serving::TaskHandle handle(
      host_.frontend.loop(), weak_from_this(),
      [this](const std::exception& error) { on_store_failure(error); });
  handle.offload(host_.history_calls, creator_,
                 [this, store = store_, all = changes(), is_last = !chat_] {
                   return [this, is_last, is_wanted = store.write(all)] {
                     storing_ = false;
                     is_wanted ? on_stored(is_last) : abandon();
                   };
                 });
}

void ResponseRun::on_stored(bool was_last) {
  if (stage_ == Stage::closed) return;
  if (was_last) {
    close();
  } else {
    stage_ = Stage::acknowledged;
    if (!chat_) store();
  }
  update_followers();
}

void ResponseRun::on_store_failure(const std::exception& error) {
  storing_ = false;
  const http::StatusError fault = serving::to_status_error(error);
  const bool is_promised = spec_.background && stage_ == Stage::acknowledged;
  // A background run has time to wait for the database.
  if (stage_ == Stage::closed || (is_promised && fault.retry_seconds > 0)) return;
  writer_.fail(error_.emplace(fault));
  if (is_promised && !std::exchange(is_too_large_, true)) {
    writer_.drop_output();
    chat_.reset();
    store();
    return;
  }
  close();
  update_followers();
}

void ResponseRun::abandon() {
  if (stage_ == Stage::closed) return;
  const auto self = shared_from_this();
  writer_.fail({400, "cancelled", "The response was cancelled or deleted."});
  close();
  update_followers();
}

void ResponseRun::close() {
  stage_ = Stage::closed;
  writer_.conclude();
  chat_.reset();
  timer_.cancel();
  delays_shutdown_.reset();
  host_.background.erase(store_.key(spec_.id));
}

void ResponseRun::update_followers() {
  for (const std::weak_ptr<Follower>& weak : std::vector(followers_)) {
    if (const auto follower = weak.lock()) follower->update();
  }
}

}  // namespace tandem::api::responses
