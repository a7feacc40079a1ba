#pragma once

#include "api/ollama/routes.h"
#include "http/event_splitter.h"

namespace tandem::api::ollama {

// Sends a request to one of the server's own endpoints, and takes the response in the client's
// place. An error goes to the client as it is.
class InnerRequest : public serving::Task,
                     public std::enable_shared_from_this<InnerRequest>,
                     private serving::ResponseSink {
 public:
  // Attaches this to its client.
  void start(const Host& host, std::string_view path, std::string body);
  void on_drained() override;

 protected:
  explicit InnerRequest(serving::ResponseSink& client) : client_(client) {}

  [[nodiscard]] serving::ResponseSink& client() const { return client_; }

 private:
  virtual void on_stream() {}
  virtual void on_event(std::string_view /*json*/) {}
  // `body` is empty at the end of a stream.
  virtual void on_end(std::string_view body) = 0;

  [[nodiscard]] serving::RequestContext& context() override { return client_.context(); }
  void attach(std::shared_ptr<serving::Task> task) override { task_ = std::move(task); }
  void respond(int status, std::string_view content_type, std::string_view body,
               http::Headers headers) override;
  void start_stream(std::string_view content_type) override;
  void write(std::string_view events) override;
  void end_stream() override { respond(200, "", "", {}); }
  void report(const std::exception& error) override;
  [[nodiscard]] Stage stage() const override { return stage_; }
  [[nodiscard]] bool congested() const override { return client_.congested(); }
  void pass_on(const std::function<void()>& action);

  serving::ResponseSink& client_;
  http::EventLoop* loop_ = nullptr;
  std::shared_ptr<serving::Task> task_;
  Stage stage_ = Stage::unanswered;
  http::EventSplitter splitter_;
};

}  // namespace tandem::api::ollama
