#include "http/request_parser.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <limits>

#include "base/byte_size.h"

namespace tandem::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;

[[noreturn]] void refuse_as_malformed(std::string_view cause) {
  throw Refusal(400, "malformed_request",
                fmt::format("This is not a valid HTTP/1.1 request: {}.", cause));
}

std::string_view path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  const size_t scheme_end = target.find("://");
  if (target.starts_with('/') || scheme_end == std::string_view::npos) return target;
  const size_t path = target.find('/', scheme_end + 3);
  return path == std::string_view::npos ? "/" : target.substr(path);
}

}  // namespace

class RequestParser::Grammar final : public beast::http::basic_parser<true> {
 public:
  // The limits are enforced outside, where the messages can name their flags.
  Grammar() {
    header_limit(std::numeric_limits<uint32_t>::max());
    body_limit(std::numeric_limits<uint64_t>::max());
  }

  // Returns how many bytes it used.
  size_t feed(std::string_view bytes) {
    error_code error;
    const size_t used = put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
    if (error && error != beast::http::error::need_more) refuse_as_malformed(error.message());
    return used;
  }

  Request request;
  std::string body;

 private:
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       error_code& /*error*/) override {
    request.method = method;
    request.path = path_of(target);
    request.http11 = version >= 11;
  }

  void on_field_impl(beast::http::field field, Text name, Text value, error_code& error) override {
    // Beast would take any other coding for no body, and the body for the next request.
    if (field == beast::http::field::transfer_encoding && !equal_ignoring_case(value, "chunked")) {
      error = beast::http::error::bad_transfer_encoding;
    }
    if (!in_body_) request.headers.emplace_back(name, value);
  }

  size_t on_body_impl(Text bytes, error_code& /*error*/) override {
    body += bytes;
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t /*left*/, Text bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_header_impl(error_code& /*error*/) override { in_body_ = true; }
  void on_response_impl(int /*status*/, Text /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/,
                         error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/,
                            error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  bool in_body_ = false;
};

RequestParser::RequestParser(size_t max_head_bytes)
    : max_head_bytes_(max_head_bytes), grammar_(std::make_unique<Grammar>()) {}

RequestParser::~RequestParser() = default;

std::optional<Request> RequestParser::read_head(std::string& input) {
  if (input.empty()) return std::nullopt;
  if (input.front() < 'A' || input.front() > 'z') {
    refuse_as_malformed("it does not begin with a method. For https://, set --ssl-certfile");
  }
  size_t end = input.find("\r\n\r\n", searched_);
  if (end == std::string::npos && input.find("\n\n", searched_) != std::string::npos) {
    refuse_as_malformed("its lines must end in CR LF");
  }
  const bool whole = end != std::string::npos;
  end = whole ? end + 4 : input.size();
  if (end > max_head_bytes_) {
    throw Refusal(431, "headers_too_large",
                  fmt::format("The request's line and headers take more than {}. Shorten them, or "
                              "raise --max-header-size.",
                              format_bytes(max_head_bytes_)));
  }
  if (!whole) {
    searched_ = std::max<size_t>(end, 3) - 3;
    return std::nullopt;
  }
  input.erase(0, grammar_->feed(std::string_view(input).substr(0, end)));
  if (!grammar_->is_header_done()) refuse_as_malformed("bad header");
  Request& request = grammar_->request;
  request.keep_alive = grammar_->keep_alive();
  if (const auto length = grammar_->content_length()) request.content_length = *length;
  return std::move(request);
}

std::string RequestParser::read_body(std::string& input) {
  std::string_view rest = input;
  while (!rest.empty() && !done()) {
    const size_t used = grammar_->feed(rest);
    if (used == 0) break;
    rest.remove_prefix(used);
  }
  input.erase(0, input.size() - rest.size());
  if (!done() && input.size() > max_head_bytes_) {
    refuse_as_malformed("a chunk's header or the trailer is longer than --max-header-size");
  }
  return std::exchange(grammar_->body, {});
}

bool RequestParser::done() const { return grammar_->is_done(); }

}  // namespace tandem::http
