// Reads the "model" of tokenizer.json.

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/word_piece.h"

namespace tandem::tokenizer_json {
namespace {

// This iterates, because simdjson's own count saturates.
template <class Container>
size_t count(Container container) {
  size_t total = 0;
  for (auto item = container.begin(); item != container.end(); ++item) ++total;
  return total;
}

void read_ids_by_token(element model, TokenizerParts& parts) {
  const auto vocab = required<object>(model, "vocab");
  parts.vocabulary = Vocabulary(count(vocab));
  for (const auto [token, id] : vocab) {
    parts.vocabulary.add(checked_token_id(as<int64_t>(id, "vocab")), token);
  }
  if (parts.vocabulary.size() == 0) fail("'vocab' is empty");
}

void read_bpe(element model, TokenizerParts& parts) {
  if (member_at<double>(model, "dropout").value_or(0) != 0) refuse("BPE setting", "dropout");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!member_at<std::string_view>(model, key).value_or("").empty()) refuse("BPE setting", key);
  }
  read_ids_by_token(model, parts);

  BpeOptions options;
  options.byte_fallback = flag(model, "byte_fallback");
  options.fuse_unknown = flag(model, "fuse_unk");
  options.ignore_merges = flag(model, "ignore_merges");
  if (const auto unknown = member_at<std::string_view>(model, "unk_token")) {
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

void read_word_piece(element model, TokenizerParts& parts) {
  read_ids_by_token(model, parts);
  const std::string name = text_at(model, "unk_token");
  const auto unknown = parts.vocabulary.find(name);
  if (!unknown) fail("the unk_token '{}' is not in 'vocab'", printable(name));
  parts.model = std::make_unique<WordPiece>(
      parts.vocabulary,
      WordPieceOptions{*unknown, required<std::string_view>(model, "continuing_subword_prefix"),
                       required<uint64_t>(model, "max_input_chars_per_word")});
}

void read_unigram(element model, TokenizerParts& parts) {
  const auto vocab = required<array>(model, "vocab");
  parts.vocabulary = Vocabulary(count(vocab));
  std::vector<double> scores;
  for (const element entry : vocab) {
    std::string_view token;
    double score = 0;
    if (entry.at(0).get(token) != simdjson::SUCCESS ||
        entry.at(1).get(score) != simdjson::SUCCESS) {
      fail("entry {} of 'vocab' is not a token and its score", scores.size());
    }
    parts.vocabulary.add(static_cast<TokenId>(scores.size()), token);
    scores.push_back(score);
  }
  if (scores.empty()) fail("'vocab' is empty");

  UnigramOptions options;
  options.byte_fallback = flag(model, "byte_fallback");
  if (const auto unknown = member_at<uint64_t>(model, "unk_id")) {
    if (*unknown >= scores.size()) {
      fail("'unk_id' is {}, but there are {} tokens", *unknown, scores.size());
    }
    options.unknown = static_cast<TokenId>(*unknown);
  }
  parts.model = std::make_unique<Unigram>(parts.vocabulary, std::move(scores), options);
}

// The oldest files give no type.
std::string_view model_type(element model) {
  if (const auto type = member_at<std::string_view>(model, "type")) return *type;
  if (member_at(model, "merges")) return "BPE";
  if (required(model, "vocab").is_array()) return "Unigram";
  return member_at(model, "max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

}  // namespace

void read_model(element model, TokenizerParts& parts) {
  const std::string_view type = model_type(model);
  if (type == "BPE") {
    read_bpe(model, parts);
  } else if (type == "WordPiece") {
    read_word_piece(model, parts);
  } else if (type == "Unigram") {
    read_unigram(model, parts);
  } else {
    refuse("tokenizer model", type);
  }
}

}  // namespace tandem::tokenizer_json
