#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "diffusion/pipeline.h"

namespace tandem::diffusion {

// Hears of one order on the worker's thread. What it throws before the end ends the order.
class OrderListener {
 public:
  virtual ~OrderListener() = default;
  virtual void on_step(int done, int steps) = 0;
  virtual void on_preview(int index, const Image& image) = 0;
  virtual void on_image(uint32_t seed, const Image& image) = 0;
  virtual void on_end(std::exception_ptr error) = 0;  // Not after a cancellation.
};

// Its pictures have the job's seed and those after it.
struct Order {
  ImageJob job;
  int count = 1;
  int previews = 0;  // Of each.
};

struct ImageStats {
  int running = 0;
  int waiting = 0;
  uint64_t images = 0;
  uint64_t steps = 0;
  uint64_t cancelled = 0;  // Orders.
  double busy_seconds = 0;
  RunCounts runs;
};

// Draws orders one at a time, first come, first served. Any thread may call it.
class ImageWorker {
 public:
  static constexpr int kUsualQueue = 16;

  ImageWorker(std::unique_ptr<Pipeline> pipeline, int most_waiting);

  [[nodiscard]] const ImageModel& model() const { return *pipeline_->model(); }

  // Throws a BusyError if the queue is full.
  void check_room() const;

  // The same. Letting go of the result cancels the order, and must come before the worker's end.
  [[nodiscard]] std::shared_ptr<void> submit(Order order, std::shared_ptr<OrderListener> listener);

  [[nodiscard]] ImageStats stats() const;

 private:
  struct Entry {
    Order order;
    std::shared_ptr<OrderListener> listener;
    std::stop_source stop;
  };

  void check_room_locked() const;
  void cancel(Entry& entry);
  void serve(const std::stop_token& stop);
  void draw(const Entry& entry);

  std::unique_ptr<Pipeline> pipeline_;
  int most_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::list<std::shared_ptr<Entry>> waiting_;
  ImageStats stats_;
  std::jthread thread_;
};

}  // namespace tandem::diffusion
