// What the host and the pack ask of CUDA's runtime, and what they make of its failures.

#include <gmock/gmock.h>

#include <atomic>
#include <numeric>
#include <set>
#include <thread>

#include "cuda/emulated.h"
#include "runtime/exec/replay_model.h"
#include "runtime/packs/self_test.h"
#include "runtime/profile/cuda_profiler.h"
#include "runtime/profile/trace_profiler.h"
#include "support/errors.h"
#include "support/miniatures.h"
#include "support/random_model.h"

namespace tandem {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using testing::CudaCalls;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::emulated_cuda;
using ::testing::HasSubstr;

// A miniature behind the plan wrapper, with a page for each of its sequences.
class Stepper {
 public:
  explicit Stepper(Profiler* profiler = nullptr)
      : device_{{emulated_cuda()}, &pool_, profiler},
        model(load_model(*Checkpoint::open(testing::miniature_path("llama")), {}, device_),
              device_),
        memory_(emulated_cuda(), model.state_layout().page_bytes() * kPages) {
    model.capture(Capability::logits, kPages);
    std::iota(pages_.begin(), pages_.end(), 0);
    stand_in::take_calls();
  }

  // Each sequence starts afresh, and wants the logits of its last row. Returns the first one's.
  std::vector<float> step(int sequences, int rows = 1) {
    const Profiler::Step profiled(device_.profiler, [] { return "a step"; });
    Batch batch(memory_.bytes(), model.state_layout().page_bytes());
    for (int i = 0; i < sequences; ++i) {
      batch.add(std::vector<TokenId>(rows, i + 1), 0, std::span(pages_).subspan(i, 1), 1);
    }
    const std::span<const float> logits = model.forward(batch, Capability::logits)[0];
    return {logits.begin(), logits.end()};
  }

 private:
  static constexpr int kPages = 44;
  ThreadPool pool_{2};
  Device device_;

 public:
  ReplayModel model;

