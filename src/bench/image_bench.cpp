#include "bench/image_bench.h"

#include <chrono>
#include <nlohmann/json.hpp>

#include "bench/load.h"
#include "bench/provenance.h"

namespace tandem::bench {
namespace {

constexpr std::array kImageMetrics{kStepMs, "text_ms", "denoise_ms", "decode_ms"};

Step time_image(diffusion::Pipeline& pipeline, const diffusion::ImageJob& job) {
  std::vector<Clock::time_point> marks;
  diffusion::Watcher watcher;
  watcher.on_step = [&](int /*done*/, int /*steps*/) { marks.push_back(Clock::now()); };
  const Clock::time_point start = Clock::now();
  pipeline.draw(job, job.seed, watcher);
  const Clock::time_point end = Clock::now();
  const double tokens = 1.0 * job.steps * pipeline.model()->latent_extent(job.size).pixels();
  return {{kStepMs, milliseconds(end - start)},
          {"text_ms", milliseconds(marks.front() - start)},
          {"denoise_ms", milliseconds(marks.back() - marks.front())},
          {"decode_ms", milliseconds(end - marks.back())},
          {kTokensPerSecond, 1000 * tokens / milliseconds(end - start)}};
}

}  // namespace

Json bench_image(diffusion::Pipeline& pipeline, const std::string& model_name,
                 const diffusion::ImageJob& job, const Device& device, StepCounts counts) {
  const std::vector<Step> steps =
      measure_steps(counts, [&](bool /*measured*/) { return time_image(pipeline, job); });
  const Json config{{"benchmark", "image"},
                    {"model", model_name},
                    {"autoencoder", pipeline.model()->config().autoencoder.tiny ? "taesd" : "vae"},
                    {"size", diffusion::size_text(job.size)},
                    {"steps", job.steps},
                    {"guidance", job.guidance},
                    {"scheduler", job.scheduler.name},
                    {"threads", device.pool->size()}};
  const double peak = peak_resident_mib("self");
  return make_result(provenance(device.packs.front()->name()), config,
                     {{"peak_allocated_mb", peak}, {"peak_reserved_mb", peak}}, counts, steps);
}

std::string describe_image_result(const Json& result) {
  return timing_table(result, kImageMetrics) +
         fmt::format("\n\n{:.2f} s an image over {} rounds, and a peak of {:.0f} MiB\n",
                     result["timing"][kStepMs]["median"].get<double>() / 1000,
                     result["per_step"].size(),
                     result["memory"]["peak_allocated_mb"].get<double>());
}

}  // namespace tandem::bench
