#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/jinja/template.h"

namespace tandem::jinja {

// A fault of the running template. Template::render adds the name and the line.
class Fault : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(fmt::format(format, std::forward<Args>(args)...));
}

// The account of the rendering in progress on this thread. Values charge themselves to it as they
// are made, so no filter or operator can forget to. Outside a rendering nothing is counted.
//
// Invariant: a value made inside a rendering does not outlive it.
class Sandbox {
 public:
  explicit Sandbox(const Limits& limits);
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  static void spend(size_t steps);
  static void spend_on_bytes(size_t bytes) { spend(1 + bytes / 256); }     // Copied or compared.
  static void spend_on_characters(size_t count) { spend(1 + count / 8); }  // Looked at one by one.
  static void check_text_size(size_t bytes);

  // Keeps a mutable object until the rendering ends. Values point to it without owning it, so
  // they form no cycle of owners.
  static void keep(std::shared_ptr<void> object);

  // Memory that counts for as long as this lives.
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

  // One step, and one level of depth for as long as this lives.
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
  std::vector<std::shared_ptr<void>> kept_;  // Last, since its objects release memory.
};

}  // namespace tandem::jinja
