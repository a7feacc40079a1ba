#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/bert_categories.h"
#include "text/tokenizer/spelling.h"

namespace tandem {
namespace {

using Behavior = PreTokenizer::Behavior;

constexpr size_t kMaxSteps = 16;

bool belong_together(Behavior behavior, bool left_matched, bool right_matched) {
  switch (behavior) {
    case Behavior::with_previous:
      return !left_matched && right_matched;
    case Behavior::with_next:
      return left_matched && !right_matched;
    case Behavior::contiguous:
      return left_matched == right_matched;
    default:
      return false;
  }
}

template <class Emit>
void split_by(const PreTokenizer::Split& split, std::string_view text, const Emit& emit) {
  size_t begin = 0;  // [begin, end) is the piece that may still grow.
  size_t end = 0;
  bool last_matched = false;
  const auto flush = [&] {
    if (split.behavior != Behavior::removed || !last_matched) emit(begin, end);
    begin = end;
  };
  const auto advance = [&](size_t to, bool matched) {
    if (to == end) return;
    if (end > 0 && !belong_together(split.behavior, last_matched, matched)) flush();
    end = to;
    last_matched = matched;
  };
  split.pattern.for_each_match(text, [&](size_t match_begin, size_t match_end) {
    advance(match_begin, split.invert);
    advance(match_end, !split.invert);
  });
  advance(text.size(), split.invert);
  flush();
}

template <class Emit>
void split_by(PreTokenizer::SplitWords split, std::string_view text, const Emit& emit) {
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const char32_t character = utf8::decode(text, at);
    const size_t end = utf8::next(text, at);
    const bool is_space = utf8::is_space(character);
    if (is_space || (split.isolate_punctuation && bert::is_punctuation(character))) {
      emit(begin, at);
      if (!is_space) emit(at, end);
      begin = end;
    }
    at = end;
  }
  emit(begin, text.size());
}

template <class Emit>
void split_by(const PreTokenizer::SplitBefore& split, std::string_view text, const Emit& emit) {
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(split.text, begin + 1), text.size());
    emit(begin, end);
    begin = end;
  }
}

}  // namespace

void PreTokenizer::add(Step step) {
  if (steps_.size() == kMaxSteps) fail("its pre_tokenizer has more than {} steps", kMaxSteps);
  if (std::holds_alternative<ToByteLevel>(step) && is_byte_level()) {
    fail("its pre_tokenizer has more than one ByteLevel step");
  }
  steps_.push_back(std::move(step));
}

bool PreTokenizer::is_byte_level() const {
  for (const Step& step : steps_) {
    if (std::holds_alternative<ToByteLevel>(step)) return true;
  }
  return false;
}

void PreTokenizer::run(size_t index, std::string_view text, bool starts_input,
                       const Sink& sink) const {
  if (text.empty()) return;
  if (index == steps_.size()) {
    sink(text);
    return;
  }
  const Step& step = steps_[index];
  const auto pass_on = [&](std::string_view piece) { run(index + 1, piece, starts_input, sink); };
  const auto pass_part = [&](size_t begin, size_t end) {
    run(index + 1, text.substr(begin, end - begin), starts_input && begin == 0, sink);
  };
  if (const auto* split = std::get_if<Split>(&step)) {
    split_by(*split, text, pass_part);
  } else if (const auto* words = std::get_if<SplitWords>(&step)) {
    split_by(*words, text, pass_part);
  } else if (const auto* before = std::get_if<SplitBefore>(&step)) {
    split_by(*before, text, pass_part);
  } else if (const auto* prefix = std::get_if<Prefix>(&step)) {
    if (text.starts_with(prefix->text) || (prefix->first_piece_only && !starts_input)) {
      pass_on(text);
    } else {
      pass_on(prefix->text + std::string(text));
    }
  } else if (const auto* spaces = std::get_if<ReplaceSpaces>(&step)) {
    pass_on(replace_all(text, " ", spaces->replacement));
  } else {
    pass_on(to_byte_level(text));
  }
}

}  // namespace tandem
