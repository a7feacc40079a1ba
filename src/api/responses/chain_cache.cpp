#include "api/responses/chain_cache.h"

namespace tandem::api::responses {

std::shared_ptr<const ChainTurn> ChainCache::find(const history::Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->turn;
}

void ChainCache::add(const history::Key& key, std::shared_ptr<const ChainTurn> turn) {
  constexpr size_t kTurnOverhead = 800;
  constexpr size_t kItemOverhead = 200;
  size_t bytes = kTurnOverhead;
  for (const auto* items : {&turn->inputs, &turn->outputs}) {
    for (const history::Item& item : *items) bytes += kItemOverhead + item.json.size();
  }
  const std::lock_guard lock(mutex_);
  erase(key);
  entries_.push_front({key, std::move(turn), bytes});
  places_[key] = entries_.begin();
  bytes_ += bytes;
  while (bytes_ > most_bytes_) erase(entries_.back().key);
}

void ChainCache::remove(const history::Key& key) {
  const std::lock_guard lock(mutex_);
  erase(key);
}

void ChainCache::erase(const history::Key& key) {
  const auto place = places_.extract(key);
  if (!place) return;
  bytes_ -= place.mapped()->bytes;
  entries_.erase(place.mapped());
}

}  // namespace tandem::api::responses
