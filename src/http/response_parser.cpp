#include "http/response_parser.h"

#include "http/grammar.h"

namespace tandem::http {
namespace {

constexpr size_t kMostHeadBytes = 64 << 10;

[[noreturn]] void fail_as_malformed(std::string_view cause) {
  fail("its response is not valid HTTP/1.1: {}", cause);
}

}  // namespace

class ResponseParser::Grammar final : public MessageGrammar<false> {
 public:
  int status = 0;

 private:
  void reject(std::string_view cause) const override { fail_as_malformed(cause); }

  void on_response_impl(int code, Text /*reason*/, int /*version*/, Fault& /*error*/) override {
    status = code;
  }
};

ResponseParser::ResponseParser() : grammar_(std::make_unique<Grammar>()) {}
ResponseParser::~ResponseParser() = default;

std::optional<Response> ResponseParser::read_head(std::string& input) {
  while (!input.empty()) {
    if (input.front() != 'H') fail_as_malformed("it has no status line");
    const size_t end = input.find("\r\n\r\n");
    if (std::min(end, input.size()) > kMostHeadBytes) fail_as_malformed("its head is over 64 KiB");
    if (end == std::string::npos) break;
    input.erase(0, grammar_->feed(std::string_view(input).substr(0, end + 4)));
    if (!grammar_->is_header_done()) fail_as_malformed("bad header");
    if (grammar_->status >= 200) {
      return Response{grammar_->status, std::move(grammar_->headers), grammar_->need_eof()};
    }
    grammar_ = std::make_unique<Grammar>();
  }
  return std::nullopt;
}

std::string ResponseParser::read_body(std::string& input) {
  std::string body = grammar_->take_body(input);
  if (!done() && input.size() > kMostHeadBytes) fail_as_malformed("a chunk's header is too long");
  return body;
}

bool ResponseParser::done() const { return grammar_->is_done(); }
bool ResponseParser::keep_alive() const { return grammar_->keep_alive(); }

}  // namespace tandem::http
