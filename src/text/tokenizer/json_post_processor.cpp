// Reads the "post_processor" of tokenizer.json: the tokens around one text, and around two.

#include "base/log.h"
#include "text/tokenizer/json_fields.h"

namespace tandem::tokenizer_json {
namespace {

using Ids = std::vector<TokenId>;

constexpr uint64_t kMaxTokenType = 255;

struct FrameTemplate {
  std::vector<Ids> gaps{Ids{}};  // The tokens before each text, and those after the last.
  int second_type = 0;
};

FrameTemplate read_frame_template(element step, std::string_view key) {
  FrameTemplate result;
  for (const element item : required<array>(step, key)) {
    if (const auto special = member_at(item, "SpecialToken")) {
      const element entry = required(required(step, "special_tokens"), text_at(*special, "id"));
      for (const element id : required<array>(entry, "ids")) {
        result.gaps.back().push_back(checked_token_id(as<int64_t>(id, "ids")));
      }
      continue;
    }
    const element sequence = required(item, "Sequence");
    result.gaps.emplace_back();
    if (member_at<std::string_view>(sequence, "id") != "B") continue;
    const uint64_t type = member_at<uint64_t>(sequence, "type_id").value_or(0);
    if (type > kMaxTokenType) fail("the type_id {} is above {}", type, kMaxTokenType);
    result.second_type = static_cast<int>(type);
  }
  return result;
}

// Most models never read a pair, so a faulty pair template does not stop them loading.
PairFrame read_pair_frame(element step) {
  if (!member_at(step, "pair")) return {};
  try {
    const FrameTemplate pair = read_frame_template(step, "pair");
    if (pair.gaps.size() != 3) fail("it does not hold two texts");
    return {pair.gaps[0], pair.gaps[1], pair.gaps[2], pair.second_type};
  } catch (const Error& error) {
    log::warn(
        "The pair template in tokenizer.json is not used: {}. Mend it if the model reads pairs of "
        "texts.",
        error.what());
    return {};
  }
}

// The token is written as [text, id].
TokenId frame_token(element step, std::string_view key) {
  int64_t id = 0;
  if (required(step, key).at(1).get(id) != simdjson::SUCCESS) fail("'{}' has the wrong type", key);
  return checked_token_id(id);
}

// A later step's tokens go around those of the earlier steps.
void surround(TokenizerParts& parts, const Ids& prefix, const Ids& suffix, const PairFrame& pair) {
  parts.prefix.insert(parts.prefix.begin(), prefix.begin(), prefix.end());
  parts.suffix.insert(parts.suffix.end(), suffix.begin(), suffix.end());
  PairFrame& frame = parts.pair_frame;
  frame.before.insert(frame.before.begin(), pair.before.begin(), pair.before.end());
  frame.between.insert(frame.between.end(), pair.between.begin(), pair.between.end());
  frame.after.insert(frame.after.end(), pair.after.begin(), pair.after.end());
  frame.second_type = pair.second_type;
}

}  // namespace

void add_post_processor_step(element step, TokenizerParts& parts) {
  const std::string type = text_at(step, "type");
  if (type == "ByteLevel") return;  // It changes only offsets.
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    const TokenId cls = frame_token(step, "cls");
    const TokenId sep = frame_token(step, "sep");
    const bool is_bert = type == "BertProcessing";
    surround(parts, {cls}, {sep}, {{cls}, Ids(is_bert ? 1 : 2, sep), {sep}, is_bert ? 1 : 0});
    return;
  }
  if (type != "TemplateProcessing") refuse("post_processor", type);
  const FrameTemplate single = read_frame_template(step, "single");
  if (single.gaps.size() != 2)
    refuse("post_processor", "TemplateProcessing without exactly one $A");
  surround(parts, single.gaps[0], single.gaps[1], read_pair_frame(step));
}

}  // namespace tandem::tokenizer_json
