#include "worker/kinds/image.h"

#include "api/images/request.h"
#include "hub/resolve.h"
#include "models/estimates.h"
#include "models/image/pipeline_files.h"
#include "worker/kinds/queue_runner.h"
#include "worker/worker_options.h"

namespace tandem::worker {
namespace {

class ImageRunner final : public QueueRunner<diffusion::ImageWorker, api::images::ImageBackend> {
 public:
  using QueueRunner::QueueRunner;

 private:
  void write_own_stats(JsonWriter& json) const override {
    json.key("images").integer(static_cast<int64_t>(worker().stats().images));
  }

  void add_own_metrics(serving::MetricsPage& page) const override {
    const diffusion::ImageStats stats = worker().stats();
    page.counter("tandem:images_total", "Images generated.", stats.images);
    page.counter("tandem:image_steps_total", "Denoising steps taken.", stats.steps);
    page.counter("tandem:image_cancellations_total", "Requests that were given up.",
                 stats.cancelled);
    page.counter("tandem:image_plans_total", "Plans captured.", stats.runs.captured);
    for (const auto& [mode, runs] :
         {std::pair{"replayed", stats.runs.replayed}, {"eager", stats.runs.eager}}) {
      page.counter("tandem:image_network_runs_total", "Runs of the model's networks.", runs,
                   {{"mode", mode}});
    }
  }
};

}  // namespace

bool is_image_model(ModelFiles& files) { return pipeline::is_at(files.path()); }

OpenedModel open_image_model(ModelFiles& files, const WorkerOptions& options,
                             api::ServedModel& model) {
  if (const auto& autoencoder = options.images.autoencoder)
    files.add(resolve_model(*autoencoder, Need::weights));
  require_pack_fits(*options.pack, model.source, nullptr);
  const std::shared_ptr<const diffusion::ImageModel> images =
      diffusion::ImageModel::open(files.path(), options.images);
  static_cast<void>(images->prepare({}));  // This finds defaults that every request would fail on.
  const uint64_t bytes = diffusion::estimate_memory(*images);
  return {{.least = bytes}, [&options, images, bytes](const LoadContext& context) {
            // The estimate is rough, so only a budget that was asked for refuses the model.
            if (options.memory_budget) context.require_memory(bytes);
            return std::make_unique<ImageRunner>(
                context.model, context.loaders.images(images, context.model->source),
                options.image_queue, bytes);
          }};
}

}  // namespace tandem::worker
