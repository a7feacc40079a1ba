#include "text/jinja/interpreter.h"

#include <algorithm>

#include "text/jinja/evaluate.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace tandem::jinja {
namespace {

// Scopes are shared, because a macro keeps the scope that it was defined in.
using ScopePtr = std::shared_ptr<Scope>;

ScopePtr inner_scope(const ScopePtr& outer) {
  Sandbox::spend(2);
  return std::make_shared<Scope>(outer);
}

void bind_parameters(const Macro& macro, const Arguments& arguments, Scope& scope) {
  const auto& positional = arguments.positional;
  const size_t count = macro.parameters.size();
  Sandbox::spend(count);
  for (size_t i = 0; i < count; ++i) {
    const Value& name = macro.parameters[i];
    const Value* given = i < positional.size() ? &positional[i] : arguments.keywords.find(name);
    const size_t from_end = count - i;
    if (given != nullptr) {
      scope.set(name.view(), *given);
    } else if (from_end <= macro.defaults.size()) {
      scope.set(name.view(), evaluate(macro.defaults[macro.defaults.size() - from_end], scope));
    } else {
      scope.set(name.view(), Value::undefined(name));
    }
  }
}

void bind_extra_arguments(const Macro& macro, const Arguments& arguments, Scope& scope) {
  const auto& positional = arguments.positional;
  const size_t bound = std::min(positional.size(), macro.parameters.size());
  if (macro.takes_varargs) {
    scope.set("varargs", Value(std::vector<Value>(positional.begin() + bound, positional.end()),
                               Value::Sequence::tuple));
  } else if (bound < positional.size()) {
    fault("the macro '{}' takes at most {} arguments", printable(macro.name.view()), bound);
  }
  Dict extra;
  for (const auto& entry : arguments.keywords.entries()) {
    const std::string_view key = entry.first.view();
    const auto is_key = [&](const Value& name) { return equal(name, entry.first); };
    if (std::any_of(macro.parameters.begin() + bound, macro.parameters.end(), is_key)) continue;
    if (key == "caller") {
      scope.set("caller", entry.second);
    } else if (macro.takes_kwargs) {
      extra.set(entry.first, entry.second);
    } else {
      fault("the macro '{}' takes no argument '{}'", printable(macro.name.view()), printable(key));
    }
  }
  if (macro.takes_kwargs) scope.set("kwargs", Value(std::move(extra)));
}

bool binds(const Expression& target, std::string_view name) {
  if (target.kind == Expression::Kind::variable) return target.value.view() == name;
  return std::ranges::any_of(target.operands,
                             [&](const Expression& each) { return binds(each, name); });
}

// Templates that cannot rely on `break` guard a loop's whole body with a flag, as in {% if not
// ns.found %}. Returns that guard, or null if the loop has another form.
const If* flag_guard(const For& node) {
  using Kind = Expression::Kind;
  if (node.condition || node.body.size() != 1) return nullptr;
  const If* guard = std::get_if<If>(&node.body.front().node);
  if (guard == nullptr) return nullptr;
  const Expression* flag = &guard->conditions.front();
  if (flag->kind == Kind::logical_not) flag = &flag->operands.front();
  if (flag->kind != Kind::attribute || flag->operands.front().kind != Kind::variable)
    return nullptr;
  const std::string_view name = flag->operands.front().value.view();
  return name == "loop" || binds(node.target, name) ? nullptr : guard;
}

// Whether the flag now selects no branch. Then no later iteration can change it, or do anything
// else.
bool is_idle(const If& guard, Scope& scope) {
  const bool holds = evaluate(guard.conditions.front(), scope).truthy();
  return holds ? guard.branches.front().empty() : guard.branches.size() == 1;
}

class Interpreter {
 public:
  explicit Interpreter(int& line) : line_(line) {}

  Flow run(const Body& body, const ScopePtr& scope, TextBuilder& out) {
    const Sandbox::Nesting nesting;
    const int outer_line = line_;
    Flow flow = Flow::normal;
    for (auto statement = body.begin(); statement != body.end() && flow == Flow::normal;
         ++statement) {
      line_ = statement->line;
      flow =
          std::visit([&](const auto& node) { return execute(node, scope, out); }, statement->node);
    }
    line_ = outer_line;
    return flow;
  }

 private:
  static Flow execute(Flow flow, const ScopePtr& /*scope*/, TextBuilder& /*out*/) { return flow; }

