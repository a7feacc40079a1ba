#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/engine.h"
#include "http/transfer.h"
#include "worker/kv_transfer/page_stream.h"

namespace tandem::worker {

// The decode worker's side of a KV transfer. It pulls the pages of one prompt into its engine. It
// belongs to the loop's thread, and destroying it ends the transfer.
class PagePull final : public std::enable_shared_from_this<PagePull>,
                       private http::Transfer::Listener {
 public:
  struct Result {
    int pages = 0;  // This many pages arrived, even if the transfer then failed.
    // The sender computed this many of their tokens, and had the rest cached.
    int computed_tokens = 0;
    std::string fault;
    bool fell_silent = false;
  };
  struct Source {
    std::shared_ptr<http::Client> client;
    http::Headers headers;
  };

  // It must be held by a shared pointer. `done` is called once, from the loop, and may destroy
  // this.
  PagePull(Engine& engine, const Source& source, const page_stream::Request& request,
           std::function<void(const Result&)> done);

 private:
  void insert();
  void on_inserted(int present);
  void end_transfer(std::string fault);
  void proceed();

  void on_head(const http::Response& response) override { status_ = response.status; }
  void on_data(std::string_view bytes) override;
  void on_done() override;
  void on_failure(const std::string& cause) override { end_transfer(cause); }

  http::EventLoop& loop_;
  int first_page_;
  std::function<void(const Result&)> done_;
  std::unique_ptr<PromptPages> pages_;
  http::Timer silence_;

  page_stream::Reader reader_;
  std::optional<http::Transfer> transfer_;
  int status_ = 0;
  std::string refusal_;
  std::vector<std::string> arrived_;
  int next_page_;  // This is the index of the first of those pages.
  bool inserting_ = false;
  std::optional<int> computed_tokens_;
  Result result_;
};

}  // namespace tandem::worker
