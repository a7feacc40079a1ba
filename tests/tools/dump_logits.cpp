// dump_logits MODEL [ADAPTER]: reads token ids from standard input, and writes the f32 logits after
// each as raw floats. The comparisons with transformers use it.

#include <cstdio>
#include <iostream>
#include <iterator>

#include "base/machine.h"
#include "engine/engine.h"
#include "runtime/packs/pack_loader.h"

int main(int argc, char** argv) try {
  using namespace tandem;
  if (argc < 2) throw std::runtime_error("usage: dump_logits MODEL [ADAPTER] < TOKENS");
  const std::vector<TokenId> tokens{std::istream_iterator<TokenId>(std::cin), {}};
  ThreadPool pool(this_machine().default_threads());
  EngineOptions options;
  options.model = {WeightFormat::f32, TANDEM_F32};
  if (argc > 2) options.adapter = argv[2];
  Engine engine(*Checkpoint::open(argv[1]), argv[1], options, {start_packs(std::nullopt), &pool},
                this_machine().memory_bytes);
  engine.score(tokens, 0, [](int /*index*/, std::span<const float> logits) {
    std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
