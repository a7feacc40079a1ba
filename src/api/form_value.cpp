#include "api/form_value.h"

#include <algorithm>

#include "base/utf8.h"

namespace tandem::api {

jinja::Value form_value(const http::FormPart& part, std::span<const std::string_view> scalars,
                        std::string_view files) {
  constexpr size_t kLongestFormText = 64 << 10;
  utf8::require_valid(part.name, "The name of a form's part");
  if (part.content.size() > kLongestFormText) {
    fail<RequestError>("The form's '{}' has more than {} bytes. Only {} can take a file.",
                       printable(part.name), kLongestFormText, files);
  }
  utf8::require_valid(part.content, fmt::format("The form's '{}'", printable(part.name)));
  if (std::ranges::count(scalars, part.name) > 0) {
    if (part.content == "True" || part.content == "False") return {part.content == "True"};
    if (auto value = Fields::body_reader().read(part.content)) return std::move(*value);
  }
  return jinja::Value::text(part.content);
}

}  // namespace tandem::api
