#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "text/marked_text.h"

namespace tandem::jinja {

class Value;
struct Program;

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;

// The limits on one rendering. Templates come with downloaded models, so none is trusted to
// terminate.
struct Limits {
  size_t steps = 20'000'000;  // Expressions and statements; bulk work counts by its size.
  size_t depth = 1000;        // Expressions, blocks and macro calls in progress.
  size_t text_bytes = size_t{32} << 20;     // The output, and any one string.
  size_t memory_bytes = size_t{256} << 20;  // All the values that are alive at once.
};

// A Jinja template, with the settings and helpers that transformers gives chat templates.
// Immutable: copies are cheap, and threads may share one.
class Template {
 public:
  // A syntax error is an Error that gives `name` and the line.
  Template(std::string_view source, std::string name);

  // `variables` is a dict. Any failure, including the template's own raise_exception, is a
  // RequestError.
  [[nodiscard]] MarkedText render(const Value& variables, const Limits& limits = {}) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace tandem::jinja
