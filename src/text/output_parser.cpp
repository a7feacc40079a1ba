#include "text/output_parser.h"

#include <algorithm>
#include <utility>

#include "text/tool_formats/call_reader.h"

namespace tandem {
namespace {

constexpr size_t kMostHeaderBytes = 512;

}  // namespace

OutputParser::OutputParser(const ParseRules& rules)
    : rules_(&rules),
      has_headers_(rules.reasoning_start == harmony::kAnalysis ||
                   (rules.tools != nullptr && rules.tools->has_headers())),
      stage_(rules.reasoning_begun         ? Stage::reasoning
             : rules.reasoning_end.empty() ? Stage::text
             : has_headers_                ? Stage::header
                                           : Stage::opening),
      drops_blank_(rules.reasoning_begun) {
  if (has_headers_) {
    if (rules.calls_follow_text) starts_.emplace_back(harmony::kNext);
    return;
  }
  if (rules.tools == nullptr) return;
  for (const std::string_view start : rules.tools->starts) {
    if (rules.calls_follow_text || !start.starts_with('{')) starts_.emplace_back(start);
  }
  if (rules.calls_follow_text || !rules.tools->is_whole_answer()) return;
  // An answer in JSON may start as a call does.
  for (const auto& [name, schema] : rules.schemas) {
    std::ranges::move(rules.tools->whole_answer_starts(name), std::back_inserter(starts_));
  }
}

OutputParser::OutputParser(OutputParser&& other) noexcept = default;
OutputParser::~OutputParser() = default;

void OutputParser::push(std::string_view text, MessageDelta& out) {
  for (const char byte : text) read(byte, out);
}

void OutputParser::finish(MessageDelta& out) {
  if (has_headers_ && held_.starts_with(harmony::kEnd)) held_.clear();
  if (stage_ == Stage::call) {
    out.text += unclaimed_.value_or("");
  } else if (stage_ == Stage::opening || stage_ == Stage::text) {
    out.text += blank_ + held_;
  } else if (stage_ == Stage::reasoning && !held_.empty()) {
    out.reasoning += blank_ + held_;
  }
}

void OutputParser::begin(Stage stage) {
  stage_ = stage;
  blank_.clear();
  held_.clear();
  drops_blank_ = true;
}

void OutputParser::read(char byte, MessageDelta& out) {
  if (stage_ == Stage::opening) {
    read_opening(byte, out);
  } else if (stage_ == Stage::header) {
    read_header(byte, out);
  } else if (stage_ == Stage::text) {
    read_text(byte, out);
  } else if (stage_ == Stage::call) {
    read_call(byte, out);
  } else if (!scan(byte, {&rules_->reasoning_end, 1}, out.reasoning).empty()) {
    begin(has_headers_ ? Stage::header : Stage::text);
    drops_blank_ = false;
    breaks_to_drop_ = has_headers_ ? 0 : 2;
  }
}

void OutputParser::read_opening(char byte, MessageDelta& out) {
  (held_.empty() && is_blank(byte) ? blank_ : held_) += byte;
  if (held_ == rules_->reasoning_start) {
    begin(Stage::reasoning);
  } else if (!rules_->reasoning_start.starts_with(held_)) {
    stage_ = Stage::text;
    push(std::exchange(blank_, {}) + std::exchange(held_, {}), out);
  }
}

void OutputParser::read_header(char byte, MessageDelta& out) {
  held_ += byte;
  const auto agrees_with = [&](std::string_view start) {
    return start.starts_with(held_) || held_.starts_with(start);
  };
  const bool is_header = (agrees_with(harmony::kChannel) || agrees_with(harmony::kRecipient)) &&
                         held_.size() < kMostHeaderBytes;
  if (is_header && !held_.ends_with(harmony::kMessage)) return;
  const std::string header = std::exchange(held_, {});
  const size_t recipient = header.find(harmony::kRecipient);
  if (is_header && recipient != std::string::npos && rules_->tools != nullptr) {
    std::string_view name = std::string_view(header).substr(recipient + harmony::kRecipient.size());
    if (name.starts_with(harmony::kFunctions)) name.remove_prefix(harmony::kFunctions.size());
    begin(Stage::call);
    unclaimed_ = "";
    reader_ = rules_->tools->make_reader(rules_->schemas);
    push(name.substr(0, name.find_first_of(" <")), out);
  } else if (header.starts_with(harmony::kAnalysis)) {
    begin(Stage::reasoning);
  } else {
    stage_ = Stage::text;
    drops_blank_ = false;
    if (!is_header) push(header, out);
  }
}

void OutputParser::release(char byte, std::string& text) {
  if (!is_blank(byte)) {
    text += std::exchange(blank_, {}) + byte;
    drops_blank_ = false;
  } else if (!drops_blank_) {
    blank_ += byte;
  }
}

std::string_view OutputParser::scan(char byte, std::span<const std::string> markers,
                                    std::string& text) {
  for (held_ += byte; !held_.empty(); held_.erase(0, 1)) {
    for (const std::string_view marker : markers) {
      if (marker.starts_with(held_)) return marker.size() == held_.size() ? marker : "";
    }
    release(held_.front(), text);
  }
  return "";
}

void OutputParser::read_text(char byte, MessageDelta& out) {
  const ToolFormat* format = rules_->tools;
  breaks_to_drop_ = byte == '\n' ? breaks_to_drop_ : 0;
  if (breaks_to_drop_ > 0) {
    --breaks_to_drop_;
    return;
  }
  const bool may_call =
      has_headers_ ? !starts_.empty()
                   : format != nullptr &&
                         (!has_text_ || (rules_->calls_follow_text && !format->is_whole_answer()));
  if (!may_call && held_.empty()) {
    release(byte, out.text);
    out.text += std::exchange(blank_, {});
    return;
  }
  const size_t before = out.text.size();
  const std::string_view start =
      scan(byte, std::span(starts_).first(may_call ? starts_.size() : 0), out.text);
  has_text_ = has_text_ || out.text.size() > before;
  if (start.empty()) return;
  if (has_headers_) {
    begin(Stage::header);
    return;
  }
  unclaimed_ = blank_;
  begin(Stage::call);
  reader_ = rules_->tools->make_reader(rules_->schemas);
  if (start.starts_with('{')) {
    push(start, out);
  } else {
    *unclaimed_ += start;
  }
}

void OutputParser::read_call(char byte, MessageDelta& out) {
  CallReader::Found found;
  reader_->read(byte, found);
  if (unclaimed_) *unclaimed_ += byte;
  if (found.name) {
    ++calls_;
    within_call_ = true;
    unclaimed_.reset();
  }
  if (found.name || !found.arguments.empty()) {
    out.append(ToolCallDelta{calls_ - 1, std::move(found.name), std::move(found.arguments)});
  }
  if (found.completes) within_call_ = false;
  if (!found.rest) return;
  begin(Stage::text);
  if (!unclaimed_) {
    push(*found.rest, out);
  } else {
    out.text += *std::exchange(unclaimed_, {});
    drops_blank_ = false;
    has_text_ = true;
  }
}

}  // namespace tandem
