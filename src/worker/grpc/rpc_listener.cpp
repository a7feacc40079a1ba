#include "worker/grpc/rpc_listener.h"

#include <cstring>
#include <utility>

#include "rpc/methods.h"
#include "serving/errors.h"

namespace tandem::worker {
namespace {

constexpr uint32_t kErrorMark = UINT32_MAX;  // This replaces a message's length.
constexpr size_t kMostErrorBytes = 4096;     // Clients take 8 KiB of trailers.

// An Abort frees capacity, so a full server still accepts it.
constexpr int64_t kExtraAborts = 1024;
constexpr size_t kMostFreeAbortBytes = 1024;

std::string frame(uint32_t mark, std::string_view content) {
  return std::string(reinterpret_cast<const char*>(&mark), sizeof mark).append(content);
}

rpc::Status error_status(int status, std::string_view json, std::string_view retry_after) {
  rpc::Status error{rpc::code_for(status), serving::message_in(json), {}};
  error.trailers.emplace_back(rpc::kStatusTrailer, std::to_string(status));
  if (json.size() <= kMostErrorBytes) error.trailers.emplace_back(rpc::kErrorTrailer, json);
  if (!retry_after.empty()) error.trailers.emplace_back(rpc::kRetryTrailer, retry_after);
  return error;
}

}  // namespace

std::string message_frame(std::string_view message) {
  return frame(static_cast<uint32_t>(message.size()), message);
}

std::string error_frame(std::string_view error_json) { return frame(kErrorMark, error_json); }

class RpcListener::Exchange final : public http::Exchange,
                                    public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(RpcListener& owner, std::shared_ptr<rpc::ServerCall> call)
      : owner_(owner),
        call_(std::move(call)),
        read_deadline_(owner.frontend_.loop(), [this] { on_read_timeout(); }),
        write_deadline_(owner.frontend_.loop(), [this] { on_write_timeout(); }) {
    request_.method = "POST";
    request_.path = call_->head().method;
    request_.headers = call_->head().metadata;
  }

  void begin(std::list<std::shared_ptr<Exchange>>::iterator place) {
    place_ = place;
    call_->watch([&loop = owner_.frontend_.loop(), weak = weak_from_this()] {
      loop.post([weak] {
        if (const auto self = weak.lock()) self->look();
      });
    });
    responder_ = owner_.frontend_.accept(*this, owner_.routes_);
    responder_->on_head();
    const int64_t most_calls = owner_.limits_.connections + (is_abort() ? kExtraAborts : 0);
    if (!answered_ && std::ssize(owner_.exchanges_) > most_calls) {
      responder_->on_refusal({503, "too_many_connections",
                              "The server has its limit of calls. Try again shortly, or raise "
                              "--max-connections.",
                              1});
    }
    if (!answered_) {
      call_->begin_reading();
      read_deadline_.set(owner_.limits_.read_timeout);
    }
    look();
  }

  void end(http::Ending ending) {
    // This keeps the exchange alive past its erasure.
    const std::shared_ptr<Exchange> self = *place_;
    std::exchange(responder_, nullptr)->on_end(ending);
    owner_.exchanges_.erase(place_);
  }

  [[nodiscard]] const http::Request& request() const override { return request_; }
  [[nodiscard]] std::string_view client_address() const override {
    return call_->head().client_address;
  }

  void respond(int status, http::Headers headers, std::string_view body) override {
    if (status == 200) {
      write(body);
      end_stream();
    } else {
      finish(error_status(status, body, http::find_header(headers, "Retry-After")));
    }
  }

  void start_stream(int /*status*/, http::Headers /*headers*/) override {}

  void write(std::string_view frames) override {
    while (!frames.empty()) {
      uint32_t size = 0;
      std::memcpy(&size, frames.data(), sizeof size);
      frames.remove_prefix(sizeof size);
      if (size == kErrorMark) {
        finish(error_status(serving::read_stream_error(frames).status, frames, ""));
        return;
      }
      call_->write(std::string(frames.substr(0, size)));
      frames.remove_prefix(size);
    }
    if (!awaits_drain_ && call_->congested()) {
      awaits_drain_ = true;
      await_progress();
    }
  }

  void end_stream() override { finish({}); }
  [[nodiscard]] bool congested() const override { return awaits_drain_; }
  void close_afterwards() override {}

 private:
  [[nodiscard]] bool is_abort() const { return request_.path.ends_with("/Abort"); }

  void finish(rpc::Status status) {
    answered_ = true;
    read_deadline_.cancel();
    call_->finish(std::move(status));
    await_progress();
  }

  void await_progress() {
    sent_ = call_->messages_sent();
    write_deadline_.set(owner_.limits_.write_timeout);
  }

  void look() {
    if (const auto ending = call_->ending()) {
      end(ending == rpc::ServerCall::Ending::sent ? http::Ending::sent
                                                  : http::Ending::disconnected);
      return;
    }
    if (const auto message = call_->take_request(); message && !answered_) take_body(*message);
    if (awaits_drain_ && !answered_ && !call_->congested()) {
      awaits_drain_ = false;
      write_deadline_.cancel();
      responder_->on_drained();
    }
  }

  void take_body(std::string_view message) {
    read_deadline_.cancel();
    const bool is_free = is_abort() && message.size() <= kMostFreeAbortBytes;
    if (!is_free && *owner_.body_bytes_ + message.size() > owner_.limits_.all_bodies_bytes) {
      responder_->on_refusal({503, "body_memory_full",
                              "The server holds its limit of requests' bytes. Try again shortly, "
                              "or raise --max-body-memory.",
                              1});
      return;
    }
    auto body = std::make_shared<http::Body>(owner_.body_bytes_, message.size());
    body->append(message);
    responder_->on_body(std::move(body));
  }

  void on_read_timeout() {
    responder_->on_refusal({408, "request_timeout",
                            "The request did not arrive in time. Send it faster, or raise "
                            "--read-timeout."});
  }

  void on_write_timeout() {
    if (call_->messages_sent() > sent_) {
      await_progress();
    } else {
      end(http::Ending::stalled);
    }
  }

  RpcListener& owner_;
  std::shared_ptr<rpc::ServerCall> call_;
  http::Request request_;
  std::list<std::shared_ptr<Exchange>>::iterator place_;
  std::shared_ptr<http::Responder> responder_;
  http::Timer read_deadline_;
  http::Timer write_deadline_;
  uint64_t sent_ = 0;  // This much had been sent when the write deadline was set.
  bool awaits_drain_ = false;
  bool answered_ = false;
};

RpcListener::RpcListener(serving::Frontend& frontend, const serving::Routes& routes,
                         const RpcOptions& options, const http::ServerOptions& http)
    : frontend_(frontend),
      routes_(routes),
      limits_(http.limits),
      port_(frontend.loop(), options, http, [this](std::shared_ptr<rpc::ServerCall> call) {
        frontend_.loop().post([this, call = std::move(call)]() mutable { add(std::move(call)); });
      }) {}

RpcListener::~RpcListener() {
  while (!exchanges_.empty()) exchanges_.front()->end(http::Ending::aborted);
}

void RpcListener::add(std::shared_ptr<rpc::ServerCall> call) {
  const auto exchange = std::make_shared<Exchange>(*this, std::move(call));
  exchange->begin(exchanges_.insert(exchanges_.end(), exchange));
}

}  // namespace tandem::worker
