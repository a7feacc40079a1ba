#include "media/image_decoding.h"

#include <gif_lib.h>
#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>
#include <webp/demux.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "media/codec_calls.h"

namespace tandem {
namespace {

// Returns EXIF's code, from 1 to 8. `exif` is a JPEG, or the content of another format's chunk.
int orientation_in(std::string_view exif) {
  constexpr std::string_view kStart("Exif\0\0", 6);
  const bool is_bare = exif.starts_with("II") || exif.starts_with("MM");
  const std::string marked = is_bare ? std::string(kStart).append(exif) : "";
  if (is_bare) exif = marked;
  const auto data = owning(exif_data_new_from_data(data_of(exif), exif.size()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return 1;
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return code >= 1 && code <= 8 ? code : 1;
}

// libpng's simple interface gives no chunks. This returns one whole, or nothing.
std::string_view png_chunk(std::string_view file, std::string_view type) {
  constexpr size_t kFrame = 12;  // A chunk has a length, a type and a checksum.
  for (size_t at = 8; at + kFrame <= file.size();) {
    const size_t length = kFrame + png_get_uint_32(data_of(file) + at);
    if (file.substr(at + 4, 4) == type) return file.substr(at, length);
    at += length;
  }
  return "";
}

// Files hold each ink inverted, as Adobe's programs write it.
void cmyk_to_rgba(Image& image) {
  for (size_t at = 0; at < image.bytes.size(); at += Image::kChannels) {
    uint8_t* pixel = &image.bytes[at];
    const int white = std::exchange(pixel[Image::kAlpha], 255);
    for (int c = 0; c < Image::kAlpha; ++c)
      pixel[c] = static_cast<uint8_t>(white - ((255 - pixel[c]) * white + 127) / 255);
  }
}

int read_gif_bytes(GifFileType* gif, GifByteType* out, int wanted) {
  std::string_view& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t count = rest.copy(reinterpret_cast<char*>(out), wanted);
  rest.remove_prefix(count);
  return static_cast<int>(count);
}

class Decoder {
 public:
  Decoder(std::string_view file, std::string_view name, bool wants_pixels)
      : file_(file), name_(name), wants_pixels_(wants_pixels) {
    if (file.starts_with("\x89PNG")) {
      png();
    } else if (file.starts_with("\xFF\xD8\xFF")) {
      jpeg();
    } else if (file.starts_with("RIFF")) {
      webp();
    } else if (file.starts_with("GIF8")) {
      gif();
    } else {
      fail<RequestError>("{} is not a PNG, a JPEG, a WebP or a GIF. Convert it to one of those.",
                         name);
    }
  }

  [[nodiscard]] ImageSize upright_size() const {
    return orientation_ >= 5 ? ImageSize{size_.height, size_.width} : size_;
  }

  [[nodiscard]] Image upright() && {
    const int code = orientation_;
    if (code == 1) return std::move(stored_);
    const bool mirrors_x = code == 2 || code == 3 || code >= 7;
    const bool mirrors_y = code == 3 || code == 4 || code == 6 || code == 7;
    Image image(upright_size().width, upright_size().height);
    for (int y = 0; y < size_.height; ++y) {
      for (int x = 0; x < size_.width; ++x) {
        std::copy_n(
            stored_.at(mirrors_x ? size_.width - 1 - x : x, mirrors_y ? size_.height - 1 - y : y),
            Image::kChannels, code >= 5 ? image.at(y, x) : image.at(x, y));
      }
    }
    return image;
  }

 private:
  [[noreturn]] void damaged(std::string_view cause) const {
    fail<RequestError>("{} cannot be read ({}). Save it again as a PNG.", name_, printable(cause));
  }

  // Returns false if the size is all that is wanted.
  bool allocate(int64_t width, int64_t height) {
    if (width < 1 || height < 1) damaged("it has no pixels");
    if (std::max(width, height) > kLongestFileSide || width * height > kMostFilePixels) {
      fail<RequestError>("{} is {}x{}, and the limit is {} pixels and {} a side. Make it smaller.",
                         name_, width, height, kMostFilePixels, kLongestFileSide);
    }
    size_ = {static_cast<int>(width), static_cast<int>(height)};
    if (wants_pixels_) stored_ = Image(size_.width, size_.height);
    return wants_pixels_;
  }

  void png() {
    // libpng would correct the gamma. Models were trained on Pillow's pixels, and it does not.
    std::string file(file_);
    if (const std::string_view gamma = png_chunk(file_, "gAMA"); !gamma.empty())
      file.erase(gamma.data() - file_.data(), gamma.size());
    png_image png{};
    png.version = PNG_IMAGE_VERSION;
    const auto guard = owning(&png, png_image_free);
    if (png_image_begin_read_from_memory(&png, file.data(), file.size()) == 0) damaged(png.message);
    if (const std::string_view exif = png_chunk(file_, "eXIf"); !exif.empty())
      orientation_ = orientation_in(exif.substr(8));
    if (!allocate(png.width, png.height)) return;
    png.format = PNG_FORMAT_RGBA;
    png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    if (png_image_finish_read(&png, nullptr, stored_.bytes.data(), 0, nullptr) == 0)
      damaged(png.message);
  }

  void jpeg() {
    const auto codec = owning(tjInitDecompress(), tjDestroy);
    // Cameras often break the standard in ways that lose nothing.
    const auto check = [&](int status) {
      const std::string_view cause = status != 0 ? tjGetErrorStr2(codec.get()) : "";
      const bool is_harmless = tjGetErrorCode(codec.get()) == TJERR_WARNING &&
                               (cause.find("extraneous bytes") != std::string_view::npos ||
                                cause.starts_with("Invalid SOS") || cause.starts_with("Warning"));
      if (status != 0 && !is_harmless) damaged(cause);
    };
    int width = 0;
    int height = 0;
    int ignored = 0;
    int colours = 0;
    check(tjDecompressHeader3(codec.get(), data_of(file_), file_.size(), &width, &height, &ignored,
                              &colours));
    orientation_ = orientation_in(file_);
    if (!allocate(width, height)) return;
    const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
    check(tjDecompress2(codec.get(), data_of(file_), file_.size(), stored_.bytes.data(), width, 0,
                        height, has_inks ? TJPF_CMYK : TJPF_RGBA, TJFLAG_LIMITSCANS));
    if (has_inks) cmyk_to_rgba(stored_);
  }

  void webp() {
    const WebPData data{data_of(file_), file_.size()};
    const auto parts = owning(WebPDemux(&data), WebPDemuxDelete);
    if (!parts) damaged("it is cut short, or has a bad header");
    if (WebPChunkIterator exif; WebPDemuxGetChunk(parts.get(), "EXIF", 1, &exif) != 0) {
      orientation_ =
          orientation_in({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    }
    if (!allocate(WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_WIDTH),
                  WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_HEIGHT))) {
      return;
    }
    const auto frames = owning(WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
    uint8_t* pixels = nullptr;
    int time = 0;
    if (!frames || WebPAnimDecoderGetNext(frames.get(), &pixels, &time) == 0)
      damaged("its pixels are damaged");
    std::copy_n(pixels, stored_.bytes.size(), stored_.bytes.data());
  }

  // It stops after one frame, since giflib's way to read a whole file has no limit on memory.
  void gif() {
    std::string_view rest = file_;
    const auto gif = owning(DGifOpen(&rest, read_gif_bytes, nullptr),
                            [](GifFileType* open) { DGifCloseFile(open, nullptr); });
    if (!gif) damaged("a bad header");
    if (!allocate(gif->SWidth, gif->SHeight)) return;
    GraphicsControlBlock control{0, false, 0, NO_TRANSPARENT_COLOR};
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
      check_gif(DGifGetRecordType(gif.get(), &record) == GIF_OK && record != TERMINATE_RECORD_TYPE);
      if (record != EXTENSION_RECORD_TYPE) continue;
      int code = 0;
      GifByteType* block = nullptr;
      check_gif(DGifGetExtension(gif.get(), &code, &block) == GIF_OK);
      if (block != nullptr && code == GRAPHICS_EXT_FUNC_CODE)
        DGifExtensionToGCB(block[0], block + 1, &control);
      while (block != nullptr) check_gif(DGifGetExtensionNext(gif.get(), &block) == GIF_OK);
    }
    check_gif(DGifGetImageDesc(gif.get()) == GIF_OK);
    gif_frame(*gif, control.TransparentColor);
  }

  void gif_frame(GifFileType& gif, int transparent) {
    const GifImageDesc& frame = gif.Image;
    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif.SColorMap;
    check_gif(palette != nullptr && frame.Width > 0 && frame.Left + frame.Width <= size_.width &&
              frame.Top + frame.Height <= size_.height);
    using Passes = std::vector<std::pair<int, int>>;  // Each has a first row and a step.
    std::vector<GifPixelType> line(frame.Width);
    for (const auto& [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < frame.Height; y += step) {
        check_gif(DGifGetLine(&gif, line.data(), frame.Width) == GIF_OK);
        for (int x = 0; x < frame.Width; ++x) {
          if (line[x] == transparent || line[x] >= palette->ColorCount) continue;
          const auto [red, green, blue] = palette->Colors[line[x]];
          std::ranges::copy(std::array<uint8_t, 4>{red, green, blue, 255},
                            stored_.at(frame.Left + x, frame.Top + y));
        }
      }
    }
  }

  void check_gif(bool holds) const {
    if (!holds) damaged("its first frame is cut short or damaged");
  }

  std::string_view file_;
  std::string_view name_;
  bool wants_pixels_;
  int orientation_ = 1;
  ImageSize size_;
  Image stored_;
};

}  // namespace

ImageSize read_image_size(std::string_view file, std::string_view name) {
  return Decoder(file, name, false).upright_size();
}

Image decode_image(std::string_view file, std::string_view name) {
  return Decoder(file, name, true).upright();
}

}  // namespace tandem
