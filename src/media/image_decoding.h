#pragma once

#include <string_view>

#include "media/image.h"

// These read a PNG, a JPEG, a WebP or a GIF, whose first frame counts, and turn it upright by its
// EXIF orientation. Any other file, and one that is damaged or too large, is a RequestError about
// `name`.
namespace tandem {

inline constexpr int64_t kMostFilePixels = 64'000'000;
inline constexpr int kLongestFileSide = 16'384;

// Reads only the file's header.
ImageSize read_image_size(std::string_view file, std::string_view name);
Image decode_image(std::string_view file, std::string_view name);

}  // namespace tandem
