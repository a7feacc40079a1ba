#pragma once

#include <span>
#include <vector>

#include "base/hashing.h"
#include "models/load_model.h"
#include "runtime/split/ranks.h"

// What rank 0 tells the others. All ranks are the same release on the same kind of CPU, so values
// go as their bytes.
namespace tandem::ranks {

class Message {
 public:
  static Message receive(Ranks& ranks, int from, Ranks::Channel channel);
  // Goes from rank 0 to every other, or from another to rank 0.
  void send(Ranks& ranks, Ranks::Channel channel) const;

  template <class Value>
  void put_list(std::span<const Value> values) {
    put(values.size());
    append(std::as_bytes(values));
  }
  template <class Value>
  void put(const Value& value) {
    static_assert(std::is_trivially_copyable_v<Value>);
    append(std::as_bytes(std::span(&value, 1)));
  }

  template <class Value>
  std::vector<Value> take_list() {
    std::vector<Value> values(take<size_t>());
    extract(std::as_writable_bytes(std::span(values)));
    return values;
  }
  template <class Value>
  Value take() {
    Value value{};
    extract(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  [[nodiscard]] bool empty() const { return bytes_.empty(); }

 private:
  void append(std::span<const std::byte> bytes);
  void extract(std::span<std::byte> out);

  std::vector<std::byte> bytes_;
  size_t taken_ = 0;
};

// How to load the model. Rank 0's flags count for all.
struct Setup {
  ModelOptions model;
  bool eager = false;
  bool offers_states = false;  // Steps may ask for hidden states.

  [[nodiscard]] Message write() const;
  static Setup read(Message message);
};

// A rank's answer to that.
struct Report {
  Digest fingerprint;
  uint64_t memory_budget;
};

struct PoolSize {
  int64_t page_bytes;
  int64_t pages;
};

// The bytes that it reads or writes follow it, and so does an answer of one byte.
struct PageCommand {
  // NOLINTNEXTLINE(performance-enum-size): no padding.
  enum class Kind : int64_t { stop, read, write, copy, fill };

  Kind kind = Kind::stop;
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t source = 0;  // The offset to copy from, or the value to fill with.
};

// An empty message in place of a step says to stop.
Message write_step(const Batch& batch, Capability output);

// Keeps the tables that its batch points to.
class ReceivedStep {
 public:
  // `batch` is cleared and filled.
  ReceivedStep(Message message, Batch& batch);

  [[nodiscard]] Capability output() const { return output_; }

 private:
  Capability output_;
  std::vector<std::vector<int32_t>> tables_;
  std::vector<std::vector<float>> given_;
};

}  // namespace tandem::ranks
