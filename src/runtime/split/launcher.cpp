#include "runtime/split/launcher.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "runtime/packs/pack_loader.h"

namespace tandem {
namespace {

class MpiRanks final : public Ranks {
 public:
  // A rank that fails does not wait for the others, so that mpirun ends them.
  ~MpiRanks() override {
    if (finished_) module_.leave();
  }

  [[nodiscard]] int rank() const override { return module_.rank; }
  [[nodiscard]] int size() const override { return module_.size; }

  void transfer(Channel channel, std::span<const Transfer> transfers, Wait wait) override {
    std::vector<Pending>& pending = pending_.at(static_cast<size_t>(channel));
    std::unique_lock lock(mutex_);
    for (const auto& [rank, sends, bytes] : transfers) {
      if (bytes.empty()) continue;
      pending.push_back({rank, module_.start_transfer(rank, static_cast<int>(channel), sends,
                                                      bytes.data(), std::ssize(bytes))});
    }
    const auto start = Clock::now();
    for (;;) {
      std::erase_if(pending, [&](const Pending& one) { return module_.is_done(one.request); });
      if (pending.empty()) return;
      lock.unlock();
      const Clock::duration waited = Clock::now() - start;
      if (wait == Wait::prompt && waited > kLongestWait) {
        abort(fmt::format("rank {} has not answered for {} s. Check its machine and the network",
                          pending.front().rank, kLongestWait.count()));
      }
      pause(channel, wait, waited);
      lock.lock();
    }
  }

  void finish() override { finished_ = true; }

  [[noreturn]] void abort(std::string_view reason) override {
    log::write(log::Level::always,
               fmt::format("error: rank {} stops, and with it the others: {}", rank(), reason));
    std::_Exit(EXIT_FAILURE);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kLongestWait{60};

  struct Pending {
    int rank;
    void* request;
  };

  // MPI's own waits spin for ever. This one spins while an answer is near, and then sleeps.
  static void pause(Channel channel, Wait wait, Clock::duration waited) {
    using std::chrono::microseconds;
    const bool is_idle = channel == Channel::pages && wait == Wait::patient;
    if (!is_idle && waited < microseconds(50)) return;
    if (waited < microseconds(is_idle ? 200 : 20'000)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 64, microseconds(4000)));
    }
  }

  const TandemRanks module_ = join_launcher();
  std::mutex mutex_;  // MPI takes one call at a time.
  std::array<std::vector<Pending>, 2> pending_;
  std::atomic<bool> finished_ = false;
};

}  // namespace

std::optional<Launch> find_launch() {
  const std::optional<std::string> size = environment("OMPI_COMM_WORLD_SIZE");
  if (!size) return std::nullopt;
  const auto number = [](const std::string& text) {
    return static_cast<int>(std::strtol(text.c_str(), nullptr, 10));
  };
  return Launch{number(environment("OMPI_COMM_WORLD_RANK").value_or("0")), number(*size)};
}

TandemRanks join_launcher() {
  const std::filesystem::path file = pack_folders().back() / "libtandem-mpi.so";
  // Our module, like Open MPI's own plugins, looks for its symbols in the global scope.
  const bool has_mpi = ::dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL) != nullptr;
  void* module = has_mpi ? ::dlopen(file.c_str(), RTLD_NOW) : nullptr;
  void* join = module == nullptr ? nullptr : ::dlsym(module, "tandem_join_ranks");
  if (join == nullptr) {
    fail(
        "cannot run under mpirun: {}. Install Open MPI 4 or 5, before building tandem from source.",
        ::dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
  }
  return reinterpret_cast<decltype(&tandem_join_ranks)>(join)();
}

std::unique_ptr<Ranks> join_model_ranks() { return std::make_unique<MpiRanks>(); }

}  // namespace tandem
