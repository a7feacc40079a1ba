#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>

#include "base/utf8.h"
#include "serving/errors.h"
#include "text/jinja/json_input.h"

// What must hold for any input to the readers of requests and replies.
namespace tandem::fuzz {

inline void require(bool condition) {
  if (!condition) std::abort();
}

inline void require_json_object(std::string_view text) {
  require(utf8::find_invalid(text) == std::string_view::npos);
  require(text.find_first_of("\r\n") == std::string_view::npos);
  const auto value = jinja::JsonReader("The reply").read(text);
  require(value && value->is(jinja::Value::Type::dict));
}

// Only a RequestError may come of a body, and none of a reply.
template <class Parse, class Check>
void attempt(const Parse& parse, const Check& check) {
  std::optional<decltype(parse())> result;
  try {
    result = parse();
  } catch (const RequestError& error) {
    require_json_object(serving::error_json(serving::to_status_error(error)));
    return;
  }
  check(*result);
}

}  // namespace tandem::fuzz
