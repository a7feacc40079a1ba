#include "text/jinja/template.h"

#include "base/files.h"
#include "base/utf8.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/lexer.h"
#include "text/jinja/parser.h"

namespace tandem::jinja {

struct Program {
  std::string name;
  Body body;
};

Template::Template(std::string_view source, std::string name) {
  if (source.size() > kMaxSourceBytes) {
    fail("{} has {} bytes, and the limit for a template is {}. Use a shorter one.", name,
         source.size(), kMaxSourceBytes);
  }
  if (const size_t at = utf8::find_invalid(source); at != std::string_view::npos) {
    fail("{} is not valid UTF-8 at offset {}. Convert it to UTF-8.", name, at);
  }
  Program program{std::move(name), {}};
  try {
    program.body = parse(normalize_newlines(without_bom(source)));
  } catch (const SyntaxError& error) {
    fail("{}, line {}: {}. Correct the template, or choose another.", program.name, error.line,
         error.what());
  }
  program_ = std::make_shared<const Program>(std::move(program));
}

MarkedText Template::render(const Value& variables, const Limits& limits) const {
  int line = 1;
  try {
    Sandbox sandbox(limits);
    return interpret(program_->body, variables.dict(), line);
  } catch (const Fault& error) {
    fail<RequestError>("{}, line {}: {}. Check that the messages suit this template.",
                       program_->name, line, error.what());
  }
}

}  // namespace tandem::jinja
