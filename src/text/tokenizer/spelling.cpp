#include "text/tokenizer/spelling.h"

#include <array>
#include <charconv>
#include <cstdint>

#include "base/utf8.h"

namespace tandem {
namespace {

// A byte that is visible in Latin-1 stands for itself. The other 68 take U+0100 onwards, in order.
struct ByteAlphabet {
  std::array<uint16_t, 256> character_of{};
  std::array<int16_t, 256 + 68> byte_of{};

  constexpr ByteAlphabet() {
    byte_of.fill(-1);
    uint16_t spare = 256;
    for (uint16_t byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      character_of[byte] = visible ? byte : spare++;
      byte_of[character_of[byte]] = static_cast<int16_t>(byte);
    }
  }
};
constexpr ByteAlphabet kAlphabet;

// A token with any character outside the byte alphabet is not byte-level encoded.
std::string from_byte_level(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size(); at = utf8::next(token, at)) {
    const char32_t character = utf8::decode(token, at);
    if (character >= kAlphabet.byte_of.size() || kAlphabet.byte_of[character] < 0) {
      return std::string(token);
    }
    bytes += static_cast<char>(kAlphabet.byte_of[character]);
  }
  return bytes;
}

std::string from_word_piece(std::string_view token, const Spelling::WordPieces& spelling) {
  if (token.empty()) return {};
  if (token.starts_with(spelling.continuation)) {
    return std::string(token.substr(spelling.continuation.size()));
  }
  for (const char* attached : {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"}) {
    if (spelling.clean_up && token.starts_with(attached)) return std::string(token);
  }
  return std::string(" ").append(token);
}

}  // namespace

std::string to_byte_level(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const uint16_t character = kAlphabet.character_of[static_cast<unsigned char>(byte)];
    if (character < 0x80) {
      text += static_cast<char>(character);
    } else {
      text += static_cast<char>(0xC0 | character >> 6);
      text += static_cast<char>(0x80 | (character & 0x3F));
    }
  }
  return text;
}

std::string byte_token(char byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  const auto value = static_cast<unsigned char>(byte);
  return {'<', '0', 'x', kDigits[value >> 4], kDigits[value & 15], '>'};
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string Spelling::bytes(std::string_view token) const {
  if (byte_level) return from_byte_level(token);
  if (byte_tokens && token.size() == 6 && token.starts_with("<0x") && token.back() == '>') {
    unsigned char byte = 0;
    const char* end = &token[5];
    if (std::from_chars(&token[3], end, byte, 16).ptr == end) return {static_cast<char>(byte)};
  }
  return with_spaces(token);
}

std::string Spelling::with_spaces(std::string_view token) const {
  if (word_pieces) return from_word_piece(token, *word_pieces);
  return space.empty() ? std::string(token) : replace_all(token, space, " ");
}

}  // namespace tandem
