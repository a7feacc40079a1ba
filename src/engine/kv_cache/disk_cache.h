#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "engine/engine_stats.h"
#include "engine/kv_cache/page_folder.h"
#include "runtime/exec/device_bytes.h"

namespace tandem {

// Stores full pages on disk, by key. Its own thread does all I/O, reads before writes, so only the
// constructor, the destructor and await_room() wait for the disk. Any failure is just a cache miss.
//
// Each page has a stamp, and above the size limit the lowest stamps are evicted first. Models and
// processes may share a folder, and the limit covers all of its pages.
class DiskCache {
 public:
  struct Options {
    std::filesystem::path folder;
    std::string numerics;
    uint64_t limit_bytes;
    uint64_t page_bytes;
    uint64_t backlog_bytes;  // Limits the memory of pages that wait to be written.
  };

  // Lists the pages to read, in order, with their destinations. That memory belongs to the disk
  // thread until `done` is set.
  struct Read {
    std::vector<std::pair<Digest, DeviceBytes>> pages;
    size_t succeeded = 0;  // Reading stops at the first failure.
    std::atomic<bool> done = false;
  };

  // The disk thread calls `wake` when a read is done, and when the backlog is no longer full.
  DiskCache(Options options, std::function<void()> wake);
  ~DiskCache();  // Finishes all pending reads and writes.
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;

  [[nodiscard]] bool contains(const Digest& key) const;
  void read(std::shared_ptr<Read> request);

  // Queues a copy of the page for writing, or only raises its stamp if it is already stored.
  // Returns false if the backlog is full.
  [[nodiscard]] bool keep(const Digest& key, int64_t stamp, const DeviceBytes& page);
  void await_room();
  // Makes the next keep() rewrite the page, unless this process has written or read its file.
  void distrust(const Digest& key);
  // Counts and reports pages that were not saved because the backlog stayed full.
  void count_dropped(int pages);

  [[nodiscard]] DiskStats stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Bytes = std::vector<std::byte>;

  enum class Trust : uint8_t { untried, sound, doubted };
  struct Entry {
    int64_t stamp;
    uint64_t bytes;
    Trust trust = Trust::untried;
  };

  [[nodiscard]] bool is_full() const;
  void serve();
  void serve_read(Lock& lock);
  bool read_page(Lock& lock, const Digest& key, const DeviceBytes& page);
  void serve_write(Lock& lock);
  std::optional<std::string> write_page(Lock& lock, const Digest& key, int64_t stamp,
                                        const Bytes& page);
  void serve_stamp(Lock& lock);
  void take_stock(Lock& lock);
  bool make_room(Lock& lock, uint64_t bytes, int64_t stamp);
  bool evict_below(Lock& lock, int64_t stamp);
  void remember(const Digest& key, Entry entry);
  void forget(const Digest& key);
  void warn(std::string_view message);

  const Options options_;
  const uint64_t page_footprint_;
  const PageFolder folder_;
  const std::function<void()> wake_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable written_;
  bool was_full_ = false;
  std::map<Digest, Entry> files_;
  std::set<std::pair<int64_t, Digest>> by_stamp_;
  std::map<Digest, std::pair<int64_t, Bytes>> unwritten_;  // Only the disk thread erases.
  std::deque<Digest> write_order_;
  std::set<Digest> restamped_;
  std::deque<std::shared_ptr<Read>> reads_;
  uint64_t written_since_stock_ = 0;
  int fruitless_evictions_ = 0;  // Evictions on a full disk since a write last succeeded.
  std::chrono::steady_clock::time_point quiet_until_;
  DiskStats stats_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tandem
