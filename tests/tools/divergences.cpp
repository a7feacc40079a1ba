// divergences ORIGINAL [MODEL WEIGHTS KV]...: reads one window of token ids from standard input,
// and writes each model's KL divergence from the original in f32, as `tandem quality` measures it.

#include <iostream>
#include <iterator>

#include "base/machine.h"
#include "engine/quality.h"
#include "runtime/packs/pack_loader.h"

int main(int argc, char** argv) try {
  using namespace tandem;
  if (argc % 3 != 2)
    throw std::runtime_error("usage: divergences ORIGINAL [MODEL q8|q4 KV]... < TOKENS");
  const std::vector<TokenId> tokens{std::istream_iterator<TokenId>(std::cin), {}};
  ThreadPool pool(this_machine().default_threads());
  const Device device{start_packs(std::nullopt), &pool};
  std::vector<std::unique_ptr<Engine>> engines;
  const auto load = [&](const char* path, const ModelOptions& formats) {
    EngineOptions options;
    options.model = formats;
    options.max_model_len = std::ssize(tokens) + 1;
    options.max_sequences = 1;
    engines.push_back(std::make_unique<Engine>(*Checkpoint::open(path), path, options, device,
                                               this_machine().memory_bytes));
    return engines.back().get();
  };
  std::vector<Engine*> candidates;
  for (int i = 2; i < argc; i += 3) {
    ModelOptions formats{.weights = {}, .kv = kv_named(argv[i + 2])};
    if (std::string_view(argv[i + 1]) == "q4") formats.weights = WeightFormat::q4;
    candidates.push_back(load(argv[i], formats));
  }
  Engine& reference = *load(argv[1], {WeightFormat::f32, TANDEM_F32});
  const QualityText text{tokens, {}, static_cast<int>(tokens.size())};
  for (const Quality& quality : measure_quality(candidates, reference, text, [](double) {}))
    std::cout << quality.kl << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
