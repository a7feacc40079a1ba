// An upload is refused, or its parts lie within it and are pictures of the size that they claim.

#include <cstdlib>

#include "base/error.h"
#include "formats/picture_file.h"
#include "http/form.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  try {
    for (const http::FormPart& part : http::parse_form("multipart/form-data; boundary=b", body)) {
      if (part.name.empty() || part.content.end() > body.end()) std::abort();
      if (part.name != "image") continue;
      const Picture picture = decode_picture(part.content, "it");
      if (std::ssize(picture.bytes) != int64_t{Picture::kChannels} * picture.width * picture.height)
        std::abort();
    }
  } catch (const RequestError&) {
    return 0;
  }
  return 0;
}
