#include "frontend/dialect_host.h"

#include "frontend/model_task.h"

namespace tandem::frontend {

DialectHost::DialectHost(Frontend& frontend, const Route::Check& check, Dispatch dispatch,
                         Describe describe)
    : frontend_(frontend),
      dispatch_(std::move(dispatch)),
      describe_(std::move(describe)),
      history_(history::open(frontend.options().history)),
      history_calls_(history_.in_memory ? 1 : history::kDatabaseThreads, kMostWaiting) {
  add_message_routes(*this, check);
  add_response_routes(*this, check);
}

DialectHost::~DialectHost() = default;

api::responses::Store DialectHost::store_for(const http::Request& request) const {
  return {*history_.history, *chains_, frontend_.options().keys.owner(request)};
}

void DialectHost::read(const std::weak_ptr<void>& owner, size_t body_bytes,
                       std::function<Sequel()> work, Failed failed) {
  offload(body_bytes < ModelTask::kLargeBodyBytes ? small_bodies_ : large_bodies_, owner,
          std::move(work), std::move(failed));
}

void DialectHost::consult_history(const std::weak_ptr<void>& owner, std::function<Sequel()> work,
                                  Failed failed) {
  offload(history_calls_, owner, std::move(work), std::move(failed));
}

void DialectHost::offload(WorkQueue& queue, const std::weak_ptr<void>& owner,
                          std::function<Sequel()> work, Failed failed) {
  const auto go_on = [&loop = frontend_.loop(), owner, failed = std::move(failed)](Sequel sequel) {
    loop.post([owner, failed, sequel = std::move(sequel)] {
      const std::shared_ptr<void> alive = owner.lock();
      try {
        if (alive) sequel();
      } catch (const std::exception& error) {
        failed(error);
      }
    });
  };
  const bool accepted = queue.submit([owner, go_on, work = std::move(work)] {
    try {
      if (!owner.expired()) go_on(work());
    } catch (const std::exception&) {
      go_on([error = std::current_exception()] { std::rethrow_exception(error); });
    }
  });
  if (!accepted)
    go_on([] { throw BusyError("Too many requests are waiting. Try again shortly.", 1); });
}

}  // namespace tandem::frontend
