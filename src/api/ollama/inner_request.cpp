#include "api/ollama/inner_request.h"

#include "serving/errors.h"

namespace tandem::api::ollama {

void InnerRequest::start(const Host& host, std::string_view path, std::string body) {
  const auto self = shared_from_this();
  loop_ = &host.queues.loop;
  client_.attach(self);
  host.serve(endpoint_at(path), *this, std::make_shared<http::Body>(std::move(body)));
}

void InnerRequest::on_drained() {
  if (const auto task = task_) task->on_drained();
}

// The client releases this once it has its answer. The task that is calling still uses it then, so
// it lasts until the loop's next turn.
void InnerRequest::pass_on(const std::function<void()>& action) {
  const auto self = shared_from_this();
  client_.guarded(action);
  if (client_.stage() != Stage::answered) return;
  stage_ = Stage::answered;
  task_.reset();
  loop_->post([self] {});
}

void InnerRequest::respond(int status, std::string_view /*content_type*/, std::string_view body,
                           http::Headers headers) {
  if (status != 200) {
    report(serving::read_error(status, body, headers));
    return;
  }
  stage_ = Stage::answered;
  pass_on([&] { on_end(body); });
}

void InnerRequest::start_stream(std::string_view /*content_type*/) {
  stage_ = Stage::streaming;
  pass_on([&] { on_stream(); });
}

void InnerRequest::write(std::string_view events) {
  pass_on([&] {
    splitter_.feed(events, [&](std::string_view event) {
      for (const std::string_view data : http::data_lines(event)) {
        if (data.find('{') != std::string_view::npos) on_event(data);
      }
    });
  });
}

void InnerRequest::report(const std::exception& error) {
  if (stage_ != Stage::answered) pass_on([&] { client_.report(error); });
}

}  // namespace tandem::api::ollama
