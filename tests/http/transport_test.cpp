#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "http/event_loop.h"
#include "http/request_parser.h"

namespace tandem::http {
namespace {

using namespace std::chrono_literals;

struct Parsed {
  int refusal = 0;
  bool done = false;
  Request request;
  std::string body;
  std::string rest;
};

Parsed parse(std::string_view bytes, size_t piece, size_t max_head_bytes = 200) {
  Parsed parsed;
  RequestParser parser(max_head_bytes);
  std::optional<Request> request;
  try {
    for (size_t at = 0; at < bytes.size(); at += piece) {
      parsed.rest += bytes.substr(at, piece);
      if (!request) request = parser.read_head(parsed.rest);
      if (request) parsed.body += parser.read_body(parsed.rest);
    }
  } catch (const StatusError& refusal) {
    parsed.refusal = refusal.status;
  }
  parsed.done = parser.done();
  parsed.request = request.value_or(Request{});
  return parsed;
}

TEST(RequestParser, ReadsTheSameHoweverTheBytesArrive) {
  for (const std::string_view framing :
       {"Content-Length: 11\r\n\r\nhello world",
        "Transfer-Encoding: Chunked\r\n\r\n5;a=b\r\nhello\r\n6\r\n world\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\nb\r\nhello world\r\n0\r\nLate: x\r\n\r\n"}) {
    const std::string bytes = "POST /a?b HTTP/1.1\r\nx-Key:  k \r\n" + std::string(framing) + "GET";
    for (size_t piece = 1; piece <= bytes.size(); ++piece) {
      SCOPED_TRACE(fmt::format("{} in pieces of {}", framing, piece));
      const Parsed parsed = parse(bytes, piece);
      ASSERT_TRUE(parsed.done);
      EXPECT_EQ(parsed.request.method + parsed.request.path, "POST/a");
      EXPECT_EQ(parsed.request.header("X-KEY"), "k");
      EXPECT_EQ(parsed.request.header("Late"), "");
      EXPECT_EQ(parsed.body, "hello world");
      EXPECT_EQ(parsed.rest, "GET");
    }
  }
}

TEST(RequestParser, RefusesWhatAProxyMightFrameDifferently) {
  for (const std::string_view rest :
       {"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "Content-Length: -1\r\n\r\n",
        "Content-Length: 99999999999999999999999\r\n\r\n", "Content-Length : 1\r\n\r\n",
        "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
        "Transfer-Encoding: gzip\r\n\r\n", "Transfer-Encoding: gzip, chunked\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        "Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n0\r\n\r\n", "Host: a\n\n"}) {
    for (const size_t piece : {1, 1000}) {
      EXPECT_EQ(parse("POST / HTTP/1.1\r\n" + std::string(rest), piece).refusal, 400) << rest;
    }
  }
}

TEST(RequestParser, TakesAHeadOfExactlyTheLimit) {
  const std::string head = "GET / HTTP/1.1\r\nA: b\r\n\r\n";
  for (const size_t piece : {1, 1000}) {
    EXPECT_TRUE(parse(head + std::string(100, 'G'), piece, head.size()).done);
    EXPECT_EQ(parse(head, piece, head.size() - 1).refusal, 431);
  }
}

TEST(RequestParser, HoldsNoEndlessChunkHeaderOrTrailer) {
  const std::string head = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  EXPECT_EQ(parse(head + "1;" + std::string(300, 'x'), 7).refusal, 400);
  EXPECT_EQ(parse(head + "0\r\nA: " + std::string(300, 'x'), 7).refusal, 400);
}

TEST(RequestParser, FindsThePathInAnAbsoluteTarget) {
  const auto path_of = [](const std::string& target) {
    return parse("GET " + target + " HTTP/1.1\r\n\r\n", 1).request.path;
  };
  EXPECT_EQ(path_of("http://host:1/v1/models?a=/b"), "/v1/models");
  EXPECT_EQ(path_of("http://host"), "/");
  EXPECT_EQ(path_of("/v1/models/s3://b/m"), "/v1/models/s3://b/m");
}

TEST(PercentDecoding, KeepsWhatIsNoEscape) {
  EXPECT_EQ(percent_decoded("a%2Fb%2f"), "a/b/");
  EXPECT_EQ(percent_decoded("%252F+%zz%-1%2g%2"), "%2F+%zz%-1%2g%2");
}

TEST(Timer, RingsOnceForTheLastTimeThatWasSet) {
  EventLoop loop;
  std::string rung;
  Timer put_off(loop, [&] {
    rung += "put off";
    loop.stop();
  });
  Timer brought_forward(loop, [&] {
    rung += "brought forward, ";
    put_off.set(1ms);
  });
  Timer cancelled(loop, [&] { rung += "cancelled, "; });
  put_off.set(0ms);
  put_off.set(1h);
  cancelled.set(0ms);
  cancelled.cancel();
  Timer(loop, [&] { rung += "destroyed, "; }).set(0ms);
  brought_forward.set(1h);
  brought_forward.set(2ms);
  loop.run();
  EXPECT_EQ(rung, "brought forward, put off");
}

}  // namespace
}  // namespace tandem::http
