#include "vision/prompt_image.h"

#include "base/byte_size.h"
#include "base/error.h"
#include "media/image_decoding.h"

namespace tandem::vision {

void ImageFile::check_size(size_t bytes, std::string_view name) {
  if (bytes <= kMostFileBytes) return;
  fail<RequestError>("{} is larger than {}. Make it smaller, or save it as a JPEG.", name,
                     format_bytes(kMostFileBytes));
}

std::shared_ptr<const ImageFile> ImageFile::of(std::string bytes, std::string_view name) {
  check_size(bytes.size(), name);
  const ImageSize size = read_image_size(bytes, name);
  const Digest digest = sha256({bytes_of(bytes)});
  return std::make_shared<ImageFile>(ImageFile{std::move(bytes), digest, size});
}

Digest PromptImage::digest() const {
  return sha256({bytes_of(file->digest), bytes_of(std::array{low_detail}), bytes_of(starts)});
}

}  // namespace tandem::vision
