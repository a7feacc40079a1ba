#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

// The parsed form of a template. Names are string values, so look-ups allocate nothing.
namespace tandem::jinja {

struct Expression {
  // Each kind's comment says what `operands` holds.
  enum class Kind : uint8_t {
    literal,
    variable,
    list,         // The items.
    tuple,        // The items.
    dict,         // Key, value, key, value and so on.
    attribute,    // The target.
    item,         // The target and the key.
    slice,        // The target, start, stop and step.
    call,         // The callee, then the arguments.
    filter,       // The subject, then the arguments.
    test,         // The subject, then the arguments.
    keyword,      // An argument's value: name=value.
    spread,       // An argument's value: *list.
    spread_dict,  // An argument's value: **dict.
    negate,       // One operand.
    logical_not,  // One operand.
    logical_and,  // Two or more operands.
    logical_or,   // Two or more operands.
    arithmetic,   // Two or more, with `operators` between them, applied from the left.
    comparison,   // Two or more, with `operators` between them, each applied to its neighbours.
    conditional,  // The condition, the result if it holds, and the result if not.
  };

  Kind kind = Kind::literal;
  Value value;  // A literal's value, or the name of a variable, attribute, filter, test or keyword.
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  Builtin builtin = nullptr;  // Null for an unknown filter or test.
  size_t height = 1;
};

// In the filters of a block, the variable that holds the block's text. No template can spell it.
inline constexpr std::string_view kBlockText = "<block>";

struct Statement;
using Body = std::vector<Statement>;

struct Print {
  Expression value;
};

struct If {
  std::vector<Expression> conditions;
  std::vector<Body> branches;  // One more than the conditions if there is an else.
};

// A target is a variable, a namespace's attribute, or a tuple of targets.
struct For {
  Expression target;
  Expression items;
  std::optional<Expression> condition;
  bool recursive = false;
  Body body;
  Body otherwise;
};

struct Set {
  Expression target;
  Expression value;
};

// {% set x | f %}...{% endset %}, or without a target {% filter f %}...{% endfilter %}.
struct Capture {
  std::optional<Expression> target;
  Expression filters;
  Body body;
};

struct With {
  std::vector<Set> assignments;
  Body body;
};

struct Macro {
  Value name;
  std::vector<Value> parameters;
  std::vector<Expression> defaults;  // They belong to the last parameters.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  Body body;
};

struct CallBlock {
  Expression call;
  Macro caller;
};

enum class Flow : uint8_t { normal, break_loop, continue_loop };

struct Statement {
  int line;
  std::variant<Print, If, For, Set, Capture, With, Macro, CallBlock, Flow> node;
};

}  // namespace tandem::jinja
