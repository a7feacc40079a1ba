#include "engine/channel.h"

#include <utility>

namespace tandem {

void Wakeup::ring() {
  const std::lock_guard lock(mutex_);
  rung_ = true;
  changed_.notify_one();
}

void Wakeup::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return std::exchange(rung_, false); });
}

void Wakeup::wait_for(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, limit, [&] { return std::exchange(rung_, false); });
}

class Channel::Reader final : public Generation {
 public:
  explicit Reader(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  ~Reader() override {
    std::function<void()> wake;  // Its captures are destroyed on this thread, after the unlock.
    const std::lock_guard lock(channel_->mutex_);
    wake.swap(channel_->wake_);
    channel_->cancelled_ = true;
    channel_->engine_->ring();
  }

  std::vector<GenerationEvent> take() override {
    const std::lock_guard lock(channel_->mutex_);
    if (channel_->is_full()) channel_->engine_->ring();
    return std::exchange(channel_->events_, {});
  }

  void stop(int index) override {
    const std::lock_guard lock(channel_->mutex_);
    channel_->requests_.at(index).stopped = true;
    channel_->engine_->ring();
  }

 private:
  std::shared_ptr<Channel> channel_;
};

Channel::Hold::Hold(std::shared_ptr<Channel> channel, std::function<void()> placed)
    : channel_(std::move(channel)) {
  const std::lock_guard lock(channel_->mutex_);
  channel_->first_held_ = 0;
  channel_->placed_ = std::move(placed);
}

Channel::Hold::~Hold() {
  release_before(INT_MAX);
  const std::lock_guard lock(channel_->mutex_);
  channel_->placed_ = nullptr;
}

void Channel::Hold::release_before(int index) {
  const std::lock_guard lock(channel_->mutex_);
  if (std::exchange(channel_->first_held_, index) != index) channel_->engine_->ring();
}

std::optional<int> Channel::Hold::present(int index) const {
  const std::lock_guard lock(channel_->mutex_);
  return channel_->requests_.at(index).present;
}

bool Channel::Hold::abandoned() const {
  const std::lock_guard lock(channel_->mutex_);
  return channel_->cancelled_;
}

void Channel::Hold::note_computed_elsewhere(int index, int tokens) {
  const std::lock_guard lock(channel_->mutex_);
  channel_->requests_.at(index).computed_elsewhere = tokens;
}

std::unique_ptr<Generation> Channel::reader(std::shared_ptr<Channel> channel) {
  return std::make_unique<Reader>(std::move(channel));
}

void Channel::send(GenerationEvent event) {
  const std::lock_guard lock(mutex_);
  if (cancelled_) return;
  events_.push_back(std::move(event));
  if (events_.size() == 1) wake_();
}

Channel::Wish Channel::wish(int index) const {
  const std::lock_guard lock(mutex_);
  if (requests_[index].stopped) return Wish::stop;
  if (cancelled_) return Wish::cancel;
  if (index >= first_held_) return Wish::hold;
  return is_full() ? Wish::pause : Wish::proceed;
}

int Channel::computed_elsewhere(int index) const {
  const std::lock_guard lock(mutex_);
  return requests_[index].computed_elsewhere;
}

void Channel::note_present(int index, std::optional<int> tokens) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(requests_[index].present, tokens) && tokens && placed_) placed_();
}

}  // namespace tandem
