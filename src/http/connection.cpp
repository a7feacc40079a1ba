#include "http/connection.h"

#include <algorithm>
#include <array>

#include "base/byte_size.h"
#include "base/log.h"

namespace tandem::http {
namespace {

constexpr int kStepsPerTurn = 16;  // Then the other connections get their turn.
constexpr size_t kReadBytes = 32 << 10;
constexpr size_t kKeptCapacity = 2 << 10;
constexpr Clock::duration kSurplusTime = std::chrono::seconds(2);
constexpr Clock::duration kLingerSilence = std::chrono::seconds(2);

void release_if_large(std::string& buffer) {
  if (buffer.capacity() > kKeptCapacity) buffer.shrink_to_fit();
}

}  // namespace

Connection::Connection(Host& host, int descriptor, std::string client_address, bool surplus)
    : host_(host),
      socket_(host.loop, descriptor, host.tls ? &*host.tls : nullptr, [this] { pump(); }),
      read_timer_(host.loop, [this] { on_read_timeout(); }),
      write_timer_(host.loop, [this] { close(Ending::stalled); }),
      client_address_(std::move(client_address)),
      surplus_(surplus) {}

void Connection::start() {
  read_timer_.set(read_timeout());
  schedule();
}

void Connection::close(Ending ending) {
  if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
  const auto self = shared_from_this();
  if (ending == Ending::stalled) socket_.abandon();
  if (responder_) std::exchange(responder_, nullptr)->on_end(ending);
  host_.on_closed(*this);
}

void Connection::respond(int status, Headers headers, std::string_view body) {
  if (status != 204) headers.emplace_back("Content-Length", std::to_string(body.size()));
  write_head(status, std::move(headers));
  if (request_.method != "HEAD") output_ += body;
  phase_ = Phase::finishing;
}

void Connection::start_stream(int status, Headers headers) {
  if (request_.http11) {
    headers.emplace_back("Transfer-Encoding", "chunked");
  } else {
    keep_alive_ = false;  // Only closing the connection can mark the stream's end.
  }
  write_head(status, std::move(headers));
  phase_ = Phase::streaming;
}

void Connection::write(std::string_view bytes) {
  if (bytes.empty() || request_.method == "HEAD") return;
  if (request_.http11) output_ += fmt::format("{:x}\r\n", bytes.size());
  output_ += bytes;
  if (request_.http11) output_ += "\r\n";
  schedule();
}

void Connection::end_stream() {
  if (request_.http11 && request_.method != "HEAD") output_ += "0\r\n\r\n";
  phase_ = Phase::finishing;
  schedule();
}

void Connection::write_head(int status, Headers headers) {
  if (parser_ && !parser_->done()) keep_alive_ = false;  // The rest of the body is unread.
  parser_.reset();
  body_.reset();
  read_timer_.cancel();
  if (!keep_alive_ || !request_.http11) {
    headers.emplace_back("Connection", keep_alive_ ? "keep-alive" : "close");
  }
  output_ += response_head(status, headers);
  schedule();
}

void Connection::schedule() {
  if (pumping_ || std::exchange(scheduled_, true)) return;
  host_.loop.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->scheduled_ = false;
      self->pump();
    }
  });
}

void Connection::pump() {
  const auto self = shared_from_this();
  pumping_ = true;
  bool progress = true;
  try {
    for (int step = 0; progress && step < kStepsPerTurn; ++step) {
      progress = phase_ != Phase::closed && (send() || parse() || receive());
    }
  } catch (const std::exception& error) {
    log::warn("closed the connection from {}: {}", client_address_, printable(error.what()));
    close(Ending::aborted);
  }
  pumping_ = false;
  if (progress) schedule();
}

bool Connection::send() {
  if (output_.empty()) {
    if (phase_ != Phase::finishing) return false;
    finish();
    return true;
  }
  const std::optional<size_t> count = socket_.write(std::string_view(output_).substr(sent_));
  if (!count) {
    close(Ending::disconnected);
    return true;
  }
  sent_ += *count;
  if (sent_ < output_.size()) {
    if (*count > 0 || !write_timer_.is_set()) write_timer_.set(host_.limits.write_timeout);
    return *count > 0;
  }
  write_timer_.cancel();
  sent_ = 0;
  output_.clear();
  release_if_large(output_);
  if (phase_ == Phase::streaming) responder_->on_drained();
  if (phase_ == Phase::finishing && output_.empty()) finish();
  return true;
}

