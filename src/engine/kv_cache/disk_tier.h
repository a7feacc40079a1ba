#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/kv_cache/disk_cache.h"
#include "engine/kv_cache/sequence_state.h"

namespace tandem {

// Moves pages between the pool and a DiskCache. Only the engine's thread calls it, and the cache
// must stop before the pool goes.
class DiskTier {
 public:
  // Where one sequence stands with the disk.
  struct Cursor {
    int64_t stamp = 0;
    int saved_pages = 0;
    bool restoring = false;
    bool searched = false;  // With lanes, it looks only once.
  };

  DiskTier(PagePool& pool, DiskCache& cache) : pool_(&pool), cache_(&cache) {}

  // Starts to read the pages that follow what is computed, up to position `limit`, if the disk has
  // them and the pool does not. They arrive in the pool's cache, where any sequence finds them.
  void restore(SequenceState& state, int limit, Cursor& cursor);
  // Takes in the reads that are done, and hands over what is owed to the disk as far as it has
  // room.
  void collect();
  // Waits until all of that has been handed over.
  void settle();

  // Hands over the full pages that the disk has not been offered yet, as far as it has room.
  void save(const SequenceState& state, int first_computed_page, Cursor& cursor);
  // For a sequence that ends. Its read goes on, for whoever asks next.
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
    std::vector<PageId> present;  // Held meanwhile, since the arrivals are of no use without them.
    Cursor* cursor;
  };

  // A page of a sequence that has ended. It is saved if it is still in the pool when its turn
  // comes.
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
