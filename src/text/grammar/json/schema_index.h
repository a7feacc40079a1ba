#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/budget.h"
#include "text/jinja/value.h"

namespace tandem::grammar {

// Knows where each value of a schema lies, and so where a `$ref` leads.
class SchemaIndex {
 public:
  // `root` and `budget` must outlive this.
  SchemaIndex(const jinja::Value& root, Budget& budget);

  // Returns a name such as "'pattern' at #/properties/name", or "it" for the root.
  [[nodiscard]] std::string name_of(const jinja::Value& value) const;
  // The key or the index that the value has in its parent.
  [[nodiscard]] const std::string& step_to(const jinja::Value& value) const {
    return places_.at(&value).step;
  }
  // `reference` is the string of a `$ref`. Returns null if it points outside the schema.
  [[nodiscard]] const jinja::Value* resolve(const jinja::Value& reference) const;

 private:
  struct Place {
    const jinja::Value* parent;
    std::string step;
    const jinja::Value* resource;  // The nearest schema with an `$id`, where "#" leads.
  };

  void add(const jinja::Value& value, Place place);
  [[nodiscard]] const jinja::Value* resource_at(std::string_view address) const;

  Budget& budget_;
  std::unordered_map<const jinja::Value*, Place> places_;
  std::map<std::string_view, const jinja::Value*> resources_;
  // The key is an address's last segment.
  std::map<std::string_view, std::vector<std::string_view>> addresses_;
  std::map<std::pair<const jinja::Value*, std::string_view>, const jinja::Value*> anchors_;
};

}  // namespace tandem::grammar
