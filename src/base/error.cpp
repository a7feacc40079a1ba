#include "base/error.h"

#include <utf8proc.h>

#include <system_error>

namespace tandem {

std::string printable(std::string_view text, size_t max_bytes) {
  std::string result;
  size_t at = 0;
  while (at < text.size() && at < max_bytes) {
    utf8proc_int32_t code_point = 0;
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at);
    const auto length =
        utf8proc_iterate(bytes, static_cast<utf8proc_ssize_t>(text.size() - at), &code_point);
    if (length > 0 && utf8proc_category(code_point) != UTF8PROC_CATEGORY_CC) {
      result += text.substr(at, length);
      at += length;
    } else {
      result += *bytes == '\n' ? "\\n" : fmt::format("\\x{:02x}", *bytes);
      ++at;
    }
  }
  if (at < text.size()) result += "...";
  return result;
}

std::string errno_text(int code) { return std::generic_category().message(code); }

}  // namespace tandem
