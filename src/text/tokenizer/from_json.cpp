// Reads tokenizer.json, the format of Hugging Face's tokenizers library.

#include <simdjson.h>

#include "base/error.h"
#include "base/files.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/parts.h"
#include "text/utf8.h"

namespace tandem {
namespace {

using simdjson::dom::array;
using simdjson::dom::element;
using simdjson::dom::object;
using Behavior = PreTokenizer::Behavior;

constexpr size_t kMaxFileBytes = size_t{256} << 20;
constexpr size_t kMaxJsonDepth = 32;

// A valid file that asks for something which tandem does not implement.
class Unsupported : public Error {
 public:
  using Error::Error;
};

template <class T>
T as(element value, std::string_view name) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) fail("'{}' has the wrong type", name);
  return result;
}

// A null counts as absent.
template <class T = element>
std::optional<T> member(element parent, std::string_view key) {
  element value;
  if (parent[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  if constexpr (std::is_same_v<T, element>) {
    return value;
  } else {
    return as<T>(value, key);
  }
}

template <class T = element>
T required(element parent, std::string_view key) {
  const auto value = member<T>(parent, key);
  if (!value) fail("'{}' is missing", key);
  return *value;
}

std::string text(element parent, std::string_view key) {
  return std::string(required<std::string_view>(parent, key));
}

bool flag(element parent, std::string_view key, bool otherwise = false) {
  return member<bool>(parent, key).value_or(otherwise);
}

[[noreturn]] void refuse(std::string_view what, std::string_view name) {
  fail<Unsupported>("the {} '{}'", what, printable(name));
}

// The steps of one stage, with any Sequence flattened. Its members are listed under `list_key`.
std::vector<element> steps(std::optional<element> stage, std::string_view list_key) {
  if (!stage) return {};
  if (text(*stage, "type") != "Sequence") return {*stage};
  std::vector<element> result;
  for (const element child : required<array>(*stage, list_key)) {
    for (const element step : steps(child, list_key)) result.push_back(step);
  }
  return result;
}

std::string literal_pattern(element step) {
  const auto pattern = member<std::string_view>(required(step, "pattern"), "String");
  if (!pattern) refuse("step", "Replace with a Regex pattern");
  return std::string(*pattern);
}

Normalizer::Step normalizer_step(element step) {
  const std::string type = text(step, "type");
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return Normalizer::UnicodeForm{type.ends_with('C'), type.starts_with("NFK")};
  }
  if (type == "Prepend") return Normalizer::Prepend{text(step, "prepend")};
  if (type == "Replace") return Normalizer::Replace{literal_pattern(step), text(step, "content")};
  refuse("normalizer", type);
}

Behavior split_behavior(std::string_view name) {
  if (name == "Isolated") return Behavior::isolated;
  if (name == "Removed") return Behavior::removed;
  if (name == "MergedWithPrevious") return Behavior::with_previous;
  if (name == "MergedWithNext") return Behavior::with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  refuse("split behavior", name);
}

// Older files say add_prefix_space instead.
std::string_view prepend_scheme(element metaspace) {
  if (!flag(metaspace, "add_prefix_space", true)) return "never";
  const auto scheme = member<std::string_view>(metaspace, "prepend_scheme").value_or("always");
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    refuse("prepend_scheme", scheme);
  }
  return scheme;
}

