#include "gateway/backends/fetch.h"

#include <utility>

namespace tandem::gateway {
namespace {

constexpr size_t kMostBytes = 16 << 20;

}  // namespace

Fetch::Fetch(Link& link, UpstreamRequest upstream, http::Clock::duration patience,
             std::function<void(Result)> done)
    : done_(std::move(done)), deadline_(link.loop(), [this, patience] {
        on_failure(
            fmt::format("no answer in {:g} s", std::chrono::duration<double>(patience).count()));
      }) {
  deadline_.set(patience);
  call_ = link.send(std::move(upstream), *this);
}

void Fetch::on_head(const http::Response& response) {
  result_.status = response.status;
  result_.retry_after = http::find_header(response.headers, "Retry-After");
}

void Fetch::on_data(std::string_view bytes) {
  result_.body += bytes;
  if (result_.body.size() > kMostBytes) on_failure("its response is over 16 MiB");
}

void Fetch::on_done() {
  deadline_.cancel();
  call_.reset();
  std::exchange(done_, nullptr)(std::move(result_));
}

void Fetch::on_failure(const std::string& cause) {
  result_ = {0, "", cause, ""};
  on_done();
}

}  // namespace tandem::gateway
