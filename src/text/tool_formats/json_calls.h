#pragma once

#include <memory>

#include "text/tool_formats/call_reader.h"
#include "text/tool_formats/tool_format.h"

// These readers serve the formats whose arguments are JSON, which they pass on as the model wrote
// it.
namespace tandem {

// Reads calls that are objects with a name and arguments: one, a list, or several between
// semicolons.
std::unique_ptr<CallReader> make_call_objects_reader(const ToolSchemas& schemas);
// Reads a list of such objects, and then the tag `end`, which must outlive the reader.
std::unique_ptr<CallReader> make_call_list_reader(std::string_view end);
// Reads a call that is a name, and then an object of arguments.
std::unique_ptr<CallReader> make_named_call_reader(const ToolSchemas& schemas);

// The markers of a format that writes its calls in one block, each as a head and then an object.
struct CallBlock {
  std::string_view start;
  std::string_view end;
  std::string_view call_start;
  std::string_view call_end;
  // Returns the function's name, given all that stands between `call_start` and the object.
  std::string_view (*name_in)(std::string_view head);
};
// `block` must outlive the reader.
std::unique_ptr<CallReader> make_call_block_reader(const CallBlock& block);

// Returns {"name": …, "arguments": …}.
std::string call_object(const PastCall& call);

}  // namespace tandem
