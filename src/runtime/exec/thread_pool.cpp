#include "runtime/exec/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <system_error>

#include "base/affinity.h"
#include "base/error.h"

namespace tandem {
namespace {

// Threads spin long enough to bridge the sampling between two steps.
constexpr std::chrono::microseconds kSpinBeforeSleep{500};
constexpr int kSpinsBeforeYield = 1024;

// A cursor packs, from its highest bits down: the phase's number, the tasks taken from the back,
// and the tasks taken from the front.
constexpr int kCountBits = 24;
constexpr uint64_t kCountMask = (uint64_t{1} << kCountBits) - 1;
constexpr size_t kMaxPhases = (size_t{1} << (64 - 2 * kCountBits)) - 1;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
void spin_until(const Condition& condition) {
  for (int spins = 0; !condition();) {
    if (spins < kSpinsBeforeYield) {
      ++spins;
      relax();
    } else {
      std::this_thread::yield();
    }
  }
}

// Just after heavy load, Linux does not look for an idle CPU for a thread that wakes. A worker may
// then wait behind its waker for milliseconds. So the waker yields once, and such a worker leaves.
std::atomic<int> waker_cpu = -1;

void wake_all(std::atomic<uint32_t>& epoch) {
  waker_cpu = ::sched_getcpu();
  epoch.notify_all();
  std::this_thread::yield();
}

void leave_the_wakers_cpu() {
  const int cpu = ::sched_getcpu();
  if (cpu != waker_cpu) return;
  const std::vector<int> allowed = allowed_cpus();
  std::vector<int> others = allowed;
  std::erase(others, cpu);
  CpuMask(others).bind();
  // A supervisor may have given the process other cores meanwhile.
  if (allowed_cpus() == others) CpuMask(allowed).bind();
}

size_t checked(int threads) {
  if (threads < 1 || threads > ThreadPool::kMaxThreads) {
    fail("{} threads were asked for. Use 1 to {}.", threads, ThreadPool::kMaxThreads);
  }
  return threads;
}

}  // namespace

ThreadPool::ThreadPool(int threads, const NumaNodes* nodes) : cursors_(checked(threads)) {
  if (nodes != nullptr) deal_threads(*nodes);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}. Lower --threads.", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::deal_threads(const NumaNodes& nodes) {
  const std::vector<int> cores = nodes.cores();
  std::vector<IndexRange> dealt(cores.size());
  for (size_t node = 0; node < cores.size(); ++node) dealt[node] = deal(size(), cores, node);
  if (std::ranges::any_of(dealt, &IndexRange::empty)) return;
  nodes_ = &nodes;
  for (size_t node = 0; node < dealt.size(); ++node)
    node_by_thread_.resize(dealt[node].end, static_cast<int>(node));
  threads_by_node_ = std::move(dealt);
}

std::vector<int> ThreadPool::node_threads() const {
  std::vector<int> counts(threads_by_node_.size());
  std::ranges::transform(threads_by_node_, counts.begin(), &IndexRange::size);
  return counts;
}

// Returns the threads that share tasks with this one.
IndexRange ThreadPool::mates_of(const Phase& phase, int thread) const {
  return phase.node_ends == nullptr ? IndexRange{0, size()}
                                    : threads_by_node_[node_by_thread_[thread]];
}

IndexRange ThreadPool::share_of(const Phase& phase, int thread) const {
  IndexRange tasks{0, phase.tasks};
  if (phase.node_ends != nullptr) {
    const int node = node_by_thread_[thread];
    tasks = {node == 0 ? 0 : phase.node_ends[node - 1], phase.node_ends[node]};
  }
  const IndexRange mates = mates_of(phase, thread);
  const auto boundary = [&](int64_t mate) {
    return tasks.begin + (tasks.size() * (mate - mates.begin) + mates.size() - 1) / mates.size();
  };
  return {boundary(thread), boundary(thread + 1)};
}

