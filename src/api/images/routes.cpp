#include "api/images/routes.h"

#include <utility>

#include "api/event_stream.h"
#include "api/images/reply.h"

namespace tandem::api::images {
namespace {

class ImageTask final : public serving::Task {
 public:
  ImageTask(serving::ResponseSink& sink, std::shared_ptr<const ImageBackend> backend)
      : sink_(sink), backend_(std::move(backend)) {}

  std::string heartbeat() override { return std::string(kHeartbeat); }
  std::string failure(const http::StatusError& error) override { return stream_failure(error); }

  void submit(ImageCall call, const serving::TaskHandle& handle);

 private:
  serving::ResponseSink& sink_;
  std::shared_ptr<const ImageBackend> backend_;
  std::shared_ptr<void> submission_;
};

// Encodes the images on the model's thread, and posts them to the sink. A request's output is
// bounded, so a slow client holds up nothing.
class ImageSender final : public diffusion::ImageListener {
 public:
  ImageSender(const ImageCall& call, serving::TaskHandle handle, serving::ResponseSink& sink)
      : reply_(call), handle_(std::move(handle)), sink_(sink) {}

  void on_step(int done, int steps) override { send(reply_.step(done, steps)); }
  void on_preview(int index, const Image& image) override { send(reply_.preview(index, image)); }
  void on_image(uint32_t seed, const Image& image) override { send(reply_.image(seed, image)); }
  void on_end(std::exception_ptr error) override {
    if (error) {
      handle_.fail(std::move(error));
      return;
    }
    handle_.post([&sink = sink_, body = reply_.finish()] {
      sink.streaming() ? sink.end_stream() : sink.respond(200, serving::kJson, body);
    });
  }

 private:
  void send(std::string events) const {
    if (!events.empty())
      handle_.post([&sink = sink_, events = std::move(events)] { sink.write(events); });
  }

  ImageReply reply_;
  serving::TaskHandle handle_;
  serving::ResponseSink& sink_;
};

void ImageTask::submit(ImageCall call, const serving::TaskHandle& handle) {
  const diffusion::ImageJob& job = call.series.job;
  sink_.context().report->details = {{"images", int64_t{call.series.count}},
                                     {"size", diffusion::size_text(job.size)},
                                     {"steps", int64_t{job.steps}}};
  auto sender = std::make_shared<ImageSender>(call, handle, sink_);
  submission_ =
      backend_->worker->submit(std::move(call.series), std::move(sender), sink_.context().share);
  if (call.delivery.stream) sink_.start_stream(serving::kEventStream);
}

void start_image_task(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      const ModelLease& model, std::function<ImageCall(const ImageBackend&)> read) {
  const auto backend = std::static_pointer_cast<const ImageBackend>(model);
  backend->worker->check_capacity(sink.context().share);
  const auto task = std::make_shared<ImageTask>(sink, backend);
  sink.attach(task);
  const serving::TaskHandle handle(queues.loop, task, sink);
  // A small file can hold a large image, so every request counts as a large body.
  handle.offload(queues.large_bodies, sink.context(),
                 [&task = *task, handle, backend, read = std::move(read)] {
                   return [&task, handle, call = std::make_shared<ImageCall>(read(*backend))] {
                     task.submit(std::move(*call), handle);
                   };
                 });
}

}  // namespace

void start_generation(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model) {
  start_image_task(sink, queues, model, [body = std::move(body)](const ImageBackend& backend) {
    return read_generation(body->text(), backend);
  });
}

void start_edit(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                const ModelLease& model) {
  const std::string type(sink.context().request.header("Content-Type"));
  start_image_task(sink, queues, model,
                   [type, body = std::move(body)](const ImageBackend& backend) {
                     return read_edit(type, body->text(), backend);
                   });
}

}  // namespace tandem::api::images
