#pragma once

#include <memory>
#include <string_view>

#include "text/tool_formats/call_reader.h"
#include "text/tool_formats/tool_format.h"

// This reader serves the formats that put each key and value between tags. It turns the arguments
// into JSON, and takes each value's type from the schema.
namespace tandem {

struct TaggedSyntax {
  std::string_view block_start;  // A block holds one call, or several.
  std::string_view block_end;
  std::string_view name_start;  // Both are empty if the name stands right after `block_start`.
  std::string_view name_end;
  grammar::ArgumentSyntax arguments;
};

// Returns the types that the schema of a function's `parameters` gives one of them.
grammar::Types types_of_parameter(const jinja::Value& parameters, std::string_view name);

// Both arguments must outlive the reader.
std::unique_ptr<CallReader> make_tagged_reader(const TaggedSyntax& syntax,
                                               const ToolSchemas& schemas);

template <const TaggedSyntax& kSyntax>
std::unique_ptr<CallReader> make_reader_of(const ToolSchemas& schemas) {
  return make_tagged_reader(kSyntax, schemas);
}

}  // namespace tandem
