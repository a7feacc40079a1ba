#include "http/fetch.h"

#include <utility>

namespace tandem::http {
namespace {

constexpr size_t kMostBytes = 16 << 20;

}  // namespace

Fetch::Fetch(const std::shared_ptr<Client>& client, std::string request, Clock::duration patience,
             std::function<void(Result)> done)
    : done_(std::move(done)), deadline_(client->loop(), [this, patience] {
        on_failure(
            fmt::format("no answer in {:g} s", std::chrono::duration<double>(patience).count()));
      }) {
  deadline_.set(patience);
  transfer_.emplace(client, std::move(request), static_cast<Listener&>(*this));
}

void Fetch::on_data(std::string_view bytes) {
  result_.body += bytes;
  if (result_.body.size() > kMostBytes) on_failure("its response is over 16 MiB");
}

void Fetch::on_done() {
  deadline_.cancel();
  transfer_.reset();
  std::exchange(done_, nullptr)(std::move(result_));
}

void Fetch::on_failure(const std::string& cause) {
  result_ = {0, "", cause};
  on_done();
}

}  // namespace tandem::http