void add_pre_tokenizer_step(element step, PreTokenizer& pre_tokenizer) {
  using Split = PreTokenizer::Split;
  const std::string type = text(step, "type");
  if (type == "ByteLevel") {
    if (flag(step, "add_prefix_space")) pre_tokenizer.add(PreTokenizer::Prefix{" "});
    if (flag(step, "use_regex", true)) pre_tokenizer.add(Split{Regex(kGpt2Pattern)});
    pre_tokenizer.add(PreTokenizer::ToByteLevel{});
  } else if (type == "Split") {
    const element pattern = required(step, "pattern");
    const auto regex = member<std::string_view>(pattern, "Regex");
    pre_tokenizer.add(Split{regex ? Regex(*regex) : Regex::literal(text(pattern, "String")),
                            split_behavior(text(step, "behavior")), flag(step, "invert")});
  } else if (type == "Digits") {
    pre_tokenizer.add(Split{Regex(flag(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)")});
  } else if (type == "Metaspace") {
    const std::string space = text(step, "replacement");
    if (utf8::count(space) != 1) fail("the Metaspace replacement is not one character");
    pre_tokenizer.add(PreTokenizer::ReplaceSpaces{space});
    const std::string_view scheme = prepend_scheme(step);
    if (scheme != "never") pre_tokenizer.add(PreTokenizer::Prefix{space, scheme == "first"});
    if (flag(step, "split", true)) {
      pre_tokenizer.add(Split{Regex::literal(space), Behavior::with_next});
    }
  } else {
    refuse("pre_tokenizer", type);
  }
}

void add_post_processor_step(element step, TokenizerParts& parts) {
  const std::string type = text(step, "type");
  if (type == "ByteLevel") return;  // It changes only offsets.
  if (type != "TemplateProcessing") refuse("post_processor", type);
  std::vector<TokenId> before;
  int sequences = 0;
  for (const element item : required<array>(step, "single")) {
    const auto special = member(item, "SpecialToken");
    if (!special) {
      ++sequences;
      continue;
    }
    const element entry = required(required(step, "special_tokens"), text(*special, "id"));
    for (const element id : required<array>(entry, "ids")) {
      (sequences == 0 ? before : parts.suffix).push_back(checked_token_id(as<int64_t>(id, "ids")));
    }
  }
  if (sequences != 1) refuse("post_processor", "TemplateProcessing without exactly one $A");
  parts.prefix.insert(parts.prefix.begin(), before.begin(), before.end());
}

Spelling read_decoder(const std::vector<element>& decoder) {
  Spelling spelling;
  bool fused = false;
  for (const element step : decoder) {
    const std::string type = text(step, "type");
    if (type == "ByteLevel") {
      spelling.byte_level = fused = true;
    } else if (type == "ByteFallback") {
      spelling.byte_tokens = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Metaspace") {
      spelling.space = text(step, "replacement");
      spelling.strips_leading_space = prepend_scheme(step) != "never";
    } else if (type == "Replace" && text(step, "content") == " " && spelling.space.empty()) {
      spelling.space = literal_pattern(step);
    } else if (type == "Strip" && fused && text(step, "content") == " " &&
               required<uint64_t>(step, "start") <= 1 && required<uint64_t>(step, "stop") == 0) {
      spelling.strips_leading_space = required<uint64_t>(step, "start") == 1;
    } else {
      refuse("decoder", type);
    }
  }
  return spelling;
}

// A file without a decoder is read back by undoing its encoding.
Spelling implied_spelling(const PreTokenizer& pre_tokenizer, element model) {
  if (pre_tokenizer.is_byte_level()) return {true, false, "", false};
  return {false, flag(model, "byte_fallback"), std::string(kSentencePieceSpace), false};
}

void require_plain_bpe(element model) {
  // The oldest files give no type.
  const auto type = member<std::string_view>(model, "type")
                        .value_or(member(model, "merges") ? "BPE" : "WordPiece or Unigram");
  if (type != "BPE") refuse("tokenizer model", type);
  if (member<double>(model, "dropout").value_or(0) != 0) refuse("BPE setting", "dropout");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!member<std::string_view>(model, key).value_or("").empty()) refuse("BPE setting", key);
  }
}

// Counted by hand, since simdjson's own count saturates.
template <class Container>
size_t count(Container container) {
  size_t total = 0;
  for (auto item = container.begin(); item != container.end(); ++item) ++total;
  return total;
}

void read_bpe(element model, TokenizerParts& parts) {
  const auto vocab = required<object>(model, "vocab");
  parts.vocabulary = Vocabulary(count(vocab));
  for (const auto [token, id] : vocab) {
    parts.vocabulary.add(checked_token_id(as<int64_t>(id, "vocab")), token);
  }
  if (parts.vocabulary.size() == 0) fail("'vocab' is empty");

  BpeOptions options;
  options.byte_fallback = flag(model, "byte_fallback");
  options.fuse_unknown = flag(model, "fuse_unk");
  options.ignore_merges = flag(model, "ignore_merges");
  if (const auto unknown = member<std::string_view>(model, "unk_token")) {
    options.unknown = parts.vocabulary.find(*unknown);
  }
  const auto merges = required<array>(model, "merges");
  auto bpe = std::make_unique<RankedBpe>(count(merges), options);
  for (const element merge : merges) {
    std::string_view left;
    std::string_view right;
    if (merge.at(0).get(left) == simdjson::SUCCESS && merge.at(1).get(right) == simdjson::SUCCESS) {
      bpe->add_merge(parts.vocabulary, left, right);
    } else {
      bpe->add_merge(parts.vocabulary, as<std::string_view>(merge, "merges"));
    }
  }
  parts.model = std::move(bpe);
}

AddedToken read_added_token(element entry) {
  const bool special = flag(entry, "special");
  return {.id = checked_token_id(required<int64_t>(entry, "id")),
          .text = text(entry, "content"),
          .special = special,
          .normalized = flag(entry, "normalized", !special),
          .lstrip = flag(entry, "lstrip"),
          .rstrip = flag(entry, "rstrip"),
          .single_word = flag(entry, "single_word")};
}

TokenizerParts read_parts(element root) {
  const element model = required(root, "model");
  require_plain_bpe(model);
  TokenizerParts parts;
  for (const element step : steps(member(root, "normalizer"), "normalizers")) {
    parts.normalizer.add(normalizer_step(step));
  }
  for (const element step : steps(member(root, "pre_tokenizer"), "pretokenizers")) {
    add_pre_tokenizer_step(step, parts.pre_tokenizer);
  }
  for (const element step : steps(member(root, "post_processor"), "processors")) {
    add_post_processor_step(step, parts);
  }
  const auto decoder = steps(member(root, "decoder"), "decoders");
  parts.spelling =
      decoder.empty() ? implied_spelling(parts.pre_tokenizer, model) : read_decoder(decoder);
  if (const auto added = member<array>(root, "added_tokens")) {
    for (const element entry : *added) parts.added.add(read_added_token(entry));
  }
  read_bpe(model, parts);
  return parts;
}

}  // namespace

TokenizerParts read_tokenizer_json(const std::filesystem::path& file) {
  const std::string content = read_file(file, kMaxFileBytes);
  const std::string_view json = without_bom(content);
  try {
    simdjson::dom::parser parser;
    element root;
    auto status = parser.allocate(json.size(), kMaxJsonDepth);
    if (status == simdjson::SUCCESS) status = parser.parse(json.data(), json.size()).get(root);
    if (status != simdjson::SUCCESS) {
      fail("it is not valid JSON ({})", simdjson::error_message(status));
    }
    return read_parts(root);
  } catch (const Unsupported& error) {
    fail(
        "{} uses {}, which is not supported. Choose a model with a byte-level or SentencePiece "
        "BPE tokenizer.",
        file.string(), error.what());
  } catch (const Error& error) {
    fail("{} cannot be used: {}. Download or export it again.", file.string(), error.what());
  }
}

}  // namespace tandem
