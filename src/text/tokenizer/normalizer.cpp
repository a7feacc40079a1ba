#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/character_edits.h"

namespace tandem {
namespace {

constexpr size_t kMaxNormalizers = 16;
constexpr size_t kMaxGrowth = 16;  // NFKC's worst character grows 11 times.

using CodePoints = std::vector<utf8proc_int32_t>;

int combining_class(utf8proc_int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

// Sorts each run of combining marks by class. Marks of one class keep their order.
void order_accents(CodePoints& text) {
  std::vector<std::tuple<int, size_t, utf8proc_int32_t>> run;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (const int rank = at < text.size() ? combining_class(text[at]) : 0; rank != 0) {
      run.emplace_back(rank, at, text[at]);
      continue;
    }
    std::sort(run.begin(), run.end());
    for (size_t i = 0; i < run.size(); ++i) text[at - run.size() + i] = std::get<2>(run[i]);
    run.clear();
  }
}

// utf8proc_map would do all this, but it orders a run of accents in quadratic time.
CodePoints decompose(std::string_view text, bool compatibility) {
  const auto options = static_cast<utf8proc_option_t>(
      compatibility ? UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT : UTF8PROC_DECOMPOSE);
  CodePoints result;
  std::array<utf8proc_int32_t, 32> parts{};  // The longest decomposition has 18.
  for (size_t at = 0; at < text.size(); at = utf8::next(text, at)) {
    const auto count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(utf8::decode(text, at)), parts.data(),
                                parts.size(), options, nullptr);
    result.insert(result.end(), parts.begin(), parts.begin() + count);
  }
  order_accents(result);
  return result;
}

std::string to_form(std::string_view text, Normalizer::UnicodeForm form) {
  CodePoints code_points = decompose(text, form.compatibility);
  std::string result;
  for (auto begin = code_points.begin(); begin != code_points.end();) {
    // Older utf8proc swallows U+11A7 after a Hangul syllable, so the text is composed in pieces
    // around it.
    const auto end = std::find(begin + 1, code_points.end(), 0x11A7);
    utf8proc_ssize_t count = end - begin;
    if (form.compose) {
      count = utf8proc_normalize_utf32(
          &*begin, count, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
    }
    for (utf8proc_ssize_t i = 0; i < count; ++i) result += utf8::encode(begin[i]);
    begin = end;
  }
  return result;
}

// Appends `after`, which replaces text[begin, end). Bytes that stayed at either end keep their
// origins, so a change in a message does not taint the template's marker beside it.
void append_changed(MarkedText& result, const MarkedText& text, size_t begin, size_t end,
                    std::string_view after) {
  const std::string_view before = text.view().substr(begin, end - begin);
  const size_t shorter = std::min(before.size(), after.size());
  size_t head = 0;
  while (head < shorter && before[head] == after[head]) ++head;
  size_t tail = 0;
  while (head + tail < shorter && before.rbegin()[tail] == after.rbegin()[tail]) ++tail;
  result.append(text, begin, begin + head);
  result.append(after.substr(head, after.size() - head - tail), text.origin(begin, end));
  result.append(text, end - tail, end);
}

// No ASCII character changes, or combines with the character before it. So only runs of other
// characters need work, each with the character before the run.
MarkedText normalize(const MarkedText& text, Normalizer::UnicodeForm form) {
  const std::string_view bytes = text.view();
  const auto is_ascii = [&](size_t at) { return utf8::is_ascii(bytes[at]); };
  MarkedText result;
  size_t done = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (is_ascii(at)) continue;
    const size_t begin = at > 0 ? at - 1 : 0;
    while (at < bytes.size() && !is_ascii(at)) ++at;
    result.append(text, done, begin);
    append_changed(result, text, begin, at, to_form(bytes.substr(begin, at - begin), form));
    done = at;
  }
  result.append(text, done, bytes.size());
  return result;
}

MarkedText replace(const MarkedText& text, const Normalizer::Replace& step) {
  MarkedText result;
  size_t done = 0;
  for (size_t at = 0; (at = text.view().find(step.from, done)) != std::string_view::npos;) {
    result.append(text, done, at);
    done = at + step.from.size();
    result.append(step.to, text.origin(at, done));
  }
  result.append(text, done, text.size());
  return result;
}

MarkedText replace(const MarkedText& text, const Normalizer::ReplaceMatches& step) {
  MarkedText result;
  size_t done = 0;
  step.pattern.for_each_match(text.view(), [&](size_t begin, size_t end) {
    result.append(text, done, begin);
    result.append(step.to, text.origin(begin, end));
    done = end;
  });
  result.append(text, done, text.size());
  return result;
}

// Visits a step, and returns what it makes of the text.
struct StepOnText {
  const MarkedText& text;

  MarkedText operator()(Normalizer::UnicodeForm form) const { return normalize(text, form); }
  MarkedText operator()(const Normalizer::Prepend& step) const {
    if (text.empty()) return {};
    MarkedText longer(step.text);
    longer.append(text);
    return longer;
  }
  MarkedText operator()(const Normalizer::Replace& step) const { return replace(text, step); }
  MarkedText operator()(const Normalizer::ReplaceMatches& step) const {
    return replace(text, step);
  }
  MarkedText operator()(Normalizer::Strip step) const {
    return strip_spaces(text, step.left, step.right);
  }
  MarkedText operator()(Normalizer::StripMarks step) const {
    return strip_marks(text, step.nonspacing_only);
  }
  MarkedText operator()(Normalizer::Lowercase /*step*/) const { return lower_characters(text); }
  MarkedText operator()(Normalizer::CleanControls /*step*/) const { return clean_controls(text); }
  MarkedText operator()(Normalizer::SpaceIdeographs /*step*/) const {
    return space_ideographs(text);
  }
  MarkedText operator()(const CharacterMap& map) const { return map.apply(text); }
};

}  // namespace

void Normalizer::add(Step step) {
  if (steps_.size() == kMaxNormalizers)
    fail("its normalizer has more than {} steps", kMaxNormalizers);
  const auto* replacing = std::get_if<Replace>(&step);
  if (replacing && (replacing->from.empty() || replacing->to.size() > kMaxGrowth)) {
    fail("a Replace normalizer needs a pattern, and a content of at most {} bytes", kMaxGrowth);
  }
  const auto* matching = std::get_if<ReplaceMatches>(&step);
  if (matching && matching->to.size() > kMaxGrowth) {
    fail("a Replace normalizer needs a content of at most {} bytes", kMaxGrowth);
  }
  steps_.push_back(std::move(step));
}

void Normalizer::add_bert(BertSteps steps) {
  if (steps.clean_controls) add(CleanControls{});
  if (steps.space_ideographs) add(SpaceIdeographs{});
  if (steps.strip_accents) {
    add(UnicodeForm{.compose = false, .compatibility = false});
    add(StripMarks{.nonspacing_only = true});
  }
  if (steps.lowercase) add(Lowercase{});
}

MarkedText Normalizer::apply(MarkedText text) const {
  const size_t max_size = kMaxGrowth * (text.size() + 16);
  for (const Step& step : steps_) {
    text = std::visit(StepOnText{text}, step);
    if (text.size() > max_size) {
      fail("The tokenizer's normalizer makes text over {} times longer. Check tokenizer.json.",
           kMaxGrowth);
    }
  }
  return text;
}

}  // namespace tandem
