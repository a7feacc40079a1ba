#include "engine/kv_cache/keyed_tokens.h"

#include <algorithm>
#include <utility>

namespace tandem {
namespace {

// A key is already a hash, so flipping some of its bits gives another unique key.
Digest in_group(Digest key, int group) {
  for (int byte = 0; byte < 4; ++byte) key[byte] ^= static_cast<uint8_t>(group >> (8 * byte));
  return key;
}

}  // namespace

KeyedTokens::KeyedTokens(const Digest& root, std::vector<TokenId> tokens,
                         const PlacedImages& images)
    : tokens_(std::move(tokens)), keys_{root} {
  for (const PlacedImages::Placed& image : images.all()) {
    Digest& in_page = images_[image.begin() / kPagePositions];
    in_page = sha256({bytes_of(in_page), bytes_of(image.content), bytes_of(image.source.starts)});
  }
  extend_keys();
}

void KeyedTokens::append(TokenId token) {
  tokens_.push_back(token);
  extend_keys();
}

void KeyedTokens::extend_keys() {
  for (int page = static_cast<int>(keys_.size()) - 1; page < length() / kPagePositions; ++page) {
    keys_.push_back(sha256({bytes_of(before(page)), bytes_of(page_tokens(page))}));
  }
}

Digest KeyedTokens::before(int index) const {
  const auto images = images_.find(index);
  if (images == images_.end()) return key(index);
  return sha256({bytes_of(key(index)), bytes_of(images->second)});
}

std::span<const TokenId> KeyedTokens::page_tokens(int index) const {
  const int first = index * kPagePositions;
  return tokens().subspan(first, std::min(kPagePositions, length() - first));
}

PageName KeyedTokens::name(int index, int group) const {
  // The root need not be a hash, so a cache group's page is named by the key at its own end.
  const Digest end = in_group(key(index + 1), group);
  return {group == 0 ? before(index) : end, page_tokens(index), end};
}

std::vector<PageName> KeyedTokens::names(std::span<const CacheGroup> groups, int first,
                                         int pages) const {
  std::vector<PageName> all;
  for (int index = first; index < pages; ++index) all.push_back(name(index));
  all_group_pages(groups, pages, [&](int index, int group) {
    all.push_back(name(index, group));
    return true;
  });
  return all;
}

}  // namespace tandem
