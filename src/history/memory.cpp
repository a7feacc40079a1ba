#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "base/byte_size.h"
#include "base/log.h"
#include "history/backends.h"

namespace tandem::history {
namespace {

constexpr uint64_t kOverheadBytes = 200;  // Each document and item costs this much extra.

uint64_t bytes_of(const std::vector<Item>& items) {
  uint64_t bytes = 0;
  for (const Item& item : items) bytes += kOverheadBytes + item.json.size();
  return bytes;
}

class MemoryHistory final : public History {
 public:
  explicit MemoryHistory(uint64_t bytes_per_owner) : most_bytes_(bytes_per_owner) {}

  bool write(std::span<const Change> changes) override {
    if (changes.empty()) return true;
    const std::lock_guard lock(mutex_);
    uint64_t needed = 0;
    for (const Change& change : changes) {
      const Entry* entry = use(change.key);
      if (change.needs != Change::Needs::nothing && entry == nullptr) return false;
      if (change.needs == Change::Needs::lease && entry->document.lease == 0) return false;
      needed += bytes_of(change.items) + (entry != nullptr ? entry->bytes : kOverheadBytes);
      if (change.document) needed += change.document->json.size();
      if (change.document && entry != nullptr) needed -= entry->document.json.size();
    }
    if (needed > most_bytes_) {
      fail<RequestError>(
          "This would take more than the {} of history that an API key may have. Set 'store' to "
          "false, or raise --history-size.",
          format_bytes(most_bytes_));
    }
    for (const Change& change : changes) apply(change);
    const Share& share = shares_[changes.front().key.owner];
    if (share.bytes > most_bytes_ && !std::exchange(has_forgotten_, true)) {
      log::warn(
          "the history is full for one API key, and forgets that key's oldest entries. Raise "
          "--history-size.");
    }
    while (share.bytes > most_bytes_) erase(share.entries.back().key);
    return true;
  }

  std::optional<Document> read(const Key& key) override {
    const std::lock_guard lock(mutex_);
    const Entry* entry = use(key);
    return entry != nullptr ? std::optional(entry->document) : std::nullopt;
  }

  std::vector<Item> items(const Key& key) override {
    const std::lock_guard lock(mutex_);
    const Entry* entry = use(key);
    return entry != nullptr ? entry->items : std::vector<Item>();
  }

  bool has_all(const std::string& owner, std::span<const std::string> ids) override {
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(ids, [&](const auto& id) { return use({owner, id}) != nullptr; });
  }

  bool remove(const Key& key) override {
    const std::lock_guard lock(mutex_);
    return erase(key);
  }

  bool remove_item(const Key& key, const std::string& item) override {
    const std::lock_guard lock(mutex_);
    Entry* entry = use(key);
    const auto is_it = [&](const Item& each) { return each.id == item; };
    if (entry == nullptr || std::erase_if(entry->items, is_it) == 0) return false;
    recount(*entry);
    return true;
  }

 private:
  struct Entry {
    Key key;
    Document document;
    std::vector<Item> items;
    uint64_t bytes = 0;
  };

  // A share is one owner's documents.
  struct Share {
    std::list<Entry> entries;  // The most recently used comes first.
    uint64_t bytes = 0;
  };

  Entry* use(const Key& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    std::list<Entry>& entries = shares_[key.owner].entries;
    entries.splice(entries.begin(), entries, found->second);
    return &entries.front();
  }

  void apply(const Change& change) {
    Entry* entry = use(change.key);
    if (entry == nullptr) {
      if (!change.document) return;
      std::list<Entry>& entries = shares_[change.key.owner].entries;
      entry = &entries.emplace_front(Entry{change.key, {}, {}});
      places_[change.key] = entries.begin();
    }
    if (change.document) entry->document = *change.document;
    entry->items.insert(entry->items.end(), change.items.begin(), change.items.end());
    recount(*entry);
  }

  void recount(Entry& entry) {
    uint64_t& total = shares_[entry.key.owner].bytes;
    total -= entry.bytes;
    total += entry.bytes = kOverheadBytes + entry.document.json.size() + bytes_of(entry.items);
  }

  bool erase(const Key& key) {
    const auto place = places_.extract(key);
    if (!place) return false;
    Share& share = shares_[place.key().owner];
    share.bytes -= place.mapped()->bytes;
    share.entries.erase(place.mapped());
    return true;
  }

  uint64_t most_bytes_;
  std::mutex mutex_;
  std::map<std::string, Share> shares_;
  std::map<Key, std::list<Entry>::iterator> places_;
  bool has_forgotten_ = false;
};

}  // namespace

std::unique_ptr<History> make_memory_history(uint64_t bytes_per_owner) {
  return std::make_unique<MemoryHistory>(bytes_per_owner);
}

}  // namespace tandem::history
