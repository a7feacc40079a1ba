#include "text/jinja/parser.h"

#include "text/jinja/expression_parser.h"

namespace tandem::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(lex(source)), expressions_(tokens_) {}

  Body run() {
    Body result = body_until({});
    expressions_.reject_unknown();
    return result;
  }

 private:
  using Node = decltype(Statement::node);

  // Parses up to the name of one of the tags in `ends`. If `ends` is empty, it parses to the end of
  // the template.
  Body body_until(std::initializer_list<std::string_view> ends) {
    const TokenStream::Nesting nesting(tokens_);
    Body body;
    while (tokens_.peek().kind != Token::Kind::end) {
      const int line = tokens_.peek().line;
      if (tokens_.peek().kind == Token::Kind::data) {
        Expression text;
        text.value = tokens_.take().value;
        body.push_back({line, Print{std::move(text)}});
      } else if (tokens_.accept("{{")) {
        body.push_back({line, Print{expressions_.expression_list()}});
        tokens_.expect("}}");
      } else {
        tokens_.expect("{%");
        for (const std::string_view end : ends) {
          if (tokens_.sees(end)) return body;
        }
        body.push_back({line, statement()});
        tokens_.expect("%}");
      }
    }
    if (ends.size() != 0) tokens_.reject_in_place_of(fmt::format("{{% {} %}}", *ends.begin()));
    return body;
  }

  // Parses from the end of an opening tag to one of the tags that may follow it.
  Body block_until(std::initializer_list<std::string_view> ends) {
    tokens_.accept(":");
    tokens_.expect("%}");
    return body_until(ends);
  }

  Body closed_block(std::string_view end) {
    Body body = block_until({end});
    tokens_.take();
    return body;
  }

  Node statement() {
    if (tokens_.accept("if")) return if_statement();
    if (tokens_.accept("for")) return for_statement();
    if (tokens_.accept("set")) return set_statement();
    if (tokens_.accept("macro")) return macro_statement();
    if (tokens_.accept("call")) return call_statement();
    if (tokens_.accept("with")) return with_statement();
    if (tokens_.accept("filter")) {
      Expression filters = expressions_.block_filters(true);
      return Capture{std::nullopt, std::move(filters), closed_block("endfilter")};
    }
    // transformers marks the assistant's text with this tag, for training. It only prints its body.
    if (tokens_.accept("generation")) return With{{}, closed_block("endgeneration")};
    if (tokens_.sees("break") || tokens_.sees("continue")) {
      if (loop_depth_ == 0)
        tokens_.reject(fmt::format("'{}' is outside a loop", tokens_.peek().text));
      return tokens_.take().text == "break" ? Flow::break_loop : Flow::continue_loop;
    }
    if (tokens_.peek().kind != Token::Kind::name) tokens_.reject_in_place_of("the name of a tag");
    tokens_.reject(fmt::format("the tag '{}' is out of place or not supported",
                               printable(tokens_.peek().text)));
  }

  If if_statement() {
    const size_t unknown_before = expressions_.unknown_count();
    If node;
    do {
      node.conditions.push_back(expressions_.expression_list(false));
      node.branches.push_back(block_until({"endif", "elif", "else"}));
    } while (tokens_.accept("elif"));
    if (tokens_.take().text == "else") node.branches.push_back(closed_block("endif"));
    expressions_.excuse_unknown_since(unknown_before);
    return node;
  }

  For for_statement() {
    For node;
    node.target = expressions_.target();
    tokens_.expect("in");
    node.items = expressions_.expression_list(false);
    if (tokens_.accept("if")) node.condition = expressions_.expression();
    node.recursive = tokens_.accept("recursive");
    ++loop_depth_;
    node.body = block_until({"endfor", "else"});
    --loop_depth_;
    if (tokens_.take().text == "else") node.otherwise = closed_block("endfor");
    return node;
  }

  Node set_statement() {
    Expression target = expressions_.target();
    if (tokens_.accept("=")) return Set{std::move(target), expressions_.expression_list()};
    Expression filters = expressions_.block_filters(false);
    return Capture{std::move(target), std::move(filters), closed_block("endset")};
  }

  With with_statement() {
    With node;
    while (!tokens_.sees("%}")) {
      if (!node.assignments.empty()) tokens_.expect(",");
      Expression target = expressions_.target();
      tokens_.expect("=");
      node.assignments.push_back({std::move(target), expressions_.expression()});
    }
    node.body = closed_block("endwith");
    return node;
  }

  Macro macro_statement() {
    Macro node;
    node.name = tokens_.expect_name();
    read_signature(node);
    read_macro_body(node, "endmacro");
    return node;
  }

  CallBlock call_statement() {
    CallBlock node;
    node.caller.name = Value::text("caller");
    if (tokens_.sees("(")) read_signature(node.caller);
    node.call = expressions_.expression();
    if (node.call.kind != Expression::Kind::call) tokens_.reject("'call' needs a macro's call");
    read_macro_body(node.caller, "endcall");
    return node;
  }

  void read_signature(Macro& macro) {
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!macro.parameters.empty()) tokens_.expect(",");
      macro.parameters.push_back(tokens_.expect_name());
      if (tokens_.accept("=")) {
        macro.defaults.push_back(expressions_.expression());
      } else if (!macro.defaults.empty()) {
        tokens_.reject("a parameter without a default follows one that has a default");
      }
    }
  }

  // A macro takes extra arguments only if its body reads them.
  void read_macro_body(Macro& macro, std::string_view end) {
    const size_t varargs_before = expressions_.varargs_reads;
    const size_t kwargs_before = expressions_.kwargs_reads;
    const int outer_loops = std::exchange(loop_depth_, 0);
    macro.body = closed_block(end);
    loop_depth_ = outer_loops;
    macro.takes_varargs = expressions_.varargs_reads > varargs_before;
    macro.takes_kwargs = expressions_.kwargs_reads > kwargs_before;
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  int loop_depth_ = 0;
};

}  // namespace

Body parse(std::string_view source) { return Parser(source).run(); }

}  // namespace tandem::jinja
