#include "text/tool_formats/json_calls.h"

#include <utility>

#include "text/jinja/json_input.h"
#include "text/jinja/print.h"
#include "text/tool_formats/call_tags.h"

namespace tandem {
namespace {

constexpr size_t kMostHeadBytes = 320;  // A name of 200 bytes, and the markers around it.

// Finds where a JSON value ends, without judging it.
class ValueScanner {
 public:
  // Returns true if the byte is the last. A number or a word has no last byte: see is_open().
  bool read(char byte) {
    if (in_string_) {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
      return !is_open();
    }
    in_string_ = byte == '"';
    if (byte == '{' || byte == '[') ++depth_;
    return (byte == '}' || byte == ']') && --depth_ <= 0;
  }
  [[nodiscard]] bool is_open() const { return in_string_ || depth_ > 0; }

 private:
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

std::optional<std::string> string_in(std::string_view json) {
  if (!json.starts_with('"')) return std::nullopt;
  const std::optional<jinja::Value> value = jinja::JsonReader("A call").read(json);
  return value ? std::optional(std::string(value->view())) : std::nullopt;
}

// Reads {"name": …, "arguments": …} after its brace. Arguments that come first wait for the name.
class CallObject {
 public:
  enum class Status : uint8_t { open, complete, broken };

  Status read(char byte, CallReader::Found& found) {
    if (!scanner_.is_open()) {
      if (is_blank(byte)) return Status::open;
      if (byte == ':' || byte == ',') {
        key_ = byte == ':' ? string_in(token_).value_or("") : "";
        token_.clear();
        return Status::open;
      }
      if (byte == '}') return close(found);
      if (key_.empty() && byte != '"') return Status::broken;
    }
    const bool ends = scanner_.read(byte);
    const bool is_arguments = key_ == "arguments" || key_ == "parameters";
    if (is_arguments && (streams_ || (token_.empty() && byte == '{'))) {
      waiting_ += byte;
      streams_ = !ends;
    } else {
      token_ += byte;
      if (ends && is_arguments) waiting_ += string_in(token_).value_or("");
      if (ends && key_ == "name" && !named_) named_ = (found.name = string_in(token_)).has_value();
    }
    has_arguments_ = has_arguments_ || !waiting_.empty();
    if (named_) found.arguments += std::exchange(waiting_, {});
    return Status::open;
  }

 private:
  Status close(CallReader::Found& found) const {
    if (!named_) return Status::broken;
    if (!has_arguments_) found.arguments += "{}";
    found.completes = true;
    return Status::complete;
  }

  ValueScanner scanner_;
  std::string key_;  // This is empty until its colon.
  std::string token_;
  std::string waiting_;
  bool streams_ = false;
  bool named_ = false;
  bool has_arguments_ = false;
};

// Reads one object and its closing tag, a list of objects, or objects between semicolons.
class ObjectsReader final : public CallReader {
 public:
  // If `list_end` is not empty, a list ends with that tag, and not with its bracket.
  explicit ObjectsReader(std::string_view list_end = "") : list_end_(list_end) {}

  void read(char byte, Found& found) override {
    if (object_) {
      const CallObject::Status status = object_->read(byte, found);
      if (status != CallObject::Status::open) object_.reset();
      if (status == CallObject::Status::broken) found.rest = std::string(1, byte);
      return;
    }
    const auto word =
        next_.read(byte, {"{", "[", ",", ";", "]", kToolCallEnd, kToolCall, list_end_});
    if (word == "{") object_.emplace();
    if (!word || word == (list_end_.empty() ? "]" : list_end_) || word == kToolCallEnd)
      found.rest = next_.seen();
  }

 private:
  std::string_view list_end_;
  Expectation next_;
  std::optional<CallObject> object_;
};

// Reads a head that names the function, and then an object.
class NamedReader final : public CallReader {
 public:
  explicit NamedReader(std::string_view (*name_in)(std::string_view head)) : name_in_(name_in) {}

  void read(char byte, Found& found) override {
    if (!arguments_ && byte != '{') {
      head_ += byte;
      if (head_.size() > kMostHeadBytes && static_cast<unsigned char>(byte) < 0x80) found.rest = "";
      return;
    }
    if (!arguments_) {
      std::string name(name_in_(head_));
      std::erase_if(name, is_blank);
      if (name.empty()) {
        found.rest = "";
        return;
      }
      found.name = std::move(name);
      arguments_.emplace();
    }
    found.arguments += byte;
    found.completes = arguments_->read(byte);
    if (found.completes) found.rest = "";
  }

 private:
  std::string_view (*name_in_)(std::string_view head);
  std::string head_;
  std::optional<ValueScanner> arguments_;
};

class BlockReader final : public CallReader {
 public:
  explicit BlockReader(const CallBlock& block) : block_(block) {}

  void read(char byte, Found& found) override {
    if (call_) {
      call_->read(byte, found);
      if (!found.completes) return;
      call_.reset();
      found.rest.reset();
      return;
    }
    const auto word =
        next_.read(byte, {block_.call_start, "```", block_.call_end, block_.start, block_.end});
    if (word == block_.call_start) call_.emplace(block_.name_in);
    if (!word || word == block_.end) found.rest = next_.seen();
  }

 private:
  const CallBlock& block_;
  Expectation next_;
  std::optional<NamedReader> call_;
};

}  // namespace

std::unique_ptr<CallReader> make_call_objects_reader(const ToolSchemas& /*schemas*/) {
  return std::make_unique<ObjectsReader>();
}

std::unique_ptr<CallReader> make_call_list_reader(std::string_view end) {
  return std::make_unique<ObjectsReader>(end);
}

std::unique_ptr<CallReader> make_named_call_reader(const ToolSchemas& /*schemas*/) {
  // The head is NAME[CALL_ID]ID[ARGS], where either marker may be missing.
  return std::make_unique<NamedReader>(
      [](std::string_view head) { return head.substr(0, head.find('[')); });
}

std::unique_ptr<CallReader> make_call_block_reader(const CallBlock& block) {
  return std::make_unique<BlockReader>(block);
}

std::string call_object(const PastCall& call) {
  return fmt::format(R"({{"name": {}, "arguments": {}}})", grammar::json_string(call.name),
                     jinja::to_json(call.arguments, {}).view());
}

}  // namespace tandem
