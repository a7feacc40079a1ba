#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "media/image.h"

namespace tandem {

enum class ImageFormat : uint8_t { png, jpeg, webp };

std::string_view format_name(ImageFormat format);
std::optional<ImageFormat> image_format_named(std::string_view name);

struct ImageEncoding {
  ImageFormat format = ImageFormat::png;
  int quality = 100;  // Only lossy formats use it.
};

// The alpha channel is dropped. A PNG carries any `settings` in a text chunk named "tandem".
std::string encode_image(const Image& image, ImageEncoding encoding, std::string_view settings);

}  // namespace tandem