void ThreadPool::stop() {
  stopping_ = true;
  epoch_ += 2;
  epoch_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(std::span<const Phase> phases) {
  const FairMutex::Lock lock(fair_mutex_, /*yields=*/false);
  run_region(phases);
}

void ThreadPool::run_yielding(std::span<const Phase> phases, int64_t pieces) {
  FairMutex::Lock lock(fair_mutex_, /*yields=*/true);
  for (const Phase& phase : phases) {
    const int64_t cuts = phase.node_ends == nullptr ? pieces : 1;
    const int64_t each = std::max<int64_t>((phase.tasks + cuts - 1) / cuts, 4 * size());
    for (int64_t done = 0; done < phase.tasks; done += each) {
      lock.let_others_in();
      const Phase piece{phase.run, phase.context, std::min(each, phase.tasks - done),
                        phase.first + done, phase.node_ends};
      run_region({&piece, 1});
    }
  }
}

void ThreadPool::run_region(std::span<const Phase> phases) {
  // Thread 0 is whoever calls. It is bound only once it has a node's tasks to do.
  thread_local const NumaNodes* bound_by = nullptr;
  if (nodes_ != nullptr && bound_by != nodes_ &&
      std::ranges::any_of(phases, [](const Phase& phase) { return phase.node_ends != nullptr; })) {
    bound_by = nodes_;
    nodes_->bind_this_thread(0);
  }
  while (!phases.empty()) {
    phases_ = phases.first(std::min(phases.size(), kMaxPhases));
    phases = phases.subspan(phases_.size());
    for (Cursor& cursor : cursors_) cursor.taken.store(0, std::memory_order_relaxed);
    done_.store(0, std::memory_order_relaxed);
    ++epoch_;
    if (sleeping_ > 0) wake_all(epoch_);
    work(0);
    ++epoch_;
    spin_until([&] { return inside_ == 0; });
  }
}

void ThreadPool::for_each(int64_t tasks, const std::function<void(int64_t, int)>& body,
                          const int64_t* node_ends) {
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto guarded = [&](int64_t task, int thread) {
    try {
      if (!failed) body(task, thread);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  const auto call = [](const void* context, int64_t task, int thread) {
    (*static_cast<const decltype(guarded)*>(context))(task, thread);
  };
  const Phase phase{call, &guarded, tasks, 0, node_ends};
  run({&phase, 1});
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::serve(int thread) {
  if (nodes_ != nullptr) nodes_->bind_this_thread(node_by_thread_[thread]);
  for (uint32_t seen = 0; !stopping_;) {
    seen = await_change(seen);
    if (seen % 2 == 0) continue;
    ++inside_;
    if (epoch_ == seen) work(thread);  // Otherwise the region closed first.
    --inside_;
  }
}

uint32_t ThreadPool::await_change(uint32_t seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
  spin_until([&] { return epoch_ != seen || std::chrono::steady_clock::now() > deadline; });
  if (epoch_ == seen) {
    ++sleeping_;
    epoch_.wait(seen);
    --sleeping_;
    leave_the_wakers_cpu();
  }
  return epoch_;
}

void ThreadPool::work(int thread) {
  int64_t goal = 0;
  const auto reached = [&] { return done_.load(std::memory_order_acquire) >= goal; };
  for (size_t index = 0; index < phases_.size(); ++index) {
    goal += phases_[index].tasks;
    const IndexRange mates = mates_of(phases_[index], thread);
    for (int i = 0; i < mates.size() && !reached(); ++i) {
      const int64_t owner = thread + i < mates.end ? thread + i : thread + i - mates.size();
      const int64_t finished = drain(index, static_cast<int>(owner), thread);
      if (finished > 0) done_.fetch_add(finished, std::memory_order_release);
    }
    spin_until(reached);
  }
}

// Runs tasks from `owner`'s share until none is left, and returns how many.
int64_t ThreadPool::drain(size_t index, int owner, int thread) {
  const Phase& phase = phases_[index];
  const auto [begin, end] = share_of(phase, owner);
  if (begin == end) return 0;

  const uint64_t untouched = uint64_t{index + 1} << (2 * kCountBits);
  const uint64_t one = owner == thread ? 1 : uint64_t{1} << kCountBits;
  std::atomic<uint64_t>& taken = cursors_[owner].taken;
  int64_t finished = 0;
  for (uint64_t seen = taken.load(std::memory_order_relaxed);;) {
    const uint64_t state = std::max(seen, untouched);
    const auto front = static_cast<int64_t>(state & kCountMask);
    const auto back = static_cast<int64_t>(state >> kCountBits & kCountMask);
    const bool later_phase = state >> (2 * kCountBits) > index + 1;
    if (later_phase || front + back >= end - begin) return finished;
    if (!taken.compare_exchange_weak(seen, state + one, std::memory_order_relaxed)) continue;
    phase.run(phase.context, phase.first + (owner == thread ? begin + front : end - 1 - back),
              thread);
    ++finished;
    seen = state + one;
  }
}

}  // namespace tandem