 private:
  DeviceBuffer memory_;
  std::array<int32_t, kPages> pages_{};
};

TEST(CudaGraphs, PadToOneOfAFewSizes) {
  std::set<int> sizes;
  for (int rows = 1; rows <= StepGraphs::kLargest; ++rows) {
    EXPECT_THAT(StepGraphs::padded_rows(rows) - rows, AllOf(::testing::Ge(0), ::testing::Lt(16)));
    sizes.insert(StepGraphs::padded_rows(rows));
  }
  EXPECT_EQ(sizes.size(), 3 + 256 / 8 + 256 / 16);
  EXPECT_EQ(StepGraphs::padded_rows(3), 4);
  EXPECT_EQ(StepGraphs::padded_rows(StepGraphs::kLargest + 1), 0);
}

TEST(CudaGraphs, AreCapturedOnceForEachSizeAndLaunchedOnceForEachStep) {
  Stepper stepper;
  // The sizes are 1, 4, 8, 40 and, for want of more rows in the plan, 44.
  const std::vector<int> batches{1, 3, 4, 5, 1, 8, 33, 40, 3, 41};
  for (const int sequences : batches) stepper.step(sequences);
  const CudaCalls calls;
  EXPECT_EQ(calls.count("cudaStreamBeginCapture"), 5);
  EXPECT_EQ(calls.count("cudaGraphInstantiateWithFlags"), 5);
  EXPECT_EQ(calls.count("cudaGraphLaunch"), batches.size());
  EXPECT_EQ(stepper.model.steps().replayed, batches.size());
  EXPECT_EQ(stepper.model.steps().eager, 0);

  for (const int sequences : {1, 7, 35}) {
    stepper.step(sequences);
    // The step's counts and arrays go up, and its logits come down.
    EXPECT_THAT(CudaCalls().all,
                ElementsAre("cudaMemcpyAsync", "cudaMemcpyAsync", "cudaGraphLaunch",
                            "cudaStreamSynchronize", "cudaMemcpyAsync", "cudaStreamSynchronize"));
  }
}

TEST(CudaGraphs, HoldNothingButLaunches) {
  Stepper stepper;
  stepper.step(33);
  const CudaCalls calls;
  const std::vector captured(std::ranges::find(calls.all, "cudaStreamBeginCapture") + 1,
                             std::ranges::find(calls.all, "cudaStreamEndCapture"));
  EXPECT_THAT(captured, Each(AnyOf("cudaLaunchKernelEx", "cublasGemmEx")));
  EXPECT_THAT(captured, ::testing::Contains("cublasGemmEx"));
}

TEST(CudaGraphs, LeaveOtherShapesToRunOpByOpInThePlansOwnMemory) {
  Stepper stepper;
  stepper.step(2, 20);
  const CudaCalls calls;
  EXPECT_GT(calls.count("cudaLaunchKernelEx"), 10);
  EXPECT_EQ(calls.count("cudaStreamBeginCapture") + calls.count("cudaGraphLaunch"), 0);
  EXPECT_EQ(calls.count("cudaMalloc"), 0);
  stepper.step(2, 30);  // Past the plan.
  EXPECT_EQ(stepper.model.steps().eager, 2);
  EXPECT_EQ(stepper.model.steps().replayed, 0);
}

TEST(CudaGraphs, AreNotSpoiledByOtherThreadsThatStepAndAllocate) {
  Stepper one;
  Stepper other;
  const std::vector<float> expected = Stepper().step(1);
  std::atomic<bool> done = false;
  std::jthread loader([&] {
    while (!done) {
      const DeviceBuffer buffer(emulated_cuda(), 64);
      emulated_cuda()->upload(buffer.data(), std::vector<std::byte>(64));
    }
  });
  const auto run = [&](Stepper& stepper) {
    for (const int sequences : {1, 2, 4, 8}) EXPECT_EQ(stepper.step(sequences), expected);
  };
  std::jthread neighbour(run, std::ref(other));
  run(one);
  neighbour.join();
  done = true;
  loader.join();
  const CudaCalls calls;
  EXPECT_EQ(calls.count("forbidden"), 0);
  EXPECT_EQ(calls.count("cudaStreamBeginCapture"), 9);
}

std::vector<std::string> profiler_calls() {
  std::vector<std::string> calls = CudaCalls().all;
  std::erase_if(calls, [](const std::string& call) {
    return !call.starts_with("range") && !call.starts_with("cudaProfiler") &&
           call != "cudaGraphLaunch";
  });
  return calls;
}

TEST(CudaProfiler, StartsAndStopsOnceAroundItsWindowAndKeepsTheGraphs) {
  CudaProfiler profiler(emulated_cuda(), {});
  Stepper stepper(&profiler);
  profiler.start({.delay_steps = 1, .max_steps = 2});
  profiler.start({});
  for (int step = 0; step < 4; ++step) stepper.step(1);
  EXPECT_TRUE(profiler.stop().empty());
  EXPECT_THAT(profiler_calls(),
              ElementsAre("cudaGraphLaunch", "cudaProfilerStart", "range a step", "cudaGraphLaunch",
                          "range ended", "range a step", "cudaGraphLaunch", "range ended",
                          "cudaProfilerStop", "cudaGraphLaunch"));
}

TEST(CudaProfiler, EndsTheRangeOfAStepThatItsStopInterrupts) {
  CudaProfiler profiler(emulated_cuda(), {});
  stand_in::take_calls();
  profiler.start({});
  {
    const Profiler::Step step(&profiler, [] { return "long"; });
    std::jthread([&] { profiler.stop(); }).join();
  }
  EXPECT_THAT(profiler_calls(),
              ElementsAre("cudaProfilerStart", "range long", "range ended", "cudaProfilerStop"));
}

TEST(CudaProfiler, ThatCannotStartFailsNoStepAndCanBeStartedAgain) {
  CudaProfiler profiler(emulated_cuda(), {});
  Stepper stepper(&profiler);
  stand_in::fail_after(0);
  EXPECT_THAT(testing::error_of([&] { profiler.start({}); }), HasSubstr("cudaProfilerStart"));
  profiler.start({.delay_steps = 1});
  stepper.step(1);
  stand_in::fail_after(0);
  stepper.step(1);
  stepper.step(1);
  EXPECT_EQ(CudaCalls().count("cudaProfilerStart"), 2);
}

TEST(CudaWithTheTracer, WaitsForEachOpSoThatItsTimeIsTrue) {
  const testing::TempDir folder;
  TraceProfiler profiler(folder.path(), {});
  Stepper stepper(&profiler);
  profiler.start({});
  const uint64_t before = emulated_cuda()->ops_run();
  stepper.step(1);
  const CudaCalls calls;
  EXPECT_GT(calls.count("cudaStreamSynchronize"), emulated_cuda()->ops_run() - before);
  EXPECT_EQ(calls.count("cudaGraphLaunch") + calls.count("cudaProfilerStart"), 0);
  EXPECT_EQ(profiler.stop().size(), 2);
}

TEST(CudaSelfTest, CatchesAnOpOrAGraphThatDoesNothing) {
  const auto verdict_on = [](const auto& spoil) {
    tandem_pack table = emulated_cuda()->api();
    spoil(table);
    return testing::error_of([&] { self_test(std::make_shared<const Pack>(table, nullptr)); });
  };
  EXPECT_EQ(verdict_on([](tandem_pack& /*table*/) {}), "no error");
  EXPECT_THAT(verdict_on([](tandem_pack& table) { table.run = [](auto... /*task*/) {}; }),
              HasSubstr("its 'embed' op disagrees"));
  EXPECT_THAT(
      verdict_on([](tandem_pack& table) { table.launch = [](auto... /*graph*/) { return 0; }; }),
      HasSubstr("its replay of a graph disagrees"));
}

// Loads a matrix, multiplies by it in a graph, op by op and without a plan, and frees everything.
void live_a_short_life() {
  {
    ThreadPool pool(1);
    const Device device{{emulated_cuda()}, &pool};
    WeightStore store(device.packs, pool);
    SyntheticWeights make(store, 1);
    Recorder g;
    const Value x = g.output_rows(g.input(32));
    g.offer(Capability::logits,
            g.linear(x, {&make.matrix(DType::q8_0, 32, 32), &make.vector(32, 0, 1)}));
    const Graph graph = std::move(g).finish();
    Plan plan(device, graph, Capability::logits, 40);
    const std::vector<float> values(32, 1);
    Batch batch({}, 0);
    for (const int outputs : {33, 1}) {
      batch.clear();
      batch.add_whole(std::vector<TokenId>(33), 0, 0, outputs);
      plan.feed(0, 32, values);
      plan.replay(batch);
    }
    const Rows input{values.data(), 1, 32, 32};
    EagerRunner(device).run(lower(graph, graph.result(Capability::logits)), batch, nullptr,
                            {&input, 1});
  }
  emulated_cuda()->synchronize();  // What cannot be freed is reported by the next step.
}

TEST(CudaFailures, EachCallThatFailsIsAnErrorAndLeavesNothingBehind) {
  live_a_short_life();
  const int live = stand_in::live_objects();
  stand_in::take_calls();
  live_a_short_life();
  const CudaCalls calls;
  for (const char* name : {"cudaHostAlloc", "cublasGemmEx", "cudaGraphExecDestroy", "cudaFree"}) {
    ASSERT_GT(calls.count(name), 0) << name;
  }
  for (int index = 0; index < std::ssize(calls.all); ++index) {
    SCOPED_TRACE(fmt::format("call {}, {}", index, calls.all[index]));
    stand_in::fail_after(index);
    EXPECT_THAT(testing::error_of(live_a_short_life),
                AllOf(HasSubstr("the cuda pack could not"),
                      HasSubstr(calls.all[index] + ": the stand-in was told to fail")));
    EXPECT_TRUE(stand_in::has_failed());
    EXPECT_FALSE(emulated_cuda()->is_lost());
    EXPECT_EQ(stand_in::live_objects(), live);
  }
  live_a_short_life();
}

TEST(CudaFailures, RunningOutOfMemorySaysHowMuchAndWhatToDo) {
  EXPECT_THAT(
      testing::error_of([] { return DeviceBuffer(emulated_cuda(), int64_t{3} << 30); }),
      AllOf(HasSubstr("out of memory: 3072 MiB more"), HasSubstr("of its 1024 MiB are free"),
            HasSubstr("--kv-memory"), HasSubstr("programs on it.")));
  EXPECT_FALSE(Stepper().step(1).empty());
}

}  // namespace
}  // namespace tandem
