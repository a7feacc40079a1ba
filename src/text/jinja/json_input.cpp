#include "text/jinja/json_input.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/utf8.h"
#include "json/parsed_bytes.h"

namespace tandem::jinja {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kEscapeBytes = 6;  // The length of \uXXXX.

void check_variable_depth(size_t depth) {
  if (depth >= kMaxValueDepth) {
    fail<RequestError>("The template's variables nest more than {} levels deep. Flatten them.",
                       kMaxValueDepth);
  }
}

Value request_text(std::string_view text) {
  utf8::require_valid(text, "A string of the request");
  return Value::text(text, Origin::request);
}

// The UTF-16 code unit that an escape at `at` spells, or 0.
unsigned escaped_unit(std::string_view json, size_t at) {
  constexpr size_t kDigits = 4;
  const std::string_view escape = json.substr(at, kEscapeBytes);
  unsigned unit = 0;
  if (!escape.starts_with("\\u")) return 0;
  const char* const digits = escape.data() + 2;
  const char* const end = std::from_chars(digits, escape.data() + escape.size(), unit, 16).ptr;
  return end - digits == kDigits ? unit : 0;
}

// JavaScript clients can cut a text in the middle of an emoji, and JSON allows the unpaired
// surrogate that is left. nlohmann does not, so it becomes U+FFFD. Returns nothing if there is no
// such surrogate.
std::optional<std::string> without_lone_surrogates(std::string_view json) {
  const auto is_high = [](unsigned unit) { return unit >> 10 == 0xD800 >> 10; };
  const auto is_low = [](unsigned unit) { return unit >> 10 == 0xDC00 >> 10; };
  std::optional<std::string> mended;
  for (size_t at = 0; (at = json.find('\\', at)) != std::string_view::npos; at += 2) {
    const unsigned unit = escaped_unit(json, at);
    if (is_high(unit) && is_low(escaped_unit(json, at + kEscapeBytes))) {
      at += kEscapeBytes;
    } else if (is_high(unit) || is_low(unit)) {
      if (!mended) mended = json;
      mended->replace(at, kEscapeBytes, "\\ufffd");
    }
  }
  return mended;
}

Value convert(const Json& json, size_t depth) {
  if (json.is_structured()) check_variable_depth(depth);
  if (json.is_array()) {
    std::vector<Value> items;
    for (const Json& item : json) items.push_back(convert(item, depth + 1));
    return Value(std::move(items));
  }
  if (json.is_object()) {
    Dict dict;
    for (auto item = json.begin(); item != json.end(); ++item) {
      dict.set(request_text(item.key()), convert(*item, depth + 1));
    }
    return Value(std::move(dict));
  }
  if (json.is_string()) return request_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<uint64_t>();
  if (json.is_number_integer()) return json.get<int64_t>();
  return json.is_number() ? Value(json.get<double>()) : Value::none();
}

}  // namespace

// Builds values straight from the text, since an ordered_json object takes quadratic time to fill.
class JsonReader::Builder : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(JsonReader& reader) : reader_(&reader) {}

  Value result;

  bool null() override { return add(Value::none()); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  // nlohmann reads an integer of more than 64 bits as a float, which would round a schema's bound.
  bool number_float(double value, const std::string& text) override {
    if (std::abs(value) >= 1e38 || text.find_first_of(".eE") < text.size()) return add(value);
    Integer size = 0;
    for (const char digit : text.substr(value < 0 ? 1 : 0)) size = size * 10 + (digit - '0');
    return add(value < 0 ? -size : size);
  }
  bool key(std::string& value) override { return string(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool end_array() override { return add(Value(close())); }

  bool string(std::string& value) override {
    count_large_value();
    return add(request_text(value));
  }

  bool end_object() override {
    const std::vector<Value> keys_and_values = close();
    check(keys_and_values.size() / 2, reader_->limits_.object_keys, "keys in one object");
    Dict dict;
    for (size_t i = 0; i < keys_and_values.size(); i += 2) {
      dict.set(keys_and_values[i], keys_and_values[i + 1]);
    }
    return add(Value(std::move(dict)));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& cause) override {
    std::string_view error = cause.what();
    error.remove_prefix(error.find(' ') + 1);  // This drops the library's own error code.
    reader_->syntax_error_ = printable(error, 200);
    return false;
  }

 private:
  void check(size_t count, size_t limit, std::string_view things) const {
    if (count <= limit) return;
    fail<RequestError>("{} has more than {} {}. Send fewer.", reader_->what_, limit, things);
  }
  void count_large_value() {
    check(++reader_->large_values_, reader_->limits_.large_values,
          "strings, keys, lists and objects");
  }
  bool add(Value value) {
    check(++reader_->values_, reader_->limits_.values, "JSON values");
    (open_.empty() ? result : open_.back().emplace_back()) = std::move(value);
    return true;
  }
  bool open() {
    reader_->is_too_deep_ = open_.size() >= reader_->limits_.depth;
    if (reader_->is_too_deep_) return false;
    count_large_value();
    open_.emplace_back();
    return true;
  }
  std::vector<Value> close() {
    std::vector<Value> items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  JsonReader* reader_;
  std::vector<std::vector<Value>> open_;
};

std::optional<Value> JsonReader::read(std::string_view json) {
  parsed_json_bytes.fetch_add(json.size(), std::memory_order_relaxed);
  std::optional<Value> value = read_generated(json);
  if (is_too_deep_) {
    fail<RequestError>("{} has values that nest more than {} levels deep. Flatten them.", what_,
                       limits_.depth);
  }
  return value;
}

std::optional<Value> JsonReader::read_generated(std::string_view json) {
  is_too_deep_ = false;
  utf8::require_valid(json, what_);
  json = without_bom(json);
  // nlohmann would treat a zero byte as the end of the text.
  if (const size_t at = json.find('\0'); at != std::string_view::npos) {
    syntax_error_ = fmt::format("byte {} is NUL", at);
    return std::nullopt;
  }
  const std::optional<std::string> mended = without_lone_surrogates(json);
  if (mended) json = *mended;
  Builder builder(*this);
  if (!Json::sax_parse(json.data(), json.data() + json.size(), &builder)) return std::nullopt;
  return std::move(builder.result);
}

Value from_request(const Json& json) { return convert(json, 0); }

Value parse_variables(std::string_view json, std::string_view what) {
  JsonReader reader(what);
  const std::optional<Value> value = reader.read(json);
  if (!value) {
    fail<RequestError>("{} is not valid JSON: {}. Give one object of variables.", what,
                       reader.syntax_error());
  }
  if (!value->is(Value::Type::dict)) {
    fail<RequestError>(R"({} is not a JSON object. Give variables, as in {{"messages": [...]}}.)",
                       what);
  }
  return *value;
}

}  // namespace tandem::jinja
