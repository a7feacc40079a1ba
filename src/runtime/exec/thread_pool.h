#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "runtime/exec/fair_mutex.h"
#include "runtime/split/numa_nodes.h"
#include "runtime/split/sharding.h"

namespace tandem {

// A set of tasks that may run in any order. `run` must not throw.
struct Phase {
  void (*run)(const void* context, int64_t task, int thread);
  const void* context;
  int64_t tasks;
  int64_t first = 0;  // The index of the first task.
  // If set, it says for each NUMA node where its tasks end. Only that node's threads take them.
  const int64_t* node_ends = nullptr;
};

// Runs lists of phases, each list as one parallel region.
//
// Every thread starts on its own share of a phase, which keeps its reads sequential, and then
// steals tasks from the far end of the others' shares. A phase ends when its tasks are done, not
// when every thread has arrived, so a descheduled thread holds up at most its one task. Idle
// threads spin briefly and then sleep. Callers take turns, and a task must not call the pool.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  // The calling thread counts as one of them, and is thread 0. Given `nodes`, which must outlive
  // it, the threads are dealt out and bound to them, unless one would get none.
  explicit ThreadPool(int threads, const NumaNodes* nodes = nullptr);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  [[nodiscard]] int size() const { return static_cast<int>(cursors_.size()); }

  [[nodiscard]] const NumaNodes* nodes() const { return nodes_; }
  // Returns how many threads each node has, or nothing if they are not bound.
  [[nodiscard]] std::vector<int> node_threads() const;

  // A phase starts once the one before it is done. Allocates nothing.
  void run(std::span<const Phase> phases);

  // Works like run(), but lets other callers in between phases, as long work should. Each phase is
  // cut into up to `pieces` parts, so that they get in sooner.
  void run_yielding(std::span<const Phase> phases, int64_t pieces);
  [[nodiscard]] uint64_t times_yielded() const { return fair_mutex_.yielded(); }

  // Calls body(task, thread) for every task, and rethrows the first exception.
  void for_each(int64_t tasks, const std::function<void(int64_t, int)>& body,
                const int64_t* node_ends = nullptr);

  [[nodiscard]] int sleeping_threads() const { return sleeping_.load(); }

 private:
  // Counts the tasks taken from one thread's share of the current phase.
  struct alignas(128) Cursor {
    std::atomic<uint64_t> taken;
  };

  void deal_threads(const NumaNodes& nodes);
  [[nodiscard]] IndexRange mates_of(const Phase& phase, int thread) const;
  [[nodiscard]] IndexRange share_of(const Phase& phase, int thread) const;
  void run_region(std::span<const Phase> phases);
  void serve(int thread);
  uint32_t await_change(uint32_t seen);
  void work(int thread);
  int64_t drain(size_t index, int owner, int thread);
  void stop();

  const NumaNodes* nodes_ = nullptr;
  std::vector<IndexRange> threads_by_node_;
  std::vector<int> node_by_thread_;
  FairMutex fair_mutex_;
  std::span<const Phase> phases_;
  std::vector<Cursor> cursors_;
  alignas(128) std::atomic<int64_t> done_ = 0;    // Finished tasks in all phases of the region.
  alignas(128) std::atomic<uint32_t> epoch_ = 0;  // Odd while a region is open.
  std::atomic<int> inside_ = 0;                   // Workers that may be reading phases_.
  std::atomic<int> sleeping_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace tandem
