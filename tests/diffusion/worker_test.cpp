// The worker's queue, and its profiler behind the routes that a server gives it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

#include "api/images/routes.h"
#include "api/model_routes.h"
#include "diffusion/image_worker.h"
#include "http/server.h"
#include "runtime/packs/device_host.h"
#include "support/image_models.h"
#include "support/one_backend.h"
#include "support/packs.h"
#include "support/raw_client.h"

namespace tandem::diffusion {
namespace {

using ::testing::StartsWith;

// Holds the worker in its first step until it is let go.
struct Gate final : ImageListener {
  void on_step(int done, int /*steps*/) override {
    if (done > 0 || !seeds.empty()) return;
    entered.set_value();
    opened.get_future().wait();
  }
  void on_preview(int /*index*/, const Image& /*image*/) override {}
  void on_image(uint32_t seed, const Image& /*image*/) override { seeds.push_back(seed); }
  void on_end(std::exception_ptr error) override { ended.set_value(error == nullptr); }

  std::promise<void> entered;
  std::promise<void> opened;
  std::promise<bool> ended;
  std::vector<uint32_t> seeds;
};

TEST(ImageWorker, RefusesPastItsQueueAndDropsWhatIsCancelled) {
  ThreadPool pool(1);
  const auto model = testing::image_miniature("lcm");
  ImageWorker worker(
      std::make_unique<Pipeline>(model, Device{{testing::fastest_pack()}, &pool}, false), 1);
  const ImageSeries series{model->prepare(testing::image_request(2)), 2, 0};
  const std::array gates{std::make_shared<Gate>(), std::make_shared<Gate>(),
                         std::make_shared<Gate>()};

  auto running = worker.submit(series, gates[0]);
  gates[0]->entered.get_future().wait();
  auto waiting = worker.submit(series, gates[1]);
  EXPECT_THROW(static_cast<void>(worker.submit(series, gates[2])), BusyError);
  waiting.reset();
  waiting = worker.submit(series, gates[2]);
  running.reset();
  gates[0]->opened.set_value();
  gates[2]->opened.set_value();

  EXPECT_TRUE(gates[2]->ended.get_future().get());
  EXPECT_EQ(gates[2]->seeds, (std::vector<uint32_t>{7, 8}));
  EXPECT_TRUE(gates[0]->seeds.empty());
  const ImageStats stats = worker.stats();
  EXPECT_EQ(std::tuple(stats.images, stats.steps, stats.cancelled, stats.requests.waiting),
            std::tuple(2, 4, 2, 0));
}

struct Calls {
  int built = 0;
  int starts = 0;
  int steps = 0;
  int stops = 0;

  bool operator==(const Calls&) const = default;
};

class CountingProfiler final : public Profiler {
 public:
  explicit CountingProfiler(Calls& calls) : Profiler({}), calls_(calls) { ++calls_.built; }

 private:
  void begin_recording() override { ++calls_.starts; }
  void begin_step(std::string label) override {
    calls_.steps += label == "diffusion_forward" ? 1 : 0;
  }
  void end_step() override {}
  Files end_recording(const std::string& /*file_prefix*/) override {
    ++calls_.stops;
    return {};
  }

  Calls& calls_;
};

class ImageProfiling : public ::testing::Test {
 protected:
  // Starts, draws and stops through a whole server's life. Returns the status line of the start.
  std::string profile(std::string_view config) {
    const auto maker = [](Calls& calls) {
      return [&calls](const ProfilerConfig& /*config*/) {
        return std::make_unique<CountingProfiler>(calls);
      };
    };
    const DeviceHost host(1, "portable", parse_profiler_config(config),
                          {maker(tracer), maker(cuda)});
    auto model = std::make_shared<api::ServedModel>();
    model->names = {"m"};
    model->type = &api::images::kImageModel;
    http::EventLoop loop;
    Device device = host.device();
    device.packs = {testing::fastest_pack()};
    ImageWorker worker(std::make_unique<Pipeline>(testing::image_miniature("lcm"), device, false),
                       1);
    auto backend = std::make_shared<api::images::ImageBackend>();
    backend->model = model;
    backend->worker = &worker;
    testing::OneBackend models(backend);
    serving::Frontend frontend(loop, {});
    api::ModelRoutes routes(frontend, device.profiler);
    routes.open(models);
    http::ServerOptions options;
    options.port = 0;
    const http::Server server(loop, options, frontend);
    const std::jthread thread([&] { loop.run(); });

    const auto post = [&](std::string_view path, std::string_view body) {
      const std::string head =
          fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n", path, body.size());
      return testing::RawClient(server.port(), head + std::string(body)).read_through("\r\n");
    };
    const std::string started = post("/start_profile", "");
    EXPECT_THAT(post("/v1/images/generations", R"({"prompt":"a","steps":1})"),
                StartsWith("HTTP/1.1 200"));
    EXPECT_EQ(post("/stop_profile", ""), started);
    stops_while_serving = tracer.stops + cuda.stops;
    loop.stop();
    return started;
  }

  Calls tracer;
  Calls cuda;
  int stops_while_serving = 0;
};

TEST_F(ImageProfiling, NoConfigurationBuildsNoProfiler) {
  EXPECT_THAT(profile("{}"), StartsWith("HTTP/1.1 404"));
  EXPECT_EQ(tracer, Calls());
  EXPECT_EQ(cuda, Calls());
}

TEST_F(ImageProfiling, CudaNeverBuildsTheTracerAndGetsEachCallOnce) {
  EXPECT_THAT(profile(R"({"profiler":"cuda"})"), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(tracer, Calls());
  EXPECT_EQ(cuda, (Calls{1, 1, 1, 1}));
  EXPECT_EQ(stops_while_serving, 1);
}

TEST_F(ImageProfiling, TheTracerIsBuiltOnlyWhenItIsNamed) {
  EXPECT_THAT(profile(R"({"profiler":"trace","dir":"unused"})"), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(tracer, (Calls{1, 1, 1, 1}));
  EXPECT_EQ(cuda, Calls());
}

}  // namespace
}  // namespace tandem::diffusion
