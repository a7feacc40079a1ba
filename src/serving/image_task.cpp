#include "serving/image_task.h"

#include "api/images/reply.h"
#include "api/openai.h"
#include "diffusion/image_worker.h"
#include "serving/task_address.h"

namespace tandem::serving {
namespace {

using api::images::ImageCall;

// It belongs to the loop's thread.
class ImageTask final : public Task {
 public:
  using Address = TaskAddress<ImageTask>;

  ImageTask(Caller& caller, BackendPtr backend) : caller_(caller), backend_(std::move(backend)) {}

  [[nodiscard]] Caller& caller() const { return caller_; }
  std::string heartbeat() override { return std::string(api::openai::kHeartbeat); }
  std::string failure(const std::string& error_body) override {
    return api::openai::stream_failure(error_body);
  }

  void order(ImageCall call, const Address& address);
  void write(std::string_view events) { caller_.write(events); }
  void finish(std::string_view body) {
    if (caller_.streaming()) {
      caller_.end_stream();
    } else {
      caller_.respond(200, kJson, body);
    }
  }

 private:
  Caller& caller_;
  BackendPtr backend_;
  std::shared_ptr<void> order_;
};

// Encodes on the worker's thread. An order's output is bounded, so a slow client holds up nothing.
class Courier final : public diffusion::OrderListener {
 public:
  Courier(const ImageCall& call, ImageTask::Address address)
      : reply_(call), address_(std::move(address)) {}

  void on_step(int done, int steps) override { send(reply_.step(done, steps)); }
  void on_preview(int index, const Image& image) override { send(reply_.preview(index, image)); }
  void on_image(uint32_t seed, const Image& image) override { send(reply_.image(seed, image)); }

  void on_end(std::exception_ptr error) override {
    if (error) {
      address_.fail(std::move(error));
    } else {
      address_.post([body = reply_.finish()](ImageTask& task) { task.finish(body); });
    }
  }

 private:
  void send(std::string events) const {
    if (!events.empty())
      address_.post([events = std::move(events)](ImageTask& task) { task.write(events); });
  }

  api::images::ImageReply reply_;
  ImageTask::Address address_;
};

void ImageTask::order(ImageCall call, const Address& address) {
  const diffusion::ImageJob& job = call.order.job;
  caller_.record().details = fmt::format(" images={} size={} steps={}", call.order.count,
                                         diffusion::size_text(job.size), job.steps);
  auto courier = std::make_shared<Courier>(call, address);
  order_ = backend_->images->submit(std::move(call.order), std::move(courier));
  if (call.delivery.stream) caller_.start_stream(kEventStream);
}

}  // namespace

void start_image_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                      const BackendPtr& backend) {
  backend->images->check_room();
  const auto task = std::make_shared<ImageTask>(caller, backend);
  caller.attach(task);
  const bool edits = caller.route() == api::images::kEditsPath;
  const ImageTask::Address address{threads.loop, task};
  const auto read = [address, edits, body = std::move(body), model = backend->model,
                     type = std::string(caller.request().header("Content-Type"))] {
    auto call =
        std::make_shared<ImageCall>(edits ? api::images::read_edit(type, body->text(), *model)
                                          : api::images::read_generation(body->text(), *model));
    return [call, address](ImageTask& self) { self.order(std::move(*call), address); };
  };
  // A small file can hold a large image, so uploads take turns too.
  address.offload(threads.large_bodies, read);
}

}  // namespace tandem::serving
