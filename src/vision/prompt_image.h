#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/hashing.h"
#include "media/image.h"

namespace tandem::vision {

inline constexpr size_t kMostFileBytes = size_t{20} << 20;

// An image's file, of which only the header has been read.
struct ImageFile {
  // A file that is too large or no image is a RequestError about `name`.
  static std::shared_ptr<const ImageFile> of(std::string bytes, std::string_view name);
  static void check_size(size_t bytes, std::string_view name);

  std::string bytes;
  Digest digest;
  ImageSize size;
};

// An image in a prompt. Its tokens' ids only hold its places.
struct PromptImage {
  std::shared_ptr<const ImageFile> file;
  bool low_detail = false;
  // The position of each tile's first token.
  std::vector<int> starts{};

  // Identifies all three.
  [[nodiscard]] Digest digest() const;
};

}  // namespace tandem::vision
