#include "text/clip_tokenizer.h"

#include <utf8proc.h>

#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/utf8.h"
#include "json/value.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/spelling.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWordPattern = R"('(?:[stmd]|re|ve|ll)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+)";
constexpr std::string_view kStart = "<|startoftext|>";
constexpr std::string_view kEnd = "<|endoftext|>";

std::vector<std::string> merges_in_text(const fs::path& file) {
  std::vector<std::string> merges;
  std::istringstream lines(read_text_file(file, kMaxJsonBytes));
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && !line.starts_with("#version")) merges.push_back(line);
  }
  return merges;
}

std::vector<std::string> merges_in_json(const JsonValue& list) {
  std::vector<std::string> merges;
  for (const JsonValue& merge : list.items()) {
    if (merge.is_array() && merge.items().size() != 2) merge.expect("a pair");
    merges.push_back(merge.is_array() ? merge.items()[0].text() + " " + merge.items()[1].text()
                                      : merge.text());
  }
  return merges;
}

// In Stable Diffusion 2's folders the two files disagree on the padding, and the first is right.
std::string padding_text(const fs::path& folder) {
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
    if (!is_listed(folder / name)) continue;
    const JsonValue token = JsonValue::read(folder / name)["pad_token"];
    if (const auto text = (token.is_object() ? token["content"] : token).string()) return *text;
  }
  return std::string(kEnd);
}

std::string composed_lower_case(std::string_view text) {
  Normalizer normalizer;
  normalizer.add(Normalizer::UnicodeForm{.compose = true, .compatibility = false});
  const MarkedText composed = normalizer.apply(MarkedText(text));
  std::string lower;
  for (size_t at = 0; at < composed.size(); at = utf8::next(composed.view(), at)) {
    const char32_t character = utf8::decode(composed.view(), at);
    // U+0130 is the only letter whose lower case is two characters.
    lower += character == U'\u0130'
                 ? "i\u0307"
                 : utf8::encode(utf8proc_tolower(static_cast<utf8proc_int32_t>(character)));
  }
  return lower;
}

}  // namespace

ClipTokenizer::ClipTokenizer(const fs::path& folder) : words_(kWordPattern) {
  try {
    read(folder);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(folder.string()) != std::string_view::npos) throw;
    fail("{}: {}. Download it again.", folder.string(), error.what());
  }
}

void ClipTokenizer::read(const fs::path& folder) {
  const bool in_two_files = is_listed(folder / "vocab.json");
  const JsonValue json = JsonValue::read(folder / (in_two_files ? "vocab.json" : "tokenizer.json"));
  const auto entries = (in_two_files ? json : json["model"]["vocab"]).members();
  vocabulary_ = Vocabulary(entries.size());
  for (const auto& [text, id] : entries)
    vocabulary_.add(checked_token_id(id.integer().value_or(-1)), text);

  const auto id_of = [&](std::string_view text) {
    const std::optional<TokenId> id = vocabulary_.find(text);
    if (!id) fail("it lacks the token '{}'", printable(text));
    return *id;
  };
  start_ = id_of(kStart);
  end_ = id_of(kEnd);
  padding_ = id_of(padding_text(folder));
  vocabulary_.mark_control(start_);
  vocabulary_.mark_control(end_);

  const std::vector<std::string> merges = in_two_files ? merges_in_text(folder / "merges.txt")
                                                       : merges_in_json(json["model"]["merges"]);
  merges_.emplace(merges.size(), BpeOptions{.unknown = end_, .word_end = "</w>"});
  for (const std::string& merge : merges) merges_->add_merge(vocabulary_, merge);
}

std::vector<TokenId> ClipTokenizer::encode(std::string_view text) const {
  utf8::require_valid(text, "the prompt");
  std::vector<TokenId> ids;
  // Stable Diffusion 2 pads with "!", which transformers therefore never merges with anything.
  const std::string_view padding = vocabulary_.text(padding_);
  const bool is_ordinary = !vocabulary_.is_control(padding_) && !padding.empty();
  for (size_t at = 0; is_ordinary && (at = text.find(padding)) != std::string_view::npos;) {
    encode_words(text.substr(0, at), ids);
    ids.push_back(padding_);
    text.remove_prefix(at + padding.size());
  }
  encode_words(text, ids);
  return ids;
}

void ClipTokenizer::encode_words(std::string_view text, std::vector<TokenId>& ids) const {
  const std::string lower = composed_lower_case(text);
  words_.for_each_match(lower, [&](size_t begin, size_t end) {
    merges_->encode(vocabulary_, to_byte_level(std::string_view(lower).substr(begin, end - begin)),
                    ids);
  });
}

std::vector<TokenId> ClipTokenizer::frame(std::vector<TokenId> ids, int length) const {
  ids.insert(ids.begin(), start_);
  ids.resize(std::min<size_t>(ids.size(), length - 1));
  ids.push_back(end_);
  ids.resize(length, padding_);
  return ids;
}

}  // namespace tandem
