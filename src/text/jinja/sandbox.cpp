#include "text/jinja/sandbox.h"

namespace tandem::jinja {
namespace {

constexpr size_t kObjectBytes = 256;

thread_local Sandbox* current = nullptr;

}  // namespace

Sandbox::Sandbox(const Limits& limits) : limits_(limits) { current = this; }
Sandbox::~Sandbox() { current = nullptr; }

void Sandbox::spend(size_t steps) {
  if (current == nullptr) return;
  if (steps > current->limits_.steps - current->steps_) {
    fault("it takes more than the limit of {} steps", current->limits_.steps);
  }
  current->steps_ += steps;
}

void Sandbox::check_text_size(size_t bytes) {
  if (current != nullptr && bytes > current->limits_.text_bytes) {
    fault("it makes a text longer than the limit of {} bytes", current->limits_.text_bytes);
  }
}

void Sandbox::keep(std::shared_ptr<void> object) {
  current->kept_memory_.grow(kObjectBytes);
  current->kept_.push_back(std::move(object));
}

void Sandbox::Allocation::grow(size_t bytes) {
  if (current == nullptr) return;
  if (bytes > current->limits_.memory_bytes - current->memory_) {
    fault("it needs more than the limit of {} bytes of memory", current->limits_.memory_bytes);
  }
  sandbox_ = current;
  sandbox_->memory_ += bytes;
  bytes_ += bytes;
}

void Sandbox::Allocation::release() {
  if (bytes_ != 0) sandbox_->memory_ -= std::exchange(bytes_, 0);
}

Sandbox::Nesting::Nesting() {
  spend(1);
  if (current->depth_ == current->limits_.depth) {
    fault("it nests deeper than the limit of {} levels", current->limits_.depth);
  }
  ++current->depth_;
}

Sandbox::Nesting::~Nesting() { --current->depth_; }

}  // namespace tandem::jinja
