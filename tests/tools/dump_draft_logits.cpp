// dump_draft_logits MODEL DRAFT NEWEST: reads token ids from standard input, and writes as raw
// floats the logits that the engine gets from the draft when the token at NEWEST has just been
// drawn.

#include <cstdio>
#include <iostream>
#include <iterator>

#include "runtime/packs/pack_loader.h"
#include "support/drafts.h"

int main(int argc, char** argv) try {
  using namespace tandem;
  if (argc != 4) throw std::runtime_error("usage: dump_draft_logits MODEL DRAFT NEWEST < TOKENS");
  const std::vector<TokenId> tokens{std::istream_iterator<TokenId>(std::cin), {}};
  ThreadPool pool(1);
  const testing::ServedDrafts served =
      testing::draft_as_served(argv[2], *Checkpoint::open(argv[1]),
                               {start_packs(std::nullopt), &pool}, tokens, std::stoi(argv[3]));
  for (const std::vector<float>& logits : served.logits) {
    std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
