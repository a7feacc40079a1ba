#include "media/image_file.h"

#include <png.h>
#include <turbojpeg.h>
#include <webp/encode.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "media/codec_calls.h"

namespace tandem {
namespace {

using namespace std::string_view_literals;

constexpr std::array kFormatNames{"png"sv, "jpeg"sv, "webp"sv};

std::string big_endian(uint64_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string encode_png(const Image& image, std::string_view settings) {
  std::vector<uint8_t> colours;
  for (size_t at = 0; at < image.bytes.size(); ++at) {
    if (at % Image::kChannels != Image::kAlpha) colours.push_back(image.bytes[at]);
  }
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.width;
  png.height = image.height;
  png.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&png, file.data(), &size, 0, colours.data(), 0, nullptr) == 0) {
    fail("cannot make a PNG: {}.", png.message);
  }
  file.resize(size);

  if (settings.empty()) return file;

  // libpng's simple interface writes no text, so add an uncompressed iTXt chunk with no language.
  constexpr size_t kAfterHeader = 33;
  const std::string chunk = std::string("iTXttandem\0\0\0\0\0"sv).append(settings);
  return file.insert(kAfterHeader, big_endian(chunk.size() - 4) + chunk +
                                       big_endian(crc32_z(0, data_of(chunk), chunk.size())));
}

std::string encode_jpeg(const Image& image, int quality) {
  const auto codec = owning(tjInitCompress(), tjDestroy);
  auto size = tjBufSize(image.width, image.height, TJSAMP_444);
  std::string file(size, '\0');
  auto* out = reinterpret_cast<uint8_t*>(file.data());
  if (tjCompress2(codec.get(), image.bytes.data(), image.width, 0, image.height, TJPF_RGBX, &out,
                  &size, TJSAMP_444, std::max(quality, 1), TJFLAG_NOREALLOC) != 0) {
    fail("cannot make a JPEG: {}.", tjGetErrorStr2(codec.get()));
  }
  file.resize(size);
  return file;
}

std::string encode_webp(const Image& image, int quality) {
  uint8_t* out = nullptr;
  const size_t size =
      WebPEncodeRGBA(image.bytes.data(), image.width, image.height, image.width * Image::kChannels,
                     static_cast<float>(quality), &out);
  const auto guard = owning(out, WebPFree);
  if (size == 0) fail("cannot make a WebP of {}x{}.", image.width, image.height);
  return {reinterpret_cast<const char*>(out), size};
}

}  // namespace

std::string_view format_name(ImageFormat format) {
  return kFormatNames[static_cast<size_t>(format)];
}

std::optional<ImageFormat> image_format_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormatNames, name == "jpg" ? "jpeg" : name);
  if (found == kFormatNames.end()) return std::nullopt;
  return static_cast<ImageFormat>(found - kFormatNames.begin());
}

std::string encode_image(const Image& image, ImageEncoding encoding, std::string_view settings) {
  if (encoding.format == ImageFormat::jpeg) return encode_jpeg(image, encoding.quality);
  if (encoding.format == ImageFormat::webp) return encode_webp(image, encoding.quality);
  return encode_png(image, settings);
}

}  // namespace tandem
