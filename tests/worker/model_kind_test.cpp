// A new kind of model is a row in two tables, and needs no change to the pool or the gateway.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <unistd.h>
#include <csignal>
#include <fstream>
#include <thread>

#include "gateway/gateway.h"
#include "support/files.h"
#include "support/raw_client.h"
#include "worker/worker.h"

namespace tandem::worker {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// The toy is a folder with one word in toy.json, and it answers every request with that word.
constexpr api::ModelType kParrotModel{"parrot", "a parrot", "/v1/parrot"};
constexpr uint64_t kParrotBytes = 1000;

struct ParrotBackend final : api::Backend {
  std::string word;
};

class ParrotRunner final : public ModelRunner {
 public:
  ParrotRunner(const LoadContext& context, const std::filesystem::path& folder) {
    backend_.model = context.model;
    std::ifstream(folder / "toy.json") >> backend_.word;
  }

  [[nodiscard]] const api::Backend& backend() const override { return backend_; }
  [[nodiscard]] uint64_t memory_bytes() const override { return kParrotBytes; }
  [[nodiscard]] RequestCounts requests() const override { return {}; }

 private:
  void write_own_stats(JsonWriter& json) const override { json.key("word").raw(backend_.word); }
  void add_own_metrics(serving::MetricsPage& page) const override {
    page.gauge("toy:words", "Words known.", 1);
  }

  ParrotBackend backend_;
};

constexpr ModelKind kParrotKind{
    &kParrotModel,
    {},
    [](ModelFiles& files) { return std::filesystem::exists(files.path() / "toy.json"); },
    [](ModelFiles& files, const WorkerOptions& /*options*/,
       api::ServedModel& /*model*/) -> OpenedModel {
      return {{.least = kParrotBytes}, [folder = files.path()](const LoadContext& context) {
                return std::make_unique<ParrotRunner>(context, folder);
              }};
    }};

constexpr api::Endpoint kParrotEndpoint{
    kParrotModel.path, &kParrotModel,
    // NOLINTNEXTLINE(performance-unnecessary-value-param): Endpoint::Start has this type.
    [](serving::ResponseSink& sink, serving::WorkQueues& /*queues*/, serving::BodyPtr /*body*/,
       const api::ModelLease& model) {
      sink.respond(200, serving::kJson, dynamic_cast<const ParrotBackend&>(*model).word);
    }};

std::string ask(int port, std::string_view method, std::string_view path,
                std::string_view body = "") {
  const std::string head =
      fmt::format("{} {} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", method, path,
                  body.size());
  return testing::RawClient(port, head + std::string(body)).read_to_close();
}

// Runs a worker and a gateway in this process, with the toy added to their tables.
class ToyKind : public ::testing::Test {
 protected:
  void SetUp() override {
    kinds.insert(kinds.end(), model_kinds().begin(), model_kinds().end());
    endpoints.insert(endpoints.end(), api::endpoints().begin(), api::endpoints().end());
    const std::string url = start_worker();
    worker_port = http::Url::parse(url).port;
    gateway_options.http.port = 0;
    gateway_options.endpoints = endpoints;
    gateway_options.workers = {gateway::WorkerSpec::make(url, false, "", Role::regular)};
    port = http::Url::parse(front.emplace(loop, gateway_options).url()).port;
    gateway_thread = std::jthread([this] { loop.run(); });
    for (int tries = 0; tries < 6000 && !ask(port, "GET", "/health").starts_with("HTTP/1.1 200");
         ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  void TearDown() override {
    loop.stop();
    std::raise(SIGTERM);
  }

  // Returns its URL once it is ready. Its budget holds one toy at a time.
  std::string start_worker() {
    for (const std::string name : {"ann", "bob"}) {
      std::filesystem::create_directory(folder.path() / name);
      std::ofstream(folder.path() / name / "toy.json") << '"' << name << '"';
      api::ServedModel& model = options.pool.emplace_back().model;
      model.names = {name};
      model.source = folder.path() / name;
    }
    std::array<int, 2> ends{};
    EXPECT_EQ(::pipe(ends.data()), 0);
    options.model = options.pool.front().model;
    options.http.port = 0;
    options.memory_budget = kParrotBytes;
    options.kinds = kinds;
    options.endpoints = endpoints;
    options.ready_descriptor = ends[1];
    worker_thread = std::jthread([this] { run_worker(options, {{}, {}, {}, {}, 0, &threads}); });
    std::string url;
    for (char byte = 0; ::read(ends[0], &byte, 1) == 1 && byte != '\n';) url += byte;
    for (const int end : ends) ::close(end);
    return url;
  }

  testing::TempDir folder;
  std::vector<ModelKind> kinds{kParrotKind};
  std::vector<api::Endpoint> endpoints{kParrotEndpoint};
  ThreadPool threads{1};
  WorkerOptions options;
  std::jthread worker_thread;
  gateway::GatewayOptions gateway_options;
  http::EventLoop loop;
  std::optional<gateway::Gateway> front;
  std::jthread gateway_thread;
  int worker_port = 0;
  int port = 0;
};

// A process takes over its signals only once, so this fixture has one test.
TEST_F(ToyKind, IsServedThroughAPoolAndAGatewayThatKnowOnlyItsRows) {
  EXPECT_THAT(ask(port, "GET", "/v1/models/bob"), HasSubstr(R"("type":"parrot")"));
  for (const std::string name : {"ann", "bob", "ann"}) {
    EXPECT_THAT(ask(port, "POST", "/v1/parrot", fmt::format(R"({{"model":"{}"}})", name)),
                AllOf(StartsWith("HTTP/1.1 200"), ::testing::EndsWith('"' + name + '"')));
  }
  EXPECT_THAT(
      ask(port, "POST", "/v1/chat/completions", R"({"model":"bob"})"),
      AllOf(StartsWith("HTTP/1.1 400"),
            HasSubstr("'bob' is a parrot. Use it at /v1/parrot, or name a language model.")));
  EXPECT_THAT(ask(port, "GET", "/tandem/stats"),
              HasSubstr(R"({"model":"ann","running":0,"waiting":0,"word":"ann"})"));
  EXPECT_THAT(ask(worker_port, "GET", "/metrics"),
              AllOf(HasSubstr(R"(toy:words{model_name="ann"} 1)"),
                    HasSubstr(R"(tandem:model_loads_total{model_name="ann"} 2)"),
                    HasSubstr(R"(tandem:model_unloads_total{model_name="bob"} 1)")));
}

}  // namespace
}  // namespace tandem::worker
