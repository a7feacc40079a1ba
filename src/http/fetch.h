#pragma once

#include <functional>
#include <optional>
#include <string>

#include "http/transfer.h"

namespace tandem::http {

// A Transfer of a response of up to 16 MiB, which is wanted whole and within a time. It calls back
// once, and may be destroyed at any time.
class Fetch final : private Transfer::Listener {
 public:
  struct Result {
    int status = 0;  // 0 if there was no whole response.
    std::string body;
    std::string fault;
  };

  Fetch(const std::shared_ptr<Client>& client, std::string request, Clock::duration patience,
        std::function<void(Result)> done);

 private:
  void on_head(const Response& response) override { result_.status = response.status; }
  void on_data(std::string_view bytes) override;
  void on_done() override;
  void on_failure(const std::string& cause) override;

  std::function<void(Result)> done_;
  Result result_;
  Timer deadline_;
  std::optional<Transfer> transfer_;
};

}  // namespace tandem::http
