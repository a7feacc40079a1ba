#include "http/request_parser.h"

#include <algorithm>

#include "base/byte_size.h"
#include "http/grammar.h"

namespace tandem::http {
namespace {

[[noreturn]] void refuse_as_malformed(std::string_view cause) {
  throw StatusError(400, "malformed_request",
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

class RequestParser::Grammar final : public MessageGrammar<true> {
 public:
  Request request;

 private:
  void reject(std::string_view cause) const override { refuse_as_malformed(cause); }

  void on_request_impl(boost::beast::http::verb /*verb*/, Text method, Text target, int version,
                       Fault& /*error*/) override {
    request.method = method;
    request.path = path_of(target);
    request.query = target.substr(std::min(target.find('?'), target.size() - 1) + 1);
    request.http11 = version >= 11;
  }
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
    throw StatusError(
        431, "headers_too_large",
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
  request.headers = std::move(grammar_->headers);
  request.keep_alive = grammar_->keep_alive();
  if (const auto length = grammar_->content_length()) request.content_length = *length;
  return std::move(request);
}

std::string RequestParser::read_body(std::string& input) {
  std::string body = grammar_->take_body(input);
  if (!done() && input.size() > max_head_bytes_) {
    refuse_as_malformed("a chunk's header or the trailer is longer than --max-header-size");
  }
  return body;
}

bool RequestParser::done() const { return grammar_->is_done(); }

}  // namespace tandem::http
