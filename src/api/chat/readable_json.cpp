#include "api/chat/readable_json.h"

#include <algorithm>
#include <array>

#include "api/field.h"
#include "text/jinja/print.h"

namespace tandem::api {
namespace {

constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"id", "call_id", "tool_use_id", "cache_control", "caller", "signature", "fingerprint"});

jinja::Value readable(const jinja::Value& value, bool is_outermost) {
  using jinja::Value;
  if (value.is(Value::Type::list)) {
    std::vector<Value> items;
    for (const Value& item : value.items()) items.push_back(readable(item, false));
    return Value(std::move(items));
  }
  if (!value.is(Value::Type::dict)) return value;
  const auto is_of_type = [&](std::string_view type) {
    const Value* own = value.dict().find("type");
    return own != nullptr && own->is(Value::Type::string) && own->view() == type;
  };
  jinja::Dict kept;
  for (const auto& [key, member] : value.dict().entries()) {
    const std::string_view name = key.view();
    if (member.is(Value::Type::none) ||
        (is_outermost && std::ranges::count(kBookkeeping, name) > 0))
      continue;
    const bool is_opaque =
        name.starts_with("encrypted_") || (name == "data" && is_of_type("base64")) ||
        (name == "result" && is_of_type("image_generation_call")) ||
        (member.is(Value::Type::string) && member.view().starts_with("data:image/"));
    if (is_opaque) report_ignored("encrypted or binary content of an earlier turn");
    kept.set(key, is_opaque ? Value::text("[omitted]") : readable(member, false));
  }
  return Value(std::move(kept));
}

}  // namespace

jinja::Value readable_value(const jinja::Value& item) { return readable(item, true); }

std::string readable_json(const jinja::Value& item) {
  return std::string(jinja::to_json(readable(item, true), {}).view());
}

}  // namespace tandem::api
