#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "history/history.h"

namespace tandem::api::responses {

// A turn is what a complete response contributes to the responses that continue it. It never
// changes.
struct ChainTurn {
  std::string previous;      // This is a response's id, or empty.
  std::string conversation;  // This is a conversation's id, or empty.
  std::vector<history::Item> inputs;
  std::vector<history::Item> outputs;
};

// Caches the turns that were continued most recently. Without it, each turn of a chain would read
// and parse every response before it, with all the tools and instructions that those repeat. A
// cached turn may have been deleted since, so callers check with the history. Any thread may call
// it.
class ChainCache {
 public:
  static constexpr size_t kUsualBytes = size_t{64} << 20;

  explicit ChainCache(size_t most_bytes = kUsualBytes) : most_bytes_(most_bytes) {}

  [[nodiscard]] std::shared_ptr<const ChainTurn> find(const history::Key& key);
  void add(const history::Key& key, std::shared_ptr<const ChainTurn> turn);
  void remove(const history::Key& key);

 private:
  struct Entry {
    history::Key key;
    std::shared_ptr<const ChainTurn> turn;
    size_t bytes;
  };

  void erase(const history::Key& key);

  size_t most_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used comes first.
  std::map<history::Key, std::list<Entry>::iterator> places_;
  size_t bytes_ = 0;
};

}  // namespace tandem::api::responses
