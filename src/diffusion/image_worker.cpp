#include "diffusion/image_worker.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace tandem::diffusion {

ImageWorker::ImageWorker(std::unique_ptr<Pipeline> pipeline, int most_waiting)
    : pipeline_(std::move(pipeline)),
      queue_(most_waiting, [this](size_t /*requests*/, int64_t /*weight*/) { return refusal(); }),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

BusyError ImageWorker::refusal() const {
  const std::lock_guard lock(stats_mutex_);
  const double image_seconds =
      stats_.busy_seconds / static_cast<double>(std::max<uint64_t>(stats_.images, 1));
  return {"Too many images are waiting. Try again later, or raise --max-queued-requests.",
          static_cast<int>(std::clamp(std::ceil(image_seconds), 1.0, 60.0))};
}

ImageStats ImageWorker::stats() const {
  const RequestCounts requests = queue_.counts();
  const uint64_t cancelled = queue_.cancellations();
  const std::lock_guard lock(stats_mutex_);
  ImageStats stats = stats_;
  stats.requests = requests;
  stats.cancelled = cancelled;
  return stats;
}

void ImageWorker::serve(const std::stop_token& stop) {
  while (true) {
    Queue::EntryPtr entry;
    const auto start_first = [&](Queue::Entries& entries) {
      entry = entries.front();
      entry->started = true;
    };
    if (!queue_.wait(stop, start_first)) return;

    const std::stop_callback on_stop(stop, [&] { entry->stop.request_stop(); });
    const auto start = std::chrono::steady_clock::now();
    std::exception_ptr error;
    try {
      draw(*entry);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    {
      const std::lock_guard lock(stats_mutex_);
      stats_.runs = pipeline_->counts();
      stats_.busy_seconds +=
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    // The request leaves the queue first, so that its client's next request is not refused.
    if (queue_.finish(entry) && !stop.stop_requested()) entry->request.listener->on_end(error);
  }
}

void ImageWorker::draw(const Queue::Entry& entry) {
  const auto count = [this](uint64_t& counter) {
    const std::lock_guard lock(stats_mutex_);
    ++counter;
  };
  const ImageSeries& series = entry.request.series;
  ImageListener& listener = *entry.request.listener;
  const Watcher watcher{
      .stop = entry.stop.get_token(),
      .on_step =
          [&](int done, int steps) {
            if (done > 0) count(stats_.steps);
            listener.on_step(done, steps);
          },
      .previews = series.previews,
      .on_preview = [&](int index, const Image& image) { listener.on_preview(index, image); }};
  for (int index = 0; index < series.count; ++index) {
    const uint32_t seed = series.job.seed + index;
    listener.on_image(seed, pipeline_->draw(series.job, seed, watcher));
    count(stats_.images);
  }
}

}  // namespace tandem::diffusion
