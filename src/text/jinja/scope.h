#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace tandem::jinja {

// The variables of the template, a macro's call, a block or one iteration of a loop.
class Scope {
 public:
  explicit Scope(std::shared_ptr<Scope> parent) : parent_(std::move(parent)) {}
  // This scope also reads from `given`, which must outlive it.
  Scope(std::shared_ptr<Scope> parent, const Dict& given)
      : parent_(std::move(parent)), given_(&given) {}

  // `name` must outlive the scope.
  void set(std::string_view name, Value value) {
    if (Value* known = find_here(name)) {
      *known = std::move(value);
      return;
    }
    memory_.grow(2 * sizeof(Value));
    variables_.emplace_back(name, std::move(value));
  }

  // Returns undefined if neither this scope nor an enclosing one has the name.
  Value get(const Value& name) {
    for (Scope* scope = this; scope != nullptr; scope = scope->parent_.get()) {
      if (const Value* value = scope->find_here(name.view())) return *value;
      if (scope->given_ == nullptr) continue;
      if (const Value* value = scope->given_->find(name)) return *value;
    }
    return Value::undefined(name);
  }

 private:
  Value* find_here(std::string_view name) {
    Sandbox::spend(variables_.size() * (1 + name.size() / 64) / 16);
    for (auto& [known, value] : variables_) {
      if (known == name) return &value;
    }
    return nullptr;
  }

  std::shared_ptr<Scope> parent_;
  const Dict* given_ = nullptr;
  std::vector<std::pair<std::string_view, Value>> variables_;
  Sandbox::Allocation memory_;
};

}  // namespace tandem::jinja
