#pragma once

#include <mutex>
#include <thread>

#include "base/request_queue.h"
#include "diffusion/pipeline.h"

namespace tandem::diffusion {

// Receives one request's progress on the worker's thread. An exception from any function but
// on_end() ends the request.
class ImageListener {
 public:
  virtual ~ImageListener() = default;
  virtual void on_step(int done, int steps) = 0;
  virtual void on_preview(int index, const Image& image) = 0;
  virtual void on_image(uint32_t seed, const Image& image) = 0;
  virtual void on_end(std::exception_ptr error) = 0;  // This is not called after a cancellation.
};

// A series is the images of one request. Their seeds count up from the job's.
struct ImageSeries {
  ImageJob job;
  int count = 1;
  int previews = 0;  // Each image has this many.
};

struct ImageStats {
  RequestCounts requests;
  uint64_t cancelled = 0;  // This counts requests.
  uint64_t images = 0;
  uint64_t steps = 0;
  double busy_seconds = 0;
  RunCounts runs;
};

// Generates images for one request at a time, first come, first served. Any thread may call it.
class ImageWorker {
 public:
  static constexpr int kUsualQueue = 16;

  ImageWorker(std::unique_ptr<Pipeline> pipeline, int most_waiting);

  [[nodiscard]] const ImageModel& model() const { return *pipeline_->model(); }

  // Throws a BusyError if the queue is full.
  void check_capacity(Share share) const { queue_.check_capacity(share); }

  // Throws a BusyError if the queue is full. Releasing the result cancels the request, and must
  // happen before the worker is destroyed.
  [[nodiscard]] std::shared_ptr<void> submit(ImageSeries series,
                                             std::shared_ptr<ImageListener> listener,
                                             Share share = {}) {
    return queue_.submit({std::move(series), std::move(listener)}, 0, share);
  }

  [[nodiscard]] ImageStats stats() const;

 private:
  struct Request {
    ImageSeries series;
    std::shared_ptr<ImageListener> listener;
  };
  using Queue = RequestQueue<Request>;

  [[nodiscard]] BusyError refusal() const;
  void serve(const std::stop_token& stop);
  void draw(const Queue::Entry& entry);

  std::unique_ptr<Pipeline> pipeline_;
  Queue queue_;
  mutable std::mutex stats_mutex_;  // The queue is never called while this is held.
  ImageStats stats_;
  std::jthread thread_;
};

}  // namespace tandem::diffusion