  static Flow execute(const Print& node, const ScopePtr& scope, TextBuilder& out) {
    out.append(to_string(evaluate(node.value, *scope)).string());
    return Flow::normal;
  }

  static Flow execute(const Set& node, const ScopePtr& scope, TextBuilder& /*out*/) {
    assign(node.target, evaluate(node.value, *scope), *scope);
    return Flow::normal;
  }

  Flow execute(const If& node, const ScopePtr& scope, TextBuilder& out) {
    size_t chosen = 0;
    while (chosen < node.conditions.size() && !evaluate(node.conditions[chosen], *scope).truthy()) {
      ++chosen;
    }
    return chosen < node.branches.size() ? run(node.branches[chosen], scope, out) : Flow::normal;
  }

  Flow execute(const For& node, const ScopePtr& scope, TextBuilder& out) {
    return run_loop(node, evaluate(node.items, *scope), 0, scope, out);
  }

  Flow execute(const Capture& node, const ScopePtr& scope, TextBuilder& out) {
    const ScopePtr inner = inner_scope(scope);
    TextBuilder text;
    if (const Flow flow = run(node.body, inner, text); flow != Flow::normal) return flow;
    inner->set(kBlockText, text.finish());
    Value result = evaluate(node.filters, *inner);
    if (node.target) {
      assign(*node.target, std::move(result), *scope);
    } else {
      out.append(to_string(result).string());
    }
    return Flow::normal;
  }

  Flow execute(const With& node, const ScopePtr& scope, TextBuilder& out) {
    const ScopePtr inner = inner_scope(scope);
    for (const Set& each : node.assignments) {
      assign(each.target, evaluate(each.value, *scope), *inner);
    }
    return run(node.body, inner, out);
  }

  Flow execute(const Macro& node, const ScopePtr& scope, TextBuilder& /*out*/) {
    scope->set(node.name.view(), close_over(node, scope));
    return Flow::normal;
  }

  Flow execute(const CallBlock& node, const ScopePtr& scope, TextBuilder& out) {
    Object& callee = evaluate(node.call.operands[0], *scope).object();
    Arguments arguments = evaluate_arguments(node.call, *scope);
    arguments.keywords.set(node.caller.name, close_over(node.caller, scope));
    out.append(to_string(callee.call(arguments)).string());
    return Flow::normal;
  }

  Value close_over(const Macro& macro, const ScopePtr& scope) {
    return make_function([this, &macro, scope](const Arguments& arguments) {
      const ScopePtr inner = inner_scope(scope);
      bind_extra_arguments(macro, arguments, *inner);
      bind_parameters(macro, arguments, *inner);
      TextBuilder text;
      run(macro.body, inner, text);
      return text.finish();
    });
  }

  Flow run_loop(const For& node, const Value& items, size_t depth, const ScopePtr& scope,
                TextBuilder& out) {
    const auto scope_for = [&](const Value& item) {
      ScopePtr inner = inner_scope(scope);
      assign(node.target, item, *inner);
      return inner;
    };
    Loop::Source source{items.iterated(), {}, {}};
    if (node.condition) {
      source.accepts = [&](const Value& item) {
        return evaluate(*node.condition, *scope_for(item)).truthy();
      };
    }
    if (node.recursive) {
      source.recurse = [&](const Value& children) {
        TextBuilder text;
        run_loop(node, children, depth + 1, scope, text);
        return text.finish();
      };
    }
    Loop& loop = make_object<Loop>(std::move(source), depth);
    // Jinja runs the else block unless some iteration reached the end of the body.
    bool finished_a_turn = false;
    const If* guard = flag_guard(node);
    while (const std::optional<Value> item = loop.advance()) {
      const ScopePtr inner = scope_for(*item);
      inner->set("loop", Value(loop));
      const Flow flow = run(node.body, inner, out);
      if (flow == Flow::break_loop) break;
      finished_a_turn = finished_a_turn || flow == Flow::normal;
      if (guard != nullptr && finished_a_turn && is_idle(*guard, *scope)) break;
    }
    loop.close();
    if (finished_a_turn || node.otherwise.empty()) return Flow::normal;
    return run(node.otherwise, inner_scope(scope), out);
  }

  int& line_;
};

}  // namespace

MarkedText interpret(const Body& body, const Dict& variables, int& line) {
  const Dict globals = make_globals();
  const auto scope = std::make_shared<Scope>(std::make_shared<Scope>(nullptr, globals), variables);
  TextBuilder out;
  Interpreter(line).run(body, scope, out);
  return out.take();
}

}  // namespace tandem::jinja