bool Connection::receive() {
  std::array<char, kReadBytes> buffer;
  const std::optional<size_t> count = socket_.read(buffer);
  if (!count) {
    close(Ending::disconnected);
    return true;
  }
  if (*count == 0) return false;
  if (phase_ == Phase::lingering) {
    const Clock::duration left = linger_end_ - Clock::now();
    if (left <= Clock::duration::zero()) close(Ending::aborted);
    read_timer_.set(std::min(left, kLingerSilence));
  } else if (phase_ <= Phase::body ||
             (keep_alive_ && input_.size() + *count <= host_.limits.header_bytes)) {
    input_.append(buffer.data(), *count);
  } else {
    // The client has pipelined more than can be held. Closing tells it to send that again.
    keep_alive_ = false;
  }
  return true;
}

bool Connection::parse() {
  try {
    if (phase_ == Phase::idle || phase_ == Phase::head) return parse_head();
    return phase_ == Phase::body && parse_body();
  } catch (const StatusError& refusal) {
    refuse(refusal);
    return true;
  }
}

bool Connection::parse_head() {
  if (phase_ == Phase::idle) {
    // Some clients add a line break after a body.
    input_.erase(0, input_.find_first_not_of("\r\n"));
    if (input_.empty()) return false;
    phase_ = Phase::head;
    parser_.emplace(host_.limits.header_bytes);
    read_timer_.set(read_timeout());
  }
  std::optional<Request> request = parser_->read_head(input_);
  if (!request) return false;
  request_ = std::move(*request);
  if (socket_.lacks_tls()) {
    throw StatusError(400, "tls_required",
                      "This port speaks TLS. Use https:// in place of http://.");
  }
  keep_alive_ = request_.keep_alive && !surplus_;
  responder_ = host_.service.accept(*this);
  responder_->on_head();
  if (phase_ != Phase::head) return true;

  if (surplus_) throw too_many_connections();
  const uint64_t expected = request_.content_length.value_or(0);
  check_body_limits(0, expected);
  body_ = std::make_shared<Body>(host_.body_bytes, expected);
  phase_ = Phase::body;
  if (!parser_->done() && request_.http11 &&
      equal_ignoring_case(request_.header("Expect"), "100-continue")) {
    output_ += "HTTP/1.1 100 Continue\r\n\r\n";
  }
  return true;
}

bool Connection::parse_body() {
  const std::string part = parser_->read_body(input_);
  // The body is counted as it arrives, so that merely claiming a length takes nothing from other
  // clients.
  check_body_limits(body_->text().size(), part.size());
  body_->append(part);
  if (!parser_->done()) return false;
  parser_.reset();
  release_if_large(input_);
  read_timer_.cancel();
  phase_ = Phase::working;
  responder_->on_body(std::move(body_));
  return true;
}

void Connection::check_body_limits(uint64_t held, uint64_t more) const {
  const Limits& limits = host_.limits;
  if (more > limits.body_bytes - held) {
    throw StatusError(413, "body_too_large",
                      fmt::format("The request's body is larger than {}. Send less, or raise "
                                  "--max-body-size.",
                                  format_bytes(limits.body_bytes)));
  }
  if (*host_.body_bytes + more > limits.all_bodies_bytes) {
    throw StatusError(503, "body_memory_full",
                      fmt::format("The bodies of requests under way would take more than {}. Try "
                                  "again, or raise --max-body-memory.",
                                  format_bytes(limits.all_bodies_bytes)),
                      1);
  }
}

StatusError Connection::too_many_connections() const {
  return {503, "too_many_connections",
          fmt::format("The server has its limit of {} connections open. Try again, or raise "
                      "--max-connections.",
                      host_.limits.connections),
          1};
}

void Connection::refuse(const StatusError& refusal) {
  keep_alive_ = false;
  if (!responder_) responder_ = host_.service.accept(*this);
  responder_->on_refusal(refusal);
}

void Connection::finish() {
  std::exchange(responder_, nullptr)->on_end(Ending::sent);
  request_ = {};
  if (keep_alive_) {
    phase_ = Phase::idle;
    read_timer_.set(host_.limits.keep_alive_timeout);
  } else {
    phase_ = Phase::lingering;
    input_.clear();
    socket_.finish_writing();
    linger_end_ = Clock::now() + read_timeout();
    read_timer_.set(std::min(read_timeout(), kLingerSilence));
  }
  release_if_large(input_);
}

void Connection::on_read_timeout() {
  if (surplus_ && phase_ <= Phase::head && socket_.established()) {
    refuse(too_many_connections());
  } else if (phase_ == Phase::head || phase_ == Phase::body) {
    refuse({408, "request_timeout",
            fmt::format("The request did not arrive whole within {:g} s. Send it faster, or raise "
                        "--read-timeout.",
                        std::chrono::duration<double>(read_timeout()).count())});
  } else {
    close(Ending::aborted);
  }
}

Clock::duration Connection::read_timeout() const {
  return surplus_ ? std::min(kSurplusTime, host_.limits.read_timeout) : host_.limits.read_timeout;
}

}  // namespace tandem::http
