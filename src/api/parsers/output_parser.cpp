#include "api/parsers/output_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/parsers/call_reader.h"

namespace tandem::api {

OutputParser::OutputParser(const ParseRules& rules)
    : rules_(&rules),
      stage_(rules.reasoning_begun         ? Stage::reasoning
             : rules.reasoning_end.empty() ? Stage::text
                                           : Stage::opening),
      drops_blank_(rules.reasoning_begun) {
  if (!rules.tools) return;
  for (const std::string_view start : call_starts(*rules.tools)) {
    if (rules.calls_follow_text || !start.starts_with('{')) starts_.emplace_back(start);
  }
  if (rules.calls_follow_text || rules.tools != ToolFormat::llama3) return;
  // An answer in JSON may start as a call does.
  for (const auto& [name, schema] : rules.schemas) {
    for (const char* type : {"", R"("type": "function", )"}) {
      starts_.push_back(fmt::format(R"({{{}"name": "{}", "parameters": )", type, name));
    }
  }
}

OutputParser::OutputParser(OutputParser&& other) noexcept = default;
OutputParser::~OutputParser() = default;

void OutputParser::push(std::string_view text, ReplyText& out) {
  for (const char byte : text) read(byte, out);
}

void OutputParser::finish(ReplyText& out) {
  if (stage_ == Stage::call) {
    out.text += unclaimed_.value_or("");
  } else if (stage_ != Stage::reasoning) {
    out.text += blank_ + held_;
  } else if (!held_.empty()) {
    out.reasoning += blank_ + held_;
  }
}

void OutputParser::begin(Stage stage) {
  stage_ = stage;
  blank_.clear();
  held_.clear();
  drops_blank_ = true;
}

void OutputParser::read(char byte, ReplyText& out) {
  if (stage_ == Stage::opening) {
    read_opening(byte, out);
  } else if (stage_ == Stage::text) {
    read_text(byte, out);
  } else if (stage_ == Stage::call) {
    read_call(byte, out);
  } else if (!scan(byte, {&rules_->reasoning_end, 1}, out.reasoning).empty()) {
    begin(Stage::text);
    drops_blank_ = false;
    breaks_to_drop_ = 2;
  }
}

void OutputParser::read_opening(char byte, ReplyText& out) {
  (held_.empty() && is_blank(byte) ? blank_ : held_) += byte;
  if (held_ == rules_->reasoning_start) {
    begin(Stage::reasoning);
  } else if (!rules_->reasoning_start.starts_with(held_)) {
    stage_ = Stage::text;
    push(std::exchange(blank_, {}) + std::exchange(held_, {}), out);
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

void OutputParser::read_text(char byte, ReplyText& out) {
  const std::optional<ToolFormat> format = rules_->tools;
  breaks_to_drop_ = byte == '\n' ? breaks_to_drop_ : 0;
  if (breaks_to_drop_ > 0) {
    --breaks_to_drop_;
    return;
  }
  const bool may_call =
      format && (!has_text_ || (rules_->calls_follow_text && format != ToolFormat::llama3));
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
  unclaimed_ = blank_;
  begin(Stage::call);
  reader_ = format == ToolFormat::qwen_xml ? make_xml_call_reader(*rules_)
                                           : make_json_call_reader(*format);
  if (start.starts_with('{')) {
    push(start, out);
  } else {
    *unclaimed_ += start;
  }
}

void OutputParser::read_call(char byte, ReplyText& out) {
  CallReader::Found found;
  reader_->read(byte, found);
  if (unclaimed_) *unclaimed_ += byte;
  if (found.name) {
    ++calls_;
    within_call_ = true;
    unclaimed_.reset();
  }
  if (found.name || !found.arguments.empty()) {
    out.append(CallPiece{calls_ - 1, std::move(found.name), std::move(found.arguments)});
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

}  // namespace tandem::api
