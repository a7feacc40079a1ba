#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/picture.h"

namespace tandem {

inline constexpr int64_t kMostFilePixels = 25'000'000;
inline constexpr int kLongestFileSide = 16'384;

// Reads a PNG, a JPEG or a WebP, and turns a photo the way that its EXIF says. Anything else, and
// one that is damaged or too large, is a RequestError about `name`.
Picture decode_picture(std::string_view file, std::string_view name);

enum class PictureFormat : uint8_t { png, jpeg, webp };

std::string_view format_name(PictureFormat format);
std::optional<PictureFormat> picture_format_named(std::string_view name);

struct PictureEncoding {
  PictureFormat format = PictureFormat::png;
  int quality = 100;  // For the formats that lose detail.
};

// Opacity is dropped. A PNG carries any `settings` as its text "tandem".
std::string encode_picture(const Picture& picture, PictureEncoding encoding,
                           std::string_view settings);

}  // namespace tandem
