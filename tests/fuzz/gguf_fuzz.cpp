#include "formats/gguf_header.h"
#include "fuzz/model_checks.h"
#include "support/files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  static testing::TempDir folder;
  const auto bytes = std::as_bytes(std::span(data, size));
  // As a download sees it, with only the start at hand.
  fuzz::passes_or_names("m.gguf", [&] {
    if (size > 1) parse_gguf_header(bytes.first(size / 2), "m.gguf", uint64_t{1} << 40);
  });
  fuzz::passes_or_names("m.gguf", [&] {
    fuzz::check_extents(
        ModelDefinition(std::vector{parse_gguf_header(bytes, "m.gguf", size).value()}), size);
    fuzz::decode_everything(folder.write("m.gguf", {reinterpret_cast<const char*>(data), size}));
  });
  return 0;
}
