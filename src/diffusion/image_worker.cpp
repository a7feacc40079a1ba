#include "diffusion/image_worker.h"

#include <chrono>
#include <cmath>

#include "engine/generator.h"

namespace tandem::diffusion {

ImageWorker::ImageWorker(std::unique_ptr<Pipeline> pipeline, int most_waiting)
    : pipeline_(std::move(pipeline)),
      most_waiting_(most_waiting),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void ImageWorker::check_room() const {
  const std::lock_guard lock(mutex_);
  check_room_locked();
}

void ImageWorker::check_room_locked() const {
  if (stats_.running + std::ssize(waiting_) <= most_waiting_) return;
  const double image_seconds =
      stats_.busy_seconds / static_cast<double>(std::max<uint64_t>(stats_.images, 1));
  throw BusyError("Too many pictures are waiting. Try again later, or raise --max-queued-requests.",
                  static_cast<int>(std::clamp(std::ceil(image_seconds), 1.0, 60.0)));
}

std::shared_ptr<void> ImageWorker::submit(Order order, std::shared_ptr<OrderListener> listener) {
  const auto entry = std::make_shared<Entry>(Entry{std::move(order), std::move(listener), {}});
  {
    const std::lock_guard lock(mutex_);
    check_room_locked();
    waiting_.push_back(entry);
  }
  arrived_.notify_one();
  return {entry.get(), [this, entry](Entry* /*same*/) { cancel(*entry); }};
}

void ImageWorker::cancel(Entry& entry) {
  entry.stop.request_stop();
  const std::lock_guard lock(mutex_);
  stats_.cancelled +=
      std::erase_if(waiting_, [&](const auto& each) { return each.get() == &entry; });
}

ImageStats ImageWorker::stats() const {
  const std::lock_guard lock(mutex_);
  ImageStats stats = stats_;
  stats.waiting = static_cast<int>(waiting_.size());
  return stats;
}

void ImageWorker::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (arrived_.wait(lock, stop, [this] { return !waiting_.empty(); }) &&
         !stop.stop_requested()) {
    const std::shared_ptr<Entry> entry = std::move(waiting_.front());
    waiting_.pop_front();
    stats_.running = 1;
    lock.unlock();

    const std::stop_callback on_stop(stop, [&] { entry->stop.request_stop(); });
    const auto start = std::chrono::steady_clock::now();
    std::exception_ptr error;
    try {
      draw(*entry);
    } catch (const std::exception&) {
      error = std::current_exception();
    }

    // Before the listener hears, so that its client's next order finds room.
    lock.lock();
    stats_.running = 0;
    stats_.runs = pipeline_->counts();
    stats_.busy_seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (entry->stop.stop_requested()) {
      ++stats_.cancelled;
      continue;
    }
    lock.unlock();
    entry->listener->on_end(error);
    lock.lock();
  }
}

void ImageWorker::draw(const Entry& entry) {
  const auto count = [this](uint64_t& counter) {
    const std::lock_guard lock(mutex_);
    ++counter;
  };
  OrderListener& listener = *entry.listener;
  const Watcher watcher{
      .stop = entry.stop.get_token(),
      .on_step =
          [&](int done, int steps) {
            if (done > 0) count(stats_.steps);
            listener.on_step(done, steps);
          },
      .previews = entry.order.previews,
      .on_preview = [&](int index, const Image& image) { listener.on_preview(index, image); }};
  for (int index = 0; index < entry.order.count; ++index) {
    const uint32_t seed = entry.order.job.seed + index;
    listener.on_image(seed, pipeline_->draw(entry.order.job, seed, watcher));
    count(stats_.images);
  }
}

}  // namespace tandem::diffusion
