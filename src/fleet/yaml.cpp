#include "fleet/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

namespace tandem::fleet {
namespace {

nlohmann::json json_of_scalar(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  if (node.Tag() != "?") return text;  // It is in quotes.
  if (const std::optional<bool> truth = yaml_boolean(text)) return *truth;
  if (int64_t whole = 0; YAML::convert<int64_t>::decode(node, whole)) return whole;
  if (double real = 0; YAML::convert<double>::decode(node, real)) return real;
  return text;
}

// yaml-cpp takes a stray comma for an empty document, and never moves past it.
class StallCheck final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(position_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "this belongs to no list or mapping");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}

 private:
  int position_ = -1;
};

// A merge key names mappings, whose members give way to those that are already there.
void add_absent(const nlohmann::json& merged, const YAML::Mark& mark, nlohmann::json& mapping) {
  for (const nlohmann::json& one : merged.is_array() ? merged : nlohmann::json::array({merged})) {
    if (!one.is_object()) throw YAML::Exception(mark, "'<<' needs a mapping, or a list of them");
    mapping.insert(one.begin(), one.end());
  }
}

// Kubernetes reads YAML 1.1, in which a plain `on`, `1e3` or `0123` is not a string. So every
// string value is quoted, and so is a key that could be misread.
void write_yaml(const nlohmann::json& value, YAML::Emitter& out) {
  if (value.is_structured() && value.empty()) out << YAML::Flow;
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& [key, member] : value.items()) {
      if (key.size() < 2 || std::isalpha(static_cast<unsigned char>(key[0])) == 0 ||
          yaml_boolean(key))
        out << YAML::DoubleQuoted;
      write_yaml(member, out << key);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const nlohmann::json& item : value) write_yaml(item, out);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    out << YAML::DoubleQuoted << value.get<std::string>();
  } else {
    out << value.dump();
  }
}

}  // namespace

std::optional<bool> yaml_boolean(const std::string& text) {
  bool truth = false;
  if (text.size() > 1 && YAML::convert<bool>::decode(YAML::Node(text), truth)) return truth;
  return std::nullopt;
}

std::vector<YAML::Node> load_yaml_documents(std::string text) {
  std::ranges::replace(text, '\r', '\n');  // yaml-cpp would run a comment on past a lone CR.
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (StallCheck check; parser.HandleNextDocument(check);) {
  }
  return YAML::LoadAll(text);
}

nlohmann::json json_of_yaml(const YAML::Node& node, ValueCount& count,
                            const std::function<void(const YAML::Node&)>& check_key) {
  if (++count.read > count.most) {
    throw YAML::Exception(
        node.Mark(), "it has more than " + std::to_string(count.most) + " values. Shorten it.");
  }
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) return json_of_scalar(node);
  nlohmann::json value = node.IsMap() ? nlohmann::json::object() : nlohmann::json::array();
  for (const auto& member : node) {
    if (node.IsMap() && member.first.Scalar() == "<<" && member.first.Tag() == "?") {
      add_absent(json_of_yaml(member.second, count, check_key), member.first.Mark(), value);
    } else if (node.IsMap()) {
      if (check_key) check_key(member.first);
      value[member.first.Scalar()] = json_of_yaml(member.second, count, check_key);
    } else {
      value.push_back(json_of_yaml(member, count, check_key));
    }
  }
  return value;
}

std::string to_yaml(const nlohmann::json& value) {
  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeNonAscii);  // YAML 1.1 reads U+2028 and others as line breaks.
  write_yaml(value, out);
  return std::string(out.c_str()) + '\n';
}

}  // namespace tandem::fleet
