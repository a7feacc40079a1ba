// These tests check that the emulation catches the mistakes that it exists to catch.

#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <cstring>

namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::Not;

constexpr int kThreads = 64;

struct Buffer {
  float* values;
};

class Emulation : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(cudaMalloc(reinterpret_cast<void**>(&buffer.values), kBytes), cudaSuccess);
  }
  void TearDown() override { EXPECT_EQ(cudaFree(buffer.values), cudaSuccess); }

  // Launches the kernel on two blocks.
  cudaError_t launch(void (*kernel)(Buffer)) {
    cudaLaunchConfig_t config{};
    config.gridDim = 2;
    config.blockDim = kThreads;
    config.stream = stream;
    return cudaLaunchKernelEx(&config, kernel, buffer);
  }

  [[nodiscard]] std::vector<float> read() const {
    std::vector<float> values(2 * kThreads);
    EXPECT_EQ(cudaMemcpyAsync(values.data(), buffer.values, kBytes, cudaMemcpyDeviceToHost,
                              cudaStreamPerThread),
              cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(cudaStreamPerThread), cudaSuccess);
    return values;
  }

  std::vector<float> run(void (*kernel)(Buffer)) {
    EXPECT_EQ(launch(kernel), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    return read();
  }

  static constexpr size_t kBytes = sizeof(float) * 2 * kThreads;
  cudaStream_t stream = nullptr;
  Buffer buffer{};
};

float& own_value(Buffer out) { return out.values[blockIdx.x * blockDim.x + threadIdx.x]; }

// Writes 0 where a thread finds what the thread at `kWriter` wrote in this block.
template <unsigned kWriter, bool kWaits>
void share(Buffer out) {
  __shared__ unsigned block;
  if (threadIdx.x == kWriter) block = blockIdx.x + 1;
  if (kWaits) __syncthreads();
  own_value(out) = block == blockIdx.x + 1 ? 0 : 1;
}

TEST_F(Emulation, ShowsAMissingBarrierWhicheverThreadWrites) {
  EXPECT_THAT(run(share<0, true>), Each(0));
  EXPECT_THAT(run(share<kThreads - 1, true>), Each(0));
  EXPECT_THAT(run(share<0, false>), Contains(1));
  EXPECT_THAT(run(share<kThreads - 1, false>), Contains(1));
}

TEST_F(Emulation, ShufflesWithinEachWarp) {
  const std::vector<float> values = run([](Buffer out) {
    const float first = __shfl_xor_sync(~0U, static_cast<float>(threadIdx.x), 1);
    own_value(out) = __shfl_xor_sync(~0U, first, 16) +
                     static_cast<float>(1000 * __reduce_max_sync(~0U, threadIdx.x));
  });
  for (int i = 0; i < 2 * kThreads; ++i) {
    EXPECT_EQ(values[i], (i % kThreads ^ 17) + 1000 * (i % kThreads | 31));
  }
}

TEST_F(Emulation, RunsNothingUntilItIsWaitedFor) {
  ASSERT_EQ(launch([](Buffer out) { own_value(out) = 1; }), cudaSuccess);
  EXPECT_THAT(read(), Not(Contains(1)));
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_THAT(read(), Each(1));
}

TEST_F(Emulation, SpoilsACaptureThatAllocatesCopiesOrWaits) {
  void* more = nullptr;
  const float value = 0;
  for (const auto& call : std::vector<std::function<cudaError_t()>>{
           [&] { return cudaMalloc(&more, 4); }, [&] { return cudaHostAlloc(&more, 4, 0); },
           [&] { return cudaStreamSynchronize(stream); },
           [&] { return cudaStreamSynchronize(cudaStreamPerThread); },
           [&] {
             return cudaMemcpyAsync(buffer.values, &value, 4, cudaMemcpyHostToDevice, stream);
           }}) {
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
    EXPECT_EQ(call(), cudaErrorStreamCaptureUnsupported);
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  }
}

using EmulationDeathTest = Emulation;

TEST_F(EmulationDeathTest, FaultsWhereThreadsWouldNeverMeet) {
  const auto in_warp = [](Buffer out) {
    if (threadIdx.x % 2 == 0) own_value(out) = __shfl_xor_sync(~0U, 1, 1);
  };
  const auto in_block = [](Buffer /*out*/) {
    if (threadIdx.x < 32) __syncthreads();
  };
  EXPECT_DEATH(run(in_warp), "lanes of a warp");
  EXPECT_DEATH(run(in_block), "warps of a block");
}

TEST_F(EmulationDeathTest, KeepsTheTwoMemoriesApart) {
  EXPECT_DEATH(*static_cast<volatile float*>(buffer.values) = 1, "");
#if __has_builtin(__builtin_clear_padding)  // The stand-in needs it to read a kernel's arguments.
  float on_host[2 * kThreads];
  EXPECT_DEATH((buffer.values = on_host, run([](Buffer out) { own_value(out) = 1; })),
               "points to host memory");
#endif
}

TEST_F(EmulationDeathTest, FaultsOnAMisalignedLoad) {
  const auto misaligned = [](Buffer out) {
    own_value(out) = __ldg(reinterpret_cast<const float4*>(out.values + 1)).x;
  };
  EXPECT_DEATH(run(misaligned), "misaligned");
}

#ifdef __SANITIZE_ADDRESS__
TEST_F(EmulationDeathTest, LetsTheSanitizerSeePastABufferAndPastSharedMemory) {
  const auto past_shared = [](Buffer out) {
    __shared__ float values[kThreads];
    float* volatile start = values;
    start[threadIdx.x + 1] = own_value(out);
  };
  EXPECT_DEATH(run([](Buffer out) { (&own_value(out))[1] = 0; }), "use-after-poison");
  EXPECT_DEATH(run(past_shared), "global-buffer-overflow|insufficient space");
}
#endif

}  // namespace
