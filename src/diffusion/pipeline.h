#pragma once

#include <memory>
#include <stop_token>

#include "base/error.h"
#include "diffusion/autoencoder.h"
#include "diffusion/denoiser.h"
#include "diffusion/image_model.h"

namespace tandem::diffusion {

class Cancelled : public Error {
 public:
  Cancelled() : Error("the image was cancelled.") {}
};

// Receives one image's progress, on the thread that generates it. Each function may be empty.
struct Watcher {
  std::stop_token stop;  // Checked before each run of a network.
  std::function<void(int done, int steps)> on_step;
  int previews = 0;  // An upper limit, since the last step has no preview.
  std::function<void(int index, const Image&)> on_preview;
};

// An image model with its weights. One thread at a time uses it.
class Pipeline {
 public:
  // The device must outlive it.
  Pipeline(std::shared_ptr<const ImageModel> model, const Device& device, bool eager);

  // The same job and seed give the same bits on any CPU, with any number of threads. It is one step
  // for the profiler. Throws Cancelled if it is stopped.
  Image draw(const ImageJob& job, uint32_t seed, const Watcher& watcher = {});

  [[nodiscard]] const std::shared_ptr<const ImageModel>& model() const { return model_; }
  [[nodiscard]] const RunCounts& counts() const { return runner_.counts; }
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] Denoiser& denoiser() { return denoiser_; }
  [[nodiscard]] Autoencoder& autoencoder() { return autoencoder_; }

 private:
  class Drawing;

  std::shared_ptr<const ImageModel> model_;
  Runner runner_;
  WeightStore store_;
  Denoiser denoiser_;
  Autoencoder autoencoder_;
};

// Estimates the memory needed to generate images of the model's default size, without reading the
// weights.
uint64_t estimate_memory(const ImageModel& model);

}  // namespace tandem::diffusion
