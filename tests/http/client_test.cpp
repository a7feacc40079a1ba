#include <gmock/gmock.h>

#include "http/response_parser.h"
#include "http/url.h"

namespace tandem::http {
namespace {

TEST(Url, IsWrittenInOneWay) {
  EXPECT_EQ(Url::parse("http://host:80/a//").text(), "http://host/a");
  EXPECT_EQ(Url::parse("https://host").port, 443);
  const Url literal = Url::parse("http://[::1]:8000/");
  EXPECT_EQ(literal.host, "::1");
  EXPECT_EQ(literal.text(), "http://[::1]:8000");
}

TEST(Url, RefusesWhatIsNoPlainAddress) {
  for (const char* text : {"", "host:80", "http://", "http://host:99999", "http://host/\r\nA: b",
                           "http://host/?key=1", "file:///a"}) {
    EXPECT_THROW(Url::parse(text), RequestError) << text;
  }
}

TEST(ResponseParser, ReadsTheSameHoweverTheBytesArrive) {
  const std::string_view bytes =
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Made\r\nTransfer-Encoding: chunked\r\n\r\n"
      "2\r\nab\r\n3;x=y\r\ncde\r\n0\r\n\r\n";
  for (size_t piece = 1; piece <= bytes.size(); ++piece) {
    ResponseParser parser;
    std::optional<Response> head;
    std::string input;
    std::string body;
    for (size_t at = 0; at < bytes.size(); at += piece) {
      EXPECT_FALSE(parser.done());
      input += bytes.substr(at, piece);
      if (!head) head = parser.read_head(input);
      if (head) body += parser.read_body(input);
    }
    EXPECT_EQ(head.value_or(Response()).status, 201);
    EXPECT_EQ(body, "abcde");
    EXPECT_TRUE(parser.done() && parser.keep_alive() && input.empty());
  }
}

TEST(ResponseParser, RefusesWhatIsNotHttp) {
  for (std::string input :
       std::vector<std::string>{"SSH-2.0", "HTTP/1.1 two\r\n\r\n", std::string(70'000, 'H'),
                                "HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n"}) {
    EXPECT_THROW(ResponseParser().read_head(input), Error);
  }
}

}  // namespace
}  // namespace tandem::http
