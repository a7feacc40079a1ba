#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

// Who wrote a byte of a prompt. Only trusted bytes (the template's) can form control tokens.
enum class Origin : char { trusted, request };

// UTF-8 text that knows the origin of each of its bytes.
class MarkedText {
 public:
  MarkedText() = default;
  explicit MarkedText(std::string_view text, Origin origin = Origin::trusted)
      : bytes_(text), origins_(text.size(), static_cast<char>(origin)) {}

  [[nodiscard]] std::string_view view() const { return bytes_; }
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }

  // Returns `request` if any byte of [begin, end) came from the request.
  [[nodiscard]] Origin origin(size_t begin, size_t end) const {
    const auto origins = std::string_view(origins_).substr(begin, end - begin);
    const bool found = origins.find(static_cast<char>(Origin::request)) != std::string_view::npos;
    return found ? Origin::request : Origin::trusted;
  }
  [[nodiscard]] Origin origin() const { return origin(0, size()); }

  // Returns each place where trusted bytes spell `text`, which is not empty.
  [[nodiscard]] std::vector<size_t> find_trusted(std::string_view text) const {
    std::vector<size_t> places;
    for (size_t at = bytes_.find(text); at != std::string::npos; at = bytes_.find(text, at + 1)) {
      if (origin(at, at + text.size()) == Origin::trusted) places.push_back(at);
    }
    return places;
  }

  [[nodiscard]] MarkedText slice(size_t begin, size_t end) const {
    MarkedText result;
    result.append(*this, begin, end);
    return result;
  }

  void append(std::string_view text, Origin origin) {
    bytes_ += text;
    origins_.append(text.size(), static_cast<char>(origin));
  }
  void append(const MarkedText& other, size_t begin, size_t end) {
    bytes_.append(other.bytes_, begin, end - begin);
    origins_.append(other.origins_, begin, end - begin);
  }
  void append(const MarkedText& other) { append(other, 0, other.size()); }

  // Replaces each byte by change(byte), which keeps its origin.
  template <class Change>
  void change_bytes(const Change& change) {
    for (char& byte : bytes_) byte = change(byte);
  }

 private:
  std::string bytes_;
  std::string origins_;  // One Origin for each byte.
};

}  // namespace tandem
