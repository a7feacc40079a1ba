#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/hashing.h"
#include "base/token.h"
#include "runtime/exec/device_bytes.h"

namespace tandem {

class EngineLoop;

// A prompt's whole pages in one engine, for moving them to another with the same fingerprint. After
// them come the pages of its lanes, as they are at its end. It must go before its engine. No call
// waits: each calls back between two steps, on the engine's thread, perhaps after this has gone.
class PromptPages {
 public:
  using Views = std::vector<DeviceBytes>;

  PromptPages(EngineLoop& loop, const Digest& root, std::vector<TokenId> tokens);
  ~PromptPages();
  PromptPages(const PromptPages&) = delete;
  PromptPages& operator=(const PromptPages&) = delete;

  [[nodiscard]] int count() const;
  // How many tokens the first `pages` spare an engine that has `first` of them already.
  [[nodiscard]] int tokens_in(int first, int pages) const;
  [[nodiscard]] size_t page_bytes() const;
  [[nodiscard]] const Digest& key(int index) const;

  // Keeps those that the engine has from eviction until the end of this. Called when a request for
  // the prompt ends, from its `wake`, it comes before any step could evict one.
  void keep();

  // The pages from `first` on, as far as the engine has them. They are kept from eviction, and any
  // thread may read them, until the next call or the end of this.
  void lend(int first, std::function<void(Views)> done);

  // Puts `pages` in the prefix cache from `first` on, as far as there is room, and tells how many
  // the engine then has from the prompt's start.
  void insert(int first, std::vector<std::string> pages, std::function<void(int)> done);

 private:
  struct State;

  EngineLoop& loop_;
  std::shared_ptr<State> state_;
};

}  // namespace tandem
