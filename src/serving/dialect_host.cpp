#include "serving/dialect_host.h"

#include "serving/model_task.h"

namespace tandem::serving {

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

api::responses::Store DialectHost::store_for(const Caller& client) const {
  return {*history_.history, *chains_, client.owner()};
}

void DialectHost::read(const std::string& owner, const std::weak_ptr<void>& waiter,
                       size_t body_bytes, std::function<Sequel()> work, Failed failed) {
  offload(body_bytes < ModelTask::kLargeBodyBytes ? small_bodies_ : large_bodies_, owner, waiter,
          std::move(work), std::move(failed));
}

void DialectHost::consult_history(const std::string& owner, const std::weak_ptr<void>& waiter,
                                  std::function<Sequel()> work, Failed failed) {
  offload(history_calls_, owner, waiter, std::move(work), std::move(failed));
}

void DialectHost::offload(WorkQueue& queue, const std::string& owner,
                          const std::weak_ptr<void>& waiter, std::function<Sequel()> work,
                          Failed failed) {
  const auto go_on = [&loop = frontend_.loop(), waiter, failed = std::move(failed)](Sequel sequel) {
    loop.post([waiter, failed, sequel = std::move(sequel)] {
      const std::shared_ptr<void> alive = waiter.lock();
      try {
        if (alive) sequel();
      } catch (const std::exception& error) {
        failed(error);
      }
    });
  };
  const bool accepted = queue.submit(
      [waiter, go_on, work = std::move(work)] {
        try {
          if (!waiter.expired()) go_on(work());
        } catch (const std::exception&) {
          go_on([error = std::current_exception()] { std::rethrow_exception(error); });
        }
      },
      owner);
  if (!accepted)
    go_on([] { throw BusyError("Too many requests are waiting. Try again shortly.", 1); });
}

}  // namespace tandem::serving
