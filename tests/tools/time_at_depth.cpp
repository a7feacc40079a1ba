// time_at_depth MODEL THREADS ROUNDS DEPTH...: times a prefill step and decode steps far into a
// sequence. A real prompt of that length would take hours on a small machine, so the cache is
// filled with random keys and values, through the model's own ops for writing them.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include "engine/planned_model.h"
#include "runtime/exec/eager.h"
#include "runtime/packs/device_host.h"

namespace tandem {
namespace {

constexpr int kPromptTokens = 256;
constexpr int kAnswerTokens = 32;

Program cache_writes(const Graph& graph) {
  Program program;
  program.values = graph.values;
  for (const Node& node : graph.nodes) {
    if (node.kind != TANDEM_OP_KV_WRITE && node.kind != TANDEM_OP_ENTRY_WRITE &&
        node.kind != TANDEM_OP_INDEX_WRITE)
      continue;
    program.nodes.push_back(node);
    std::ranges::copy_if(node.inputs, std::back_inserter(program.inputs),
                         [](ValueId id) { return id != kNoValue; });
  }
  program.result = program.inputs.front();  // The runner needs one.
  return program;
}

class DeepSequence {
 public:
  DeepSequence(Model& model, const Device& device, int length)
      : model_(model),
        pages_(pages_for(length + kPromptTokens)),
        memory_(device.packs.front(), std::ssize(pages_) * model.state_layout().page_bytes()),
        batch_(memory_.bytes(), model.state_layout().page_bytes()) {
    std::iota(pages_.begin(), pages_.end(), 0);
    const Program writes = cache_writes(model.graph());
    EagerRunner runner(device);
    // Each input starts at a random place in these.
    std::vector<float> noise(size_t{1} << 22);
    std::ranges::generate(noise, [&] { return std::normal_distribution<float>()(random_); });
    for (int position = 0; position < length; position += kPromptTokens) {
      std::vector<Rows> inputs;
      for (const ValueId id : writes.inputs) {
        const int64_t width = writes.values[id].width;
        inputs.push_back({&noise[random_() % (noise.size() - kPromptTokens * width)], kPromptTokens,
                          width, width});
      }
      add_tokens(position, kPromptTokens, 0);
      runner.run(writes, batch_, nullptr, inputs);
    }
  }

  double tokens_per_second(int depth, int steps, int rows) {
    const auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < steps; ++step) {
      add_tokens(depth + step * rows, rows, 1);
      model_.forward(batch_, Capability::logits);
    }
    return steps * rows /
           std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  void add_tokens(int position, int count, int outputs) {
    std::vector<TokenId> tokens(count);
    std::ranges::generate(
        tokens, [&] { return static_cast<TokenId>(random_() % model_.info().vocab_size); });
    batch_.clear();
    batch_.add(tokens, position, pages_, outputs);
  }

  Model& model_;
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs should be alike.
  std::vector<int32_t> pages_;
  DeviceBuffer memory_;
  Batch batch_;
};

void time_depths(const char* file, int threads, int rounds, const std::vector<int>& depths) {
  const DeviceHost host(threads, std::nullopt, std::nullopt);
  const auto model = load_planned_model(*Checkpoint::open(file), {}, host.device(), false, false);
  DeepSequence sequence(*model, host.device(), std::ranges::max(depths));
  sequence.tokens_per_second(depths.front(), 2, 1);
  for (int round = 0; round < rounds; ++round) {
    for (const int depth : depths) {
      const double decode = sequence.tokens_per_second(depth, kAnswerTokens, 1);
      const double prefill = sequence.tokens_per_second(depth, 1, kPromptTokens);
      fmt::print("depth {}: prefill {:.1f}, decode {:.2f} tokens/s\n", depth, prefill, decode);
    }
  }
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) try {
  if (argc < 5) throw std::runtime_error("usage: time_at_depth MODEL THREADS ROUNDS DEPTH...");
  std::vector<int> depths;
  for (int i = 4; i < argc; ++i) depths.push_back(std::stoi(argv[i]));
  tandem::time_depths(argv[1], std::stoi(argv[2]), std::stoi(argv[3]), depths);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
