#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/kv_cache/disk_cache.h"
#include "engine/kv_cache/sequence_state.h"

namespace tandem {

// Moves pages between the pool and a DiskCache. Only the engine's thread calls it, and the cache
// must stop before the pool is destroyed.
class DiskTier {
 public:
  // Tracks one sequence's progress in saving and restoring pages.
  struct Cursor {
    int64_t stamp = 0;
    int saved_pages = 0;
    bool restoring = false;
    bool searched = false;  // With cache groups, the disk is searched only once.
  };

  DiskTier(PagePool& pool, DiskCache& cache) : pool_(&pool), cache_(&cache) {}

  // Starts to read the pages that follow what is computed, up to position `limit`, if the disk has
  // them and the pool does not. They arrive in the pool's cache, where any sequence finds them.
  void restore(SequenceState& state, int limit, Cursor& cursor);
  // Adds finished reads to the pool, and passes deferred saves to the disk until its backlog is
  // full.
  void collect();
  // Waits until the disk has taken every deferred save.
  void settle();

  // Passes the sequence's unsaved full pages to the disk until its backlog is full.
  void save(const SequenceState& state, int first_computed_page, Cursor& cursor);
  // Saves an ending sequence's pages, or defers that. Its read continues, for later requests.
  void leave(const SequenceState& state, Cursor& cursor);

  [[nodiscard]] std::vector<PageId> held_pages() const;

 private:
  struct Arrival {
    PageId page;
    Digest before;
    std::vector<TokenId> tokens;
  };
  struct Restore {
    std::shared_ptr<DiskCache::Read> read;
    std::vector<Arrival> arrivals;
    // Held during the read, since the arrivals are useless without them.
    std::vector<PageId> present;
    Cursor* cursor;
  };

  // A deferred save of an ended sequence's page. It is skipped if the page is evicted before its
  // turn.
  struct Owed {
    Digest before;
    std::vector<TokenId> tokens;
    Digest key;
    int64_t stamp;
  };

  void owe(const SequenceState& state, int index, int group, const Cursor& cursor);
  void owe_groups(const SequenceState& state, int index, CacheGroup::Kind kind,
                  const Cursor& cursor);
  void save_owed();
  [[nodiscard]] bool add_arrival(const PageName& name, Restore& restore);
  void plan_pages(const SequenceState& state, int limit, Restore& restore);
  void plan_with_groups(SequenceState& state, int limit, Restore& restore);
  [[nodiscard]] bool save_windows(const SequenceState& state, int index, const Cursor& cursor);

  PagePool* pool_;
  DiskCache* cache_;
  std::vector<Restore> restores_;
  std::deque<Owed> owed_;
};

}  // namespace tandem
