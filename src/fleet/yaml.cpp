#include "fleet/yaml.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>

namespace tandem::fleet {
namespace {

using Json = nlohmann::ordered_json;

bool is_plain(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const char* word : {"", "y", "n", "yes", "no", "on", "off", "true", "false", "null"}) {
    if (text == word) return false;
  }
  return text[0] >= 'a' && text[0] <= 'z' &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_./") == std::string::npos;
}

// YAML reads JSON's strings, but takes some characters beyond ASCII for line breaks.
std::string scalar(const Json& value) {
  if (value.is_string() && is_plain(value)) return value;
  std::string text = value.dump();
  for (const auto& [raw, escaped] :
       {std::pair("\u0085", "\\N"), {"\u2028", "\\L"}, {"\u2029", "\\P"}, {"\x7f", "\\x7f"}}) {
    for (size_t at = 0; (at = text.find(raw, at)) != std::string::npos;) {
      text.replace(at, std::string_view(raw).size(), escaped);
    }
  }
  return text;
}

// The first line has been indented already.
void write(const Json& value, const std::string& indent, std::string& out) {
  if (!value.is_structured() || value.empty()) {
    out += scalar(value) + "\n";
    return;
  }
  for (const auto& [key, item] : value.items()) {
    if (out.ends_with('\n')) out += indent;
    const bool is_block = item.is_structured() && !item.empty();
    out += value.is_array() ? "- " : scalar(key) + (is_block ? ":\n" : ": ");
    write(item, indent + "  ", out);
  }
}

}  // namespace

std::string to_yaml(const Json& value) {
  std::string text;
  write(value, "", text);
  return text;
}

}  // namespace tandem::fleet
