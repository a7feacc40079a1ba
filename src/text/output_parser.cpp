#include "text/output_parser.h"

#include <algorithm>
#include <utility>

#include "text/markup.h"
#include "text/tool_formats/call_reader.h"
#include "text/tool_formats/harmony.h"

namespace tandem {
namespace {

constexpr size_t kMostHeaderBytes = 512;

}  // namespace

OutputParser::OutputParser(const ParseRules& rules)
    : rules_(&rules),
      headers_(rules.tools != nullptr && rules.tools->has_headers()
                   ? rules.tools->headers
                   : headers_with(rules.reasoning_start)),
      stage_(rules.reasoning_begun         ? Stage::reasoning
             : rules.reasoning_end.empty() ? Stage::text
             : headers_ != nullptr         ? Stage::header
                                           : Stage::opening),
      drops_blank_(rules.reasoning_begun),
      breaks_to_drop_(rules.drops_first_break ? 1 : 0),
      reasoning_ends_{rules.reasoning_end} {
  if (headers_ != nullptr) {
    if (rules.calls_follow_text) starts_.emplace_back(headers_->next);
    return;
  }
  if (rules.tools == nullptr) return;
  for (const std::string_view start : rules.tools->starts) {
    if (rules.calls_follow_text || !start.starts_with('{')) starts_.emplace_back(start);
  }
  if (rules.tools->quirks.calls_end_reasoning) reasoning_ends_.push_back(starts_.front());
  if (!rules.tools->is_whole_answer()) return;
  if (rules.calls_follow_text && !rules.tools->starts.empty()) return;
  // Only the function's name tells such a call from an answer.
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
  if (headers_ != nullptr && held_.starts_with(headers_->end)) held_.clear();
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
  } else {
    read_reasoning(byte, out);
  }
}

void OutputParser::read_reasoning(char byte, MessageDelta& out) {
  const std::string_view end = scan(byte, reasoning_ends_, out.reasoning);
  if (end.empty()) return;
  end_reasoning();
  if (end != rules_->reasoning_end) push(end, out);
}

void OutputParser::end_reasoning() {
  begin(headers_ != nullptr ? Stage::header : Stage::text);
  drops_blank_ = false;
  breaks_to_drop_ = headers_ != nullptr ? 0 : 2;
}

void OutputParser::read_opening(char byte, MessageDelta& out) {
  (held_.empty() && is_blank(byte) ? blank_ : held_) += byte;
  if (held_ == rules_->reasoning_start) {
    begin(Stage::reasoning);
  } else if (may_stand_alone(rules_->reasoning_end) && rules_->reasoning_end.starts_with(held_)) {
    if (held_ == rules_->reasoning_end) end_reasoning();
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
  const bool is_header =
      std::ranges::any_of(headers_->openings, agrees_with) && held_.size() < kMostHeaderBytes;
  if (is_header && !held_.ends_with(harmony::kMessage)) return;
  const std::string header = std::exchange(held_, {});
  const size_t recipient = header.find(harmony::kRecipient);
  const bool is_call = is_header && recipient != std::string::npos && rules_->tools != nullptr &&
                       header != headers_->reasoning && header != headers_->answer;
  if (is_call) {
    begin_addressed_call(std::string_view(header).substr(recipient + harmony::kRecipient.size()),
                         out);
  } else if (header.starts_with(headers_->reasoning)) {
    begin(Stage::reasoning);
  } else {
    stage_ = Stage::text;
    drops_blank_ = false;
    if (!is_header) push(header, out);
  }
}

void OutputParser::begin_addressed_call(std::string_view recipient, MessageDelta& out) {
  begin(Stage::call);
  unclaimed_ = "";
  reader_ = rules_->tools->make_reader(rules_->schemas);
  // Another call may follow, even where the answer has a format of its own.
  if (starts_.empty()) starts_.emplace_back(headers_->next);
  const std::optional<std::string_view>& prefix = headers_->function_prefix;
  if (!prefix) return;
  if (recipient.starts_with(*prefix)) recipient.remove_prefix(prefix->size());
  push(recipient.substr(0, recipient.find_first_of(" <")), out);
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
      headers_ != nullptr
          ? !starts_.empty()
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
  if (headers_ != nullptr) {
    begin(Stage::header);
    return;
  }
  unclaimed_ = blank_;
  begin(Stage::call);
  reader_ = rules_->tools->make_reader(rules_->schemas);
  if (start.starts_with('{') || format->starts.empty()) {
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
