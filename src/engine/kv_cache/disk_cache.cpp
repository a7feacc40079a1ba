#include "engine/kv_cache/disk_cache.h"

#include <algorithm>
#include <limits>

#include "base/byte_size.h"
#include "base/log.h"
#include "engine/kv_cache/page_file.h"

namespace tandem {
namespace {

// The folder is listed again, to find what other processes wrote, this many times for each
// `limit_bytes` written.
constexpr uint64_t kStockTakesPerLimit = 8;
// Whatever filled the disk may take all that is freed, and must not empty the cache.
constexpr int kMostFruitlessEvictions = 8;

// Runs `io` without the lock, and returns its failure, if any.
std::optional<std::string> unlocked(std::unique_lock<std::mutex>& lock,
                                    const std::function<void()>& io) {
  std::optional<std::string> failure;
  lock.unlock();
  try {
    io();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  lock.lock();
  return failure;
}

uint64_t checked_footprint(const DiskCache::Options& options) {
  const uint64_t footprint = PageFolder::footprint(page_file::kHeaderBytes + options.page_bytes);
  if (footprint > options.limit_bytes) {
    fail("--cache-dir-size is {}, and one page of this model takes {}. Raise it.",
         format_bytes(options.limit_bytes), format_bytes(footprint));
  }
  return footprint;
}

}  // namespace

DiskCache::DiskCache(Options options, std::function<void()> wake)
    : options_(std::move(options)),
      page_footprint_(checked_footprint(options_)),
      folder_(options_.folder, options_.numerics),
      wake_(std::move(wake)) {
  Lock lock(mutex_);
  take_stock(lock);
  log::info("the disk cache in {} holds {} pages, {} of at most {}",
            printable(options_.folder.string(), 300), files_.size(), format_bytes(stats_.bytes),
            format_bytes(options_.limit_bytes));
  thread_ = std::thread([this] { serve(); });
}

DiskCache::~DiskCache() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  work_.notify_one();
  thread_.join();
}

bool DiskCache::contains(const Digest& key) const {
  const Lock lock(mutex_);
  return files_.contains(key) || unwritten_.contains(key);
}

void DiskCache::read(std::shared_ptr<Read> request) {
  const Lock lock(mutex_);
  reads_.push_back(std::move(request));
  work_.notify_one();
}

bool DiskCache::keep(const Digest& key, int64_t stamp, const DeviceBytes& page) {
  const Lock lock(mutex_);
  if (const auto waiting = unwritten_.find(key); waiting != unwritten_.end()) {
    waiting->second.first = std::max(waiting->second.first, stamp);
  } else if (const auto file = files_.find(key);
             file != files_.end() && file->second.trust != Trust::doubted) {
    if (stamp <= file->second.stamp) return true;
    remember(key, {stamp, file->second.bytes, file->second.trust});
    restamped_.insert(key);
  } else {
    was_full_ |= is_full();
    if (is_full()) return false;
    try {
      unwritten_.try_emplace(key, stamp, page.copy());
      write_order_.push_back(key);
    } catch (const Error& error) {
      ++stats_.write_failures;
      warn(fmt::format("{} That page is not saved.", error.what()));
    }
  }
  work_.notify_one();
  return true;
}

bool DiskCache::is_full() const {
  return unwritten_.size() * options_.page_bytes >= options_.backlog_bytes;
}

void DiskCache::await_room() {
  Lock lock(mutex_);
  written_.wait(lock, [&] { return !is_full(); });
}

void DiskCache::distrust(const Digest& key) {
  const Lock lock(mutex_);
  const auto file = files_.find(key);
  if (file != files_.end() && file->second.trust == Trust::untried)
    file->second.trust = Trust::doubted;
}

void DiskCache::count_dropped(int pages) {
  const Lock lock(mutex_);
  stats_.write_failures += pages;
  warn("the disk is slower than the model, so some pages are not being saved.");
}

DiskStats DiskCache::stats() const {
  const Lock lock(mutex_);
  return stats_;
}

void DiskCache::serve() {
  for (Lock lock(mutex_);;) {
    if (!reads_.empty()) {
      serve_read(lock);
    } else if (!write_order_.empty()) {
      serve_write(lock);
      written_.notify_all();
      if (std::exchange(was_full_, false)) wake_();
    } else if (!restamped_.empty()) {
      serve_stamp(lock);
    } else if (stopping_) {
      return;
    } else {
      work_.wait(lock);
    }
  }
}

bool DiskCache::read_page(Lock& lock, const Digest& key, const DeviceBytes& page) {
  const auto waiting = unwritten_.find(key);
  const Bytes* unsaved = waiting != unwritten_.end() ? &waiting->second.second : nullptr;
  if (unsaved == nullptr && !files_.contains(key)) return false;
  bool in_file = false;  // A failure outside the read is the device's, so the file is kept.
  const auto read_file = [&](std::span<std::byte> bytes) {
    in_file = true;
    page_file::read(folder_.path_of(key), key, bytes);
    in_file = false;
  };
  const auto failure =
      unlocked(lock, [&] { unsaved != nullptr ? page.write(*unsaved) : page.write_by(read_file); });
  if (failure) {
    if (in_file) {
      unlocked(lock, [&] { folder_.remove(key); });
      forget(key);
    }
    ++stats_.read_failures;
    warn(fmt::format("{}{} That page is computed again.", *failure, in_file ? "." : ""));
    return false;
  }
  if (const auto file = files_.find(key); file != files_.end()) file->second.trust = Trust::sound;
  return true;
}

void DiskCache::serve_read(Lock& lock) {
  const std::shared_ptr<Read> request = std::move(reads_.front());
  reads_.pop_front();
  for (const auto& [key, page] : request->pages) {
    if (!read_page(lock, key, page)) break;
    ++request->succeeded;
    ++stats_.pages_read;
  }
  request->done = true;
  unlocked(lock, wake_);
}

void DiskCache::serve_write(Lock& lock) {
  if (written_since_stock_ > options_.limit_bytes / kStockTakesPerLimit) take_stock(lock);
  const Digest key = write_order_.front();
  write_order_.pop_front();
  const auto waiting = unwritten_.find(key);
  const int64_t stamp = waiting->second.first;
  const Bytes& page = waiting->second.second;
  if (make_room(lock, page_footprint_, stamp)) {
    if (const auto failure = write_page(lock, key, stamp, page)) {
      ++stats_.write_failures;
      warn(fmt::format("{}. Pages that cannot be saved stay only in memory.", *failure));
    } else {
      remember(key, {waiting->second.first, page_footprint_, Trust::sound});
      if (waiting->second.first != stamp) restamped_.insert(key);
      written_since_stock_ += page_footprint_;
      ++stats_.pages_written;
    }
  }
  unwritten_.erase(waiting);
}

// The disk may fill before the limit is reached. Old pages are then evicted for new ones too.
std::optional<std::string> DiskCache::write_page(Lock& lock, const Digest& key, int64_t stamp,
                                                 const Bytes& page) {
  for (;; ++fruitless_evictions_) {
    bool full = false;
    const auto failure = unlocked(lock, [&] {
      folder_.make();
      try {
        page_file::write(folder_.path_of(key), key, page);
      } catch (const page_file::DiskFull&) {
        full = true;
        throw;
      }
      folder_.set_stamp(key, stamp);
    });
    if (!failure) fruitless_evictions_ = 0;
    if (!full || fruitless_evictions_ == kMostFruitlessEvictions || !evict_below(lock, stamp)) {
      return failure;
    }
    warn(fmt::format("{}. Old pages give way; lower --cache-dir-size to leave room.", *failure));
  }
}

void DiskCache::serve_stamp(Lock& lock) {
  const Digest key = restamped_.extract(restamped_.begin()).value();
  const int64_t stamp = files_.at(key).stamp;
  bool exists = true;
  unlocked(lock, [&] { exists = folder_.set_stamp(key, stamp); });
  if (!exists) forget(key);
}

// Rebuilds the index from the folder, and evicts pages until the folder is within the limit.
void DiskCache::take_stock(Lock& lock) {
  written_since_stock_ = 0;
  std::vector<PageFolder::Listed> listed;
  unlocked(lock, [&] {
    listed = folder_.list();
    std::ranges::sort(listed, {}, &PageFolder::Listed::key);
  });
  for (auto file = files_.begin(); file != files_.end();) {
    const Digest key = (file++)->first;
    if (!std::ranges::binary_search(listed, key, {}, &PageFolder::Listed::key)) forget(key);
  }
  // Cap stamps at the present: a page from the future would never be evicted, and would keep new
  // pages out.
  const int64_t now =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  for (const PageFolder::Listed& file : listed) {
    const auto known = files_.find(file.key);
    if (known == files_.end() || (known->second.stamp < file.stamp && file.stamp <= now)) {
      remember(file.key, {std::min(file.stamp, now), file.bytes});
    }
  }
  make_room(lock, 0, std::numeric_limits<int64_t>::max());
}

// Evicts pages until `bytes` more fit. Returns false if that needs a page with a higher stamp.
bool DiskCache::make_room(Lock& lock, uint64_t bytes, int64_t stamp) {
  while (stats_.bytes + bytes > options_.limit_bytes) {
    if (!evict_below(lock, stamp)) return false;
  }
  return true;
}

// Removes the page with the lowest stamp, unless that is higher than `stamp`.
bool DiskCache::evict_below(Lock& lock, int64_t stamp) {
  if (by_stamp_.empty() || by_stamp_.begin()->first > stamp) return false;
  const Digest key = by_stamp_.begin()->second;
  forget(key);
  unlocked(lock, [&] { folder_.remove(key); });
  return true;
}

void DiskCache::remember(const Digest& key, Entry entry) {
  Entry& known = files_[key];
  by_stamp_.erase({known.stamp, key});
  by_stamp_.emplace(entry.stamp, key);
  stats_.bytes += entry.bytes - known.bytes;
  known = entry;
}

void DiskCache::forget(const Digest& key) {
  const auto file = files_.extract(key);
  if (!file) return;
  const Entry entry = file.mapped();
  by_stamp_.erase({entry.stamp, key});
  restamped_.erase(key);
  stats_.bytes -= entry.bytes;
}

// A full disk fails every page, so the log gets one line a minute and the metrics get them all.
void DiskCache::warn(std::string_view message) {
  const auto now = std::chrono::steady_clock::now();
  if (now < quiet_until_) return;
  quiet_until_ = now + std::chrono::minutes(1);
  log::warn("disk cache: {}", printable(message, 600));
}

}  // namespace tandem
