#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/jinja/template.h"

namespace tandem::jinja {

// An error in a running template. Template::render adds the name and the line.
class Fault : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(fmt::format(format, std::forward<Args>(args)...));
}

// Accounts for the steps and memory of the rendering in progress on this thread. Values charge
// themselves to it as they are made, so no filter or operator can forget to. Outside a rendering
// nothing is counted.
//
// Invariant: a value made inside a rendering does not outlive it.
class Sandbox {
 public:
  explicit Sandbox(const Limits& limits);
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  static void spend(size_t steps);
  // Use this for copying or comparing.
  static void spend_on_bytes(size_t bytes) { spend(1 + bytes / 256); }
  static void spend_on_characters(size_t count) { spend(1 + count / 8); }  // Use this for scanning.
  static void check_text_size(size_t bytes);

  // Keeps a mutable object alive until the rendering ends. Values point to it without owning it, so
  // they form no ownership cycle.
  static void keep(std::shared_ptr<void> object);

  // Charges memory to the sandbox for as long as this lives.
  class Allocation {
   public:
    Allocation() = default;
    Allocation(Allocation&& other) noexcept
        : sandbox_(other.sandbox_), bytes_(std::exchange(other.bytes_, 0)) {}
    ~Allocation() { release(); }
    void grow(size_t bytes);
    void release();

   private:
    Sandbox* sandbox_ = nullptr;
    size_t bytes_ = 0;
  };

  // Charges one step, and one level of depth for as long as this lives.
  class Nesting {
   public:
    Nesting();
    ~Nesting();
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
  };

 private:
  Limits limits_;
  size_t steps_ = 0;
  size_t depth_ = 0;
  size_t memory_ = 0;
  Allocation kept_memory_;
  std::vector<std::shared_ptr<void>> kept_;  // It is last, because its objects release memory.
};

}  // namespace tandem::jinja
