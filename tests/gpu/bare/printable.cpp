// Without utf8proc. These programs print only what their own packs say.

#include "base/error.h"

std::string tandem::printable(std::string_view text, size_t max_bytes) {
  return std::string(text.substr(0, max_bytes));
}
