#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tandem {

// The processes that hold one model between them. Rank 0 leads, and the others follow.
class Ranks {
 public:
  static constexpr int kMost = 64;

  // Each channel keeps its own order, and one thread at a time uses it.
  enum class Channel : uint8_t { steps, pages };
  // A prompt wait is for a rank that is at work. If that takes too long, the rank counts as lost.
  enum class Wait : uint8_t { prompt, patient };

  // The other rank must transfer as many bytes in the other direction. No bytes are no transfer.
  struct Transfer {
    static Transfer to(int rank, std::span<const std::byte> bytes) {
      return {rank, true, {const_cast<std::byte*>(bytes.data()), bytes.size()}};
    }
    static Transfer from(int rank, std::span<std::byte> bytes) { return {rank, false, bytes}; }

    int rank;
    bool sends;
    std::span<std::byte> bytes;
  };

  virtual ~Ranks() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] bool leads() const { return rank() == 0; }

  // Makes all the transfers at once, and waits for them.
  virtual void transfer(Channel channel, std::span<const Transfer> transfers, Wait wait) = 0;

  // Says that every rank knows to stop, so that this one may wait for them as it leaves.
  virtual void finish() = 0;
  // Ends the process, and so every rank, since they can no longer keep in step.
  [[noreturn]] virtual void abort(std::string_view reason) = 0;
};

}  // namespace tandem
