#include "runtime/exec/thread_pool.h"

#include <gmock/gmock.h>

#include <chrono>

#include "base/affinity.h"
#include "support/errors.h"

namespace tandem {
namespace {

// The deadline only turns a hang into a failure.
template <class Condition>
bool eventually(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return condition();
}

TEST(ThreadPool, RunsEachTaskOnceAndEachPhaseAfterTheOneBefore) {
  struct Counts {
    mutable std::vector<int> runs;  // Not atomic: the pool has to order the phases.
    const Counts* before;
  };
  const auto run = [](const void* context, int64_t task, int /*thread*/) {
    const auto& counts = *static_cast<const Counts*>(context);
    const bool ready = counts.before == nullptr || std::ranges::count(counts.before->runs, 0) == 0;
    counts.runs[task] += ready ? 1 : 100;
  };
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int region = 0; region < 100; ++region) {
      std::vector<Counts> counts(12);
      std::vector<Phase> phases;
      for (size_t i = 0; i < counts.size(); ++i) {
        counts[i] = {std::vector<int>((region + 7 * i) % 23), i > 0 ? &counts[i - 1] : nullptr};
        phases.push_back({run, &counts[i], std::ssize(counts[i].runs)});
      }
      pool.run(phases);
      for (const Counts& phase : counts) ASSERT_THAT(phase.runs, ::testing::Each(1));
    }
  }
}

TEST(ThreadPool, OthersFinishTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int> started = 0;
  std::atomic<int> finished = 0;
  pool.for_each(20, [&](int64_t /*task*/, int /*thread*/) {
    if (started++ == 0) {
      EXPECT_TRUE(eventually([&] { return finished == 19; }));
    }
    ++finished;
  });
  EXPECT_EQ(finished, 20);
}

TEST(ThreadPool, IdleThreadsSleepAndWakeForWork) {
  ThreadPool pool(3);
  ASSERT_TRUE(eventually([&] { return pool.sleeping_threads() == 2; }));
  std::atomic<int> arrived = 0;
  pool.for_each(3, [&](int64_t /*task*/, int /*thread*/) {
    ++arrived;
    EXPECT_TRUE(eventually([&] { return arrived == 3; }));
  });
  EXPECT_TRUE(eventually([&] { return pool.sleeping_threads() == 2; }));
}

TEST(ThreadPool, AWorkerThatLeavesItsWakersCpuKeepsItsAffinity) {
  const std::vector<int> allowed = allowed_cpus();
  ThreadPool pool(2);
  for (int round = 0; round < 20; ++round) {
    // The waker takes each CPU in turn, and so also the one that the worker slept on.
    CpuMask({allowed[round % allowed.size()]}).bind();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::atomic<int> started = 0;
    pool.for_each(2, [&](int64_t /*task*/, int thread) {
      ++started;
      EXPECT_TRUE(eventually([&] { return started == 2; }));
      EXPECT_TRUE(thread == 0 || allowed_cpus() == allowed);
    });
  }
  CpuMask(allowed).bind();
}

TEST(ThreadPool, PassesOnATasksErrorAndStaysUsable) {
  ThreadPool pool(2);
  const auto failing = [](int64_t task, int /*thread*/) {
    if (task == 7) fail("task {} failed", task);
  };
  EXPECT_EQ(testing::error_of([&] { pool.for_each(10, failing); }), "task 7 failed");
  std::atomic<int> count = 0;
  pool.for_each(10, [&](int64_t /*task*/, int /*thread*/) { ++count; });
  EXPECT_EQ(count, 10);
}

TEST(ThreadPool, LetsAnotherCallerInBetweenThePiecesOfALongPhase) {
  constexpr int64_t kTasks = 100'000;
  struct Progress {
    mutable std::atomic<int64_t> sum = 0;
    mutable std::atomic<bool> visited = false;
  } progress;
  // The task runs slowly until the other caller has had its turn.
  const auto task = [](const void* context, int64_t index, int /*thread*/) {
    const auto& shared = *static_cast<const Progress*>(context);
    shared.sum += index + 1;
    if (!shared.visited) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  ThreadPool pool(2);
  const std::jthread other([&] {
    while (progress.sum == 0) std::this_thread::yield();
    pool.for_each(1, [&](int64_t /*task*/, int /*thread*/) { progress.visited = true; });
  });
  const Phase phase{task, &progress, kTasks};
  pool.run_yielding({&phase, 1}, kTasks);
  EXPECT_TRUE(progress.visited);
  EXPECT_EQ(pool.times_yielded(), 1U);
  EXPECT_EQ(progress.sum, kTasks * (kTasks + 1) / 2);
}

}  // namespace
}  // namespace tandem
