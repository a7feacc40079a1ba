#include "media/image_file.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>
#include <webp/decode.h>
#include <webp/encode.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"

namespace tandem {
namespace {

using namespace std::string_view_literals;

constexpr std::array kFormatNames{"png"sv, "jpeg"sv, "webp"sv};

const uint8_t* data_of(std::string_view file) {
  return reinterpret_cast<const uint8_t*>(file.data());
}

// Returns a guard that frees a library's resource with the library's own function.
template <class Resource, class Release>
auto owning(Resource* resource, Release release) {
  return std::unique_ptr<Resource, Release>(resource, release);
}

class Decoder {
 public:
  Decoder(std::string_view file, std::string_view name) : file_(file), name_(name) {}

  [[nodiscard]] Image png() const {
    png_image png{};
    png.version = PNG_IMAGE_VERSION;
    const auto guard = owning(&png, png_image_free);
    if (png_image_begin_read_from_memory(&png, file_.data(), file_.size()) == 0)
      damaged(png.message);
    Image image = allocate(png.width, png.height);
    png.format = PNG_FORMAT_RGBA;
    png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    if (png_image_finish_read(&png, nullptr, image.bytes.data(), 0, nullptr) == 0) {
      damaged(png.message);
    }
    return image;
  }

  [[nodiscard]] Image jpeg() const {
    const auto codec = owning(tjInitDecompress(), tjDestroy);
    int width = 0;
    int height = 0;
    int ignored = 0;
    if (tjDecompressHeader3(codec.get(), data_of(file_), file_.size(), &width, &height, &ignored,
                            &ignored) != 0) {
      damaged(tjGetErrorStr2(codec.get()));
    }
    Image image = allocate(width, height);
    if (tjDecompress2(codec.get(), data_of(file_), file_.size(), image.bytes.data(), width, 0,
                      height, TJPF_RGBA, TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) != 0) {
      damaged(tjGetErrorStr2(codec.get()));
    }
    return upright(std::move(image));
  }

  [[nodiscard]] Image webp() const {
    int width = 0;
    int height = 0;
    if (WebPGetInfo(data_of(file_), file_.size(), &width, &height) == 0) damaged("a bad header");
    Image image = allocate(width, height);
    if (WebPDecodeRGBAInto(data_of(file_), file_.size(), image.bytes.data(), image.bytes.size(),
                           width * Image::kChannels) == nullptr) {
      damaged("it is cut short, or animated");
    }
    return image;
  }

 private:
  [[noreturn]] void damaged(std::string_view cause) const {
    fail<RequestError>("{} cannot be read ({}). Save it again as a PNG.", name_, printable(cause));
  }

  [[nodiscard]] Image allocate(int64_t width, int64_t height) const {
    if (width < 1 || height < 1) damaged("it has no pixels");
    if (std::max(width, height) > kLongestFileSide || width * height > kMostFilePixels) {
      fail<RequestError>("{} is {}x{}, and the limit is {} pixels and {} a side. Make it smaller.",
                         name_, width, height, kMostFilePixels, kLongestFileSide);
    }
    return {static_cast<int>(width), static_cast<int>(height)};
  }

  [[nodiscard]] int orientation() const {
    const auto exif =
        owning(exif_data_new_from_data(data_of(file_), file_.size()), exif_data_unref);
    const ExifEntry* entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    if (entry == nullptr || entry->size < sizeof(ExifShort)) return 1;
    return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  }

  [[nodiscard]] Image upright(Image stored) const {
    const int code = orientation();
    if (code < 2 || code > 8) return stored;
    const bool transposes = code >= 5;
    const bool mirrors_x = code == 2 || code == 3 || code >= 7;
    const bool mirrors_y = code == 3 || code == 4 || code == 6 || code == 7;
    Image image =
        transposes ? Image(stored.height, stored.width) : Image(stored.width, stored.height);
    for (int y = 0; y < stored.height; ++y) {
      for (int x = 0; x < stored.width; ++x) {
        std::copy_n(
            stored.at(mirrors_x ? stored.width - 1 - x : x, mirrors_y ? stored.height - 1 - y : y),
            Image::kChannels, transposes ? image.at(y, x) : image.at(x, y));
      }
    }
    return image;
  }

  std::string_view file_;
  std::string_view name_;
};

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

Image decode_image(std::string_view file, std::string_view name) {
  const Decoder decoder(file, name);
  if (file.starts_with("\x89PNG")) return decoder.png();
  if (file.starts_with("\xFF\xD8\xFF")) return decoder.jpeg();
  if (file.starts_with("RIFF")) return decoder.webp();
  fail<RequestError>("{} is not a PNG, a JPEG or a WebP. Convert it to one of those.", name);
}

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
