#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/kv_cache/keyed_tokens.h"
#include "runtime/exec/device_bytes.h"

namespace tandem {

class EngineLoop;

// Gives access to a prompt's full pages in one engine, to move them to another engine with the same
// fingerprint. The cache groups' pages for the prompt's end come last. It must be destroyed before
// its engine. No call waits: each calls back between two steps, on the engine's thread, possibly
// after this object is destroyed.
class PromptPages {
 public:
  using Views = std::vector<DeviceBytes>;

  PromptPages(EngineLoop& loop, KeyedTokens text);
  ~PromptPages();
  PromptPages(const PromptPages&) = delete;
  PromptPages& operator=(const PromptPages&) = delete;

  [[nodiscard]] int count() const;
  // Returns how many tokens the first `pages` pages save an engine that already has `first` of
  // them.
  [[nodiscard]] int tokens_in(int first, int pages) const;
  [[nodiscard]] size_t page_bytes() const;
  [[nodiscard]] const Digest& key(int index) const;

  // Protects the pages that the engine has from eviction until this object is destroyed. If called
  // from the `wake` of a request that has just ended, it acts before any step can evict them.
  void keep();

  // Passes `done` the pages from `first` on, as far as the engine has them. They are not evicted,
  // and any thread may read them, until the next call or until this object is destroyed.
  void lend(int first, std::function<void(Views)> done);

  // Puts as many of `pages` as fit in the prefix cache, from index `first` on. `done` gets how many
  // pages the engine then has, counted from the prompt's start.
  void insert(int first, std::vector<std::string> pages, std::function<void(int)> done);

 private:
  struct State;

  EngineLoop& loop_;
  std::shared_ptr<State> state_;
};

}  // namespace tandem
