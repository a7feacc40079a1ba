// The front end on a real port, with a generator that does what no engine can be made to.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <future>
#include <list>
#include <thread>

#include "api/model_routes.h"
#include "api/scripted.h"
#include "api/scripted_generator.h"
#include "http/server.h"
#include "json/parsed_bytes.h"
#include "support/one_backend.h"
#include "support/raw_client.h"

namespace tandem::api {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::RawClient;
using ::testing::StartsWith;

constexpr std::string_view kHealth = "GET /health HTTP/1.1\r\nConnection: close\r\n\r\n";
constexpr std::string_view kHeadEnd = "\r\n\r\n";
constexpr std::string_view kLastChunk = "\r\n0\r\n\r\n";

std::string post(std::string_view path, std::string_view body) {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
}

std::string completion(bool stream, std::string_view fields = R"("prompt":"hi")") {
  const std::string body =
      fmt::format(R"({{"model":"tiny","max_tokens":900000,"stream":{},{}}})", stream, fields);
  return post("/v1/completions", body);
}

GeneratedToken token(char letter) { return {.id = letter, .logprob = 0, .alternatives = {}}; }

GenerationSummary ending(FinishReason reason, std::string error = "") {
  GenerationSummary summary;
  summary.finish_reason = reason;
  summary.error = std::move(error);
  return summary;
}

// The time limit is only against a hang.
bool eventually(const std::function<bool()>& condition) {
  const auto deadline = http::Clock::now() + 60s;
  while (!condition()) {
    if (http::Clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

class Serving : public ::testing::Test {
 protected:
  void start() {
    auto model = std::make_shared<ServedModel>(testing::tiny_served_model());
    model->context_length = 1'000'000;
    auto backend = std::make_shared<TextBackend>();
    backend->model = model;
    backend->make_generator = [this](const serving::RequestContext& /*client*/) {
      return std::shared_ptr<Generator>(std::shared_ptr<void>(), &generator);
    };
    frontend.emplace(loop, options);
    routes.emplace(*frontend, nullptr).open(models.emplace(backend));
    server_options.port = 0;
    port = server.emplace(loop, server_options, *frontend).port();
    thread = std::thread([this] { loop.run(); });
  }

  void TearDown() override {
    loop.stop();
    if (thread.joinable()) thread.join();
  }

  std::string health() const { return RawClient(port, kHealth).read_to_close(); }

  // Leaves the one live stream with far more output than its socket takes.
  void congest() {
    generator.emit(token('a'), 10'000);
    ASSERT_TRUE(eventually([&] { return generator.untaken() == 0; }));
  }

  testing::ScriptedGenerator generator;
  std::optional<testing::OneBackend> models;
  std::atomic<bool> drained = false;
  serving::FrontendOptions options;
  http::ServerOptions server_options;
  http::EventLoop loop;
  std::optional<serving::Frontend> frontend;
  std::optional<ModelRoutes> routes;
  std::optional<http::Server> server;
  int port = 0;
  std::thread thread;
};

TEST_F(Serving, AStuckEngineGets503UntilItMovesAgain) {
  start();
  models->is_stuck = true;
  EXPECT_THAT(health(), AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("engine_stuck")));
  EXPECT_THAT(RawClient(port, completion(true)).read_to_close(),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("Retry-After: ")));
  EXPECT_EQ(generator.started(), 0);
  models->is_stuck = false;
  EXPECT_THAT(health(), StartsWith("HTTP/1.1 200"));
}

TEST_F(Serving, AStreamThatCannotStartGetsARealStatus) {
  generator.before_start = [] { throw BusyError("full", 7); };
  start();
  EXPECT_THAT(RawClient(port, completion(true)).read_through(kHeadEnd),
              AllOf(StartsWith("HTTP/1.1 429"), HasSubstr("Retry-After: 7\r\n"),
                    HasSubstr("application/json")));
}

TEST_F(Serving, ALaterFailureEndsAStreamInAnErrorEvent) {
  start();
  RawClient client(port, completion(true));
  EXPECT_THAT(client.read_through(kHeadEnd), StartsWith("HTTP/1.1 200"));
  generator.emit(token('x'));
  client.read_through(R"("text":"x")");
  generator.emit(ending(FinishReason::error, "the fuse blew"));
  EXPECT_THAT(client.read_through(kLastChunk),
              AllOf(HasSubstr(R"(data: {"error":)"), HasSubstr("the fuse blew")));
  client.send(kHealth);
  EXPECT_THAT(client.read_to_close(), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(generator.live(), 0);
}

TEST_F(Serving, ALaterFailureOfAWholeReplyIs500) {
  start();
  RawClient client(port, completion(false));
  ASSERT_TRUE(eventually([&] { return generator.live() == 1; }));
  generator.emit(token('x'));
  generator.emit(ending(FinishReason::error, "the fuse blew"));
  EXPECT_THAT(client.read_through("the fuse blew"), StartsWith("HTTP/1.1 500"));
}

TEST_F(Serving, ASilentStreamGetsHeartbeatAfterHeartbeat) {
  options.heartbeat = 1ms;
  start();
  RawClient client(port, completion(true));
  client.read_through(kHeadEnd);
  for (int beat = 0; beat < 3; ++beat) {
    EXPECT_THAT(client.read_through("\n\n"), AllOf(HasSubstr("\r\n:"), Not(HasSubstr("data:"))));
  }
}

TEST_F(Serving, EventsStayWithTheGeneratorUntilTheClientReads) {
  start();
  RawClient client(port, completion(true));
  client.read_through(kHeadEnd);
  congest();
  generator.emit(token('z'));
  generator.emit(ending(FinishReason::length));
  // The loop answers this after it has heard of those events.
  EXPECT_THAT(health(), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(generator.untaken(), 2);
  EXPECT_THAT(client.read_through(kLastChunk),
              AllOf(HasSubstr(R"("text":"z")"), HasSubstr("[DONE]")));
}

TEST_F(Serving, AMessageLeavesItsEventsWithTheGeneratorUntilTheClientReads) {
  start();
  RawClient client(
      port,
      post("/v1/messages",
           R"({"messages":[{"role":"user","content":"hi"}],"max_tokens":900000,"stream":true})"));
  client.read_through(kHeadEnd);
  generator.emit(token('a'), 20'000);
  ASSERT_TRUE(eventually([&] { return generator.untaken() == 0; }));
  EXPECT_THAT(health(), StartsWith("HTTP/1.1 200"));
  generator.emit(token('z'));
  generator.emit(ending(FinishReason::length));
  EXPECT_THAT(health(), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(generator.untaken(), 2);
  EXPECT_THAT(client.read_through(kLastChunk),
              AllOf(HasSubstr(R"("text":"z")"), HasSubstr("message_stop")));
}

TEST_F(Serving, ResponsesAndMessagesParseTheirBodyOnceAndNeverTheirOwnOutput) {
  // The server also parses a few constants, such as a response's default settings.
  constexpr size_t kMostOtherBytes = 1000;
  const std::string turns =
      fmt::format(R"([{{"role":"user","content":"{}"}}])", std::string(5000, 'x'));
  start();
  for (const auto& [path, key, last_event] :
       {std::tuple{"/v1/responses", "input", "response.completed"},
        {"/v1/messages", "messages", "message_stop"}}) {
    const std::string body =
        fmt::format(R"({{"{}":{},"max_tokens":9000,"stream":true}})", key, turns);
    const uint64_t before = parsed_json_bytes;
    RawClient client(port, post(path, body));
    ASSERT_THAT(client.read_through(kHeadEnd), StartsWith("HTTP/1.1 200"));
    generator.emit(token('y'), 2000);
    generator.emit(ending(FinishReason::stop));
    EXPECT_THAT(client.read_through(kLastChunk), HasSubstr(last_event));
    EXPECT_GE(parsed_json_bytes - before, body.size()) << path;
    EXPECT_LT(parsed_json_bytes - before, body.size() + kMostOtherBytes) << path;
  }
}

TEST_F(Serving, AHangUpIsNoticedBehindMoreInputThanIsHeld) {
  start();
  {
    RawClient client(port, completion(true));
    client.read_through(kHeadEnd);
    client.send(std::string(1 << 20, 'G'));
    EXPECT_EQ(generator.live(), 1);
  }
  EXPECT_TRUE(eventually([&] { return generator.live() == 0; }));
}

TEST_F(Serving, ALargeBodyHoldsUpNoOtherRequestAndItsHangUpIsHonoured) {
  std::promise<void> release;
  std::atomic<int> starts = 0;
  generator.before_start = [&starts, released = release.get_future().share()] {
    if (++starts == 1) released.wait_for(60s);
  };
  start();
  {
    const RawClient large(port, completion(true, R"("prompt":"hi")" + std::string(300'000, ' ')));
    ASSERT_TRUE(eventually([&] { return starts == 1; }));
    EXPECT_THAT(health(), StartsWith("HTTP/1.1 200"));
    EXPECT_THAT(RawClient(port, completion(true)).read_through(kHeadEnd),
                StartsWith("HTTP/1.1 200"));
    EXPECT_EQ(generator.started(), 1);
  }
  release.set_value();
  EXPECT_TRUE(eventually([&] { return generator.started() == 2 && generator.live() == 0; }));
}

TEST_F(Serving, ABulkyReplyHoldsUpNoOtherRequestAndMissesNoWake) {
  std::promise<void> release;
  std::atomic<int> takes = 0;
  std::atomic<bool> timed_out = false;
  generator.after_take = [&, released = release.get_future().share()] {
    if (++takes == 1) timed_out = released.wait_for(30s) == std::future_status::timeout;
  };
  start();
  RawClient client(port, completion(false, R"("prompt":"hi","logprobs":0)"));
  ASSERT_TRUE(eventually([&] { return takes == 1; }));
  generator.emit(token('x'));
  generator.emit(ending(FinishReason::length));
  EXPECT_THAT(health(), StartsWith("HTTP/1.1 200"));
  release.set_value();
  EXPECT_THAT(client.read_through(R"("text":"x")"), StartsWith("HTTP/1.1 200"));
  EXPECT_FALSE(timed_out);
}

TEST_F(Serving, ADrainEndsEvenIfAClientReadsNothing) {
  server_options.limits.write_timeout = 1h;
  start();
  RawClient client(port, completion(true));
  client.read_through(kHeadEnd);
  congest();
  loop.post([this] { frontend->drain(0s, [this] { drained = true; }); });
  ASSERT_TRUE(eventually([&] { return drained.load(); }));
  EXPECT_EQ(generator.live(), 0);
}

TEST_F(Serving, ManyStreamsNeedNoMoreThreads) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  start();
  const auto before = threads();
  std::list<RawClient> clients;
  for (int i = 0; i < 1000; ++i) {
    clients.emplace_back(port, completion(true)).read_through(kHeadEnd);
  }
  EXPECT_LE(threads(), before);
  generator.emit(ending(FinishReason::length));
  for (RawClient& client : clients) client.read_through("[DONE]");
}

}  // namespace
}  // namespace tandem::api
