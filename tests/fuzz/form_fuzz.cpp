// An upload is refused, or its parts lie within it and are pictures of the size that they claim.

#include <cstdlib>

#include "base/error.h"
#include "http/form.h"
#include "media/image_decoding.h"
#include "media/image_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  try {
    for (const http::FormPart& part : http::parse_form("multipart/form-data; boundary=b", body)) {
      if (part.name.empty() || part.content.end() > body.end()) std::abort();
      if (part.name != "image") continue;
      const Image image = decode_image(part.content, "it");
      if (std::ssize(image.bytes) != int64_t{Image::kChannels} * image.width * image.height)
        std::abort();
    }
  } catch (const RequestError&) {
    return 0;
  }
  return 0;
}
