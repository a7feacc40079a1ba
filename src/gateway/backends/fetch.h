#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gateway/backends/link.h"

namespace tandem::gateway {

// Fetches a whole response of up to 16 MiB, within a time limit. It calls back once, and may be
// destroyed at any time.
class Fetch final : private Link::Listener {
 public:
  struct Result {
    int status = 0;  // This is 0 if there was no whole response.
    std::string body;
    std::string fault;
    std::string retry_after;
  };

  Fetch(Link& link, UpstreamRequest upstream, http::Clock::duration patience,
        std::function<void(Result)> done);

 private:
  void on_head(const http::Response& response) override;
  void on_data(std::string_view bytes) override;
  void on_done() override;
  void on_failure(const std::string& cause) override;

  std::function<void(Result)> done_;
  Result result_;
  http::Timer deadline_;
  std::unique_ptr<Link::Call> call_;
};

}  // namespace tandem::gateway
