#pragma once

#include <string>
#include <vector>

#include "text/jinja/value.h"

namespace tandem {

// A value that a model wrote as XML. An object has a child for each member, and an array has
// children that are all named grammar::kItemTag. Text beside children does not count.
struct Element {
  std::string name;
  std::string text;
  std::vector<Element> children;
};

// Returns a call's argument as JSON. The XML shows no types, so this chooses the reading that best
// fits the schema of the function's `parameters`.
std::string element_as_json(const Element& argument, const jinja::Value& parameters);

}  // namespace tandem
