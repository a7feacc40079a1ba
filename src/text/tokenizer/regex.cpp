#include "text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/spelling.h"

namespace tandem {
namespace {

constexpr size_t kFirstStackBytes = size_t{1} << 20;
constexpr size_t kMostStackBytes = size_t{64} << 20;

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// PCRE2 cannot intersect sets, so Kimi's two intersections are written by what they leave out.
std::string with_han_respelled(std::string_view pattern) {
  std::string result = replace_all(pattern, R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]])",
                                   R"([^\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])");
  result = replace_all(result, R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]])",
                       R"([^\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])");
  // Since 10.40, a script's bare name also matches the punctuation that it shares with others.
  if (PCRE2_MINOR >= 40) result = replace_all(result, R"(\p{Han})", R"(\p{sc:Han})");
  return result;
}

std::string to_pcre2(std::string_view pattern) {
  std::string result;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view pair = pattern.substr(at, 2);
    if (pair == "&&") {
      fail("the pattern '{}' intersects sets with &&, which is not supported", printable(pattern));
    }
    if (pair.front() != '\\') {
      result += pair.front();
      continue;
    }
    // PCRE2's own \s includes U+180E, which Unicode no longer counts as a space.
    result += pair == "\\s" ? "\\p{White_Space}" : pair == "\\S" ? "\\P{White_Space}" : pair;
    ++at;
  }
  return result;
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  const std::string source = to_pcre2(with_han_respelled(pattern));
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (code == nullptr) {
    fail("the pattern '{}' does not compile: {}", printable(pattern), error_text(error));
  }
  // Where the system forbids a JIT, PCRE2 interprets the pattern, with the same results.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  for (size_t at = 0; at < text.size(); at = utf8::next(text, at)) {
    pattern += fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(utf8::decode(text, at)));
  }
  return Regex(pattern);
}

bool Regex::may_match_empty() const {
  uint32_t may = 0;
  pcre2_pattern_info(static_cast<const pcre2_code*>(code_.get()), PCRE2_INFO_MATCHEMPTY, &may);
  return may != 0;
}

void Regex::for_each_match(std::string_view text,
                           const std::function<void(size_t, size_t)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!match || !context) throw std::bad_alloc();
  // The limit allows backtracking through the whole text a few times, as real patterns do on a run
  // of spaces.
  const size_t limit = std::min<size_t>(1'000'000 + 8 * text.size(), UINT32_MAX);
  pcre2_set_match_limit(context.get(), static_cast<uint32_t>(limit));

  std::unique_ptr<pcre2_jit_stack, decltype(&pcre2_jit_stack_free)> stack(nullptr,
                                                                          pcre2_jit_stack_free);
  for (size_t at = 0; at < text.size();) {
    // Checking the UTF-8 again on each call would take quadratic time.
    const int status = pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                                   reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), context.get());
    if (status == PCRE2_ERROR_NOMATCH) return;
    // A repeated group, such as Laguna's over a run of line breaks, takes stack for each repeat.
    if (status == PCRE2_ERROR_JIT_STACKLIMIT && !stack) {
      stack.reset(pcre2_jit_stack_create(kFirstStackBytes, kMostStackBytes, nullptr));
      if (!stack) throw std::bad_alloc();
      pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
      continue;
    }
    if (status < 0) {
      fail<RequestError>("The tokenizer's pattern cannot split this text ({}). Shorten the text.",
                         error_text(status));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    visit(bounds[0], bounds[1]);
    at = bounds[1];
  }
}

}  // namespace tandem
