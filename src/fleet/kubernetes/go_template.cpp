#include "fleet/kubernetes/go_template.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <regex>
#include <sstream>

#include "base/error.h"
#include "base/hashing.h"

namespace tandem::fleet {
namespace {

using Value = nlohmann::json;
using Values = std::vector<Value>;
using Tokens = std::span<const std::string>;

// Text, and then an action. A block's action has the nodes up to its `end`.
struct Node {
  std::string text;
  std::vector<std::string> action;
  std::vector<Node> body;
  std::vector<Node> otherwise;
};

// Consumes the source up to an `else`, an `end` or its own end, which is the last node's action.
std::vector<Node> parse_nodes(std::string_view& source) {
  static const std::regex kToken(R"re("[^"]*"|[()|]|[^\s(),|"]+)re");
  std::vector<Node> nodes;
  while (true) {
    Node& node = nodes.emplace_back();
    const size_t open = source.find("{{");
    node.text = source.substr(0, open);
    if (open == std::string_view::npos) return nodes;
    const size_t close = source.find("}}", open);
    std::string inside(source.substr(open + 2, close - open - 2));
    source.remove_prefix(close + 2);
    if (inside.starts_with('-')) boost::trim_right(node.text);
    if (inside.ends_with('-'))
      source.remove_prefix(std::min(source.find_first_not_of(" \n"), source.size()));
    boost::trim_if(inside, [](char c) { return c == '-' || c == ' '; });
    if (inside.starts_with("/*")) continue;
    node.action.assign(std::sregex_token_iterator(inside.begin(), inside.end(), kToken), {});
    const std::string& word = node.action.at(0);
    if (word == "else" || word == "end") return nodes;
    if (word != "if" && word != "with" && word != "range" && word != "define") continue;
    node.body = parse_nodes(source);
    if (node.body.back().action.at(0) == "else") node.otherwise = parse_nodes(source);
  }
}

bool is_true(const Value& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.empty() && value != false && value != 0;
}

std::string as_text(const Value& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Value format_values(Values all) {
  std::string text = all[0];
  size_t at = 0;
  for (const Value& value : std::span(all).subspan(1)) {
    at = text.find('%', at);
    text.replace(at, 2, as_text(value));
    at += as_text(value).size();
  }
  return text;
}

Value make_dict(Values all) {
  Value dict = Value::object();
  for (size_t at = 0; at < all.size(); at += 2) dict[as_text(all[at])] = all.at(at + 1);
  return dict;
}

// These are Go's and Sprig's, with the value that a pipe gives them last.
const std::map<std::string, Value (*)(Values)> kTemplateFunctions{
    {"and", [](Values all) { return is_true(all[0]) ? all[1] : all[0]; }},
    {"append", [](Values all) { return all[0].push_back(all[1]), all[0]; }},
    {"concat",
     [](Values all) { return all[0].insert(all[0].end(), all[1].begin(), all[1].end()), all[0]; }},
    {"deepCopy", [](Values all) { return all[0]; }},
    {"default", [](Values all) { return is_true(all[1]) ? all[1] : all[0]; }},
    {"dict", make_dict},
    {"eq", [](Values all) -> Value { return all[0] == all[1]; }},
    {"fail", [](Values all) -> Value { fail("{}", printable(as_text(all[0]), 1000)); }},
    {"fromJson", [](Values all) { return Value::parse(as_text(all[0])); }},
    {"get", [](Values all) { return all[0].value(as_text(all[1]), Value("")); }},
    {"gt", [](Values all) -> Value { return all[0] > all[1]; }},
    {"has",
     [](Values all) -> Value { return std::count(all[1].begin(), all[1].end(), all[0]) > 0; }},
    {"hasKey", [](Values all) -> Value { return all[0].contains(as_text(all[1])); }},
    {"hasPrefix", [](Values all) -> Value { return as_text(all[1]).starts_with(as_text(all[0])); }},
    {"int", [](Values all) -> Value { return all[0].get<int64_t>(); }},
    {"add", [](Values all) -> Value { return all[0].get<int64_t>() + all[1].get<int64_t>(); }},
    {"keys",
     [](Values all) {
       Value keys = Value::array();
       for (const auto& [key, value] : all[0].items()) keys.push_back(key);
       return keys;
     }},
    {"len", [](Values all) -> Value { return as_text(all[0]).size(); }},
    {"list", [](Values all) -> Value { return all; }},
    {"lower", [](Values all) -> Value { return boost::to_lower_copy(as_text(all[0])); }},
    {"ne", [](Values all) -> Value { return all[0] != all[1]; }},
    {"nindent",
     [](Values all) -> Value {
       const std::string indent = '\n' + std::string(all[0].get<size_t>(), ' ');
       return indent + boost::replace_all_copy(as_text(all[1]), "\n", indent);
     }},
    {"not", [](Values all) -> Value { return !is_true(all[0]); }},
    {"or", [](Values all) { return is_true(all[0]) ? all[0] : all[1]; }},
    {"printf", format_values},
    {"regexMatch",
     [](Values all) -> Value {
       return std::regex_search(as_text(all[1]), std::regex(as_text(all[0])));
     }},
    {"replace",
     [](Values all) -> Value {
       return boost::replace_all_copy(as_text(all[2]), as_text(all[0]), as_text(all[1]));
     }},
    {"set", [](Values all) { return all[0][as_text(all[1])] = all[2], all[0]; }},
    {"sha256sum", [](Values all) -> Value { return to_hex(sha256({bytes_of(as_text(all[0]))})); }},
    {"sortAlpha", [](Values all) { return std::sort(all[0].begin(), all[0].end()), all[0]; }},
    {"ternary", [](Values all) { return is_true(all[2]) ? all[0] : all[1]; }},
    {"toJson", [](Values all) -> Value { return all[0].dump(); }},
    {"toString", [](Values all) -> Value { return as_text(all[0]); }},
    {"trunc", [](Values all) -> Value { return as_text(all[1]).substr(0, all[0].get<size_t>()); }},
};

class Renderer {
 public:
  explicit Renderer(std::span<const ChartFile> files) : files_(files) {}

  std::string render(const std::vector<Node>& nodes, const Value& root) {
    auto outer = std::exchange(variables_, {{"$", root}});
    std::string text;
    run(nodes, root, text);
    variables_ = std::move(outer);
    return text;
  }

 private:
  void run(const std::vector<Node>& nodes, const Value& dot, std::string& out) {
    for (const Node& node : nodes) {
      out += node.text;
      Tokens tokens = node.action;
      if (tokens.empty() || tokens[0] == "else" || tokens[0] == "end") continue;
      if (tokens[0] == "define") {
        definitions_[as_text(Value::parse(tokens[1]))] = node.body;
      } else if (tokens[0] == "range") {
        run_range(node, dot, out);
      } else if (tokens[0] == "if" || tokens[0] == "with") {
        const Value value = evaluate(tokens.subspan(1), dot);
        run(is_true(value) ? node.body : node.otherwise,
            is_true(value) && tokens[0] == "with" ? value : dot, out);
      } else if (tokens.size() > 2 && (tokens[1] == ":=" || tokens[1] == "=")) {
        Value value = evaluate(tokens.subspan(2), dot);
        variables_[tokens[0]] = std::move(value);
      } else {
        out += as_text(evaluate(tokens, dot));
      }
    }
  }

  // It is written as `range VALUES` or `range $key, $value := VALUES`.
  void run_range(const Node& node, const Value& dot, std::string& out) {
    const Tokens tokens = node.action;
    const bool has_names = tokens.size() > 4 && tokens[3] == ":=";
    const Value all = evaluate(tokens.subspan(has_names ? 4 : 1), dot);
    if (!all.is_structured() && !all.is_null())
      fail("'{}' should be a list or a mapping. Correct the values.", printable(as_text(all)));
    for (const auto& [key, value] : all.items()) {
      if (has_names) {
        variables_[tokens[1]] = key;
        variables_[tokens[2]] = value;
      }
      run(node.body, value, out);
    }
  }

  Value evaluate(Tokens tokens, const Value& dot) { return pipeline(tokens, dot); }

  // Consumes the tokens up to their end, or up to and including a closing parenthesis.
  Value pipeline(Tokens& tokens, const Value& dot) {
    const auto take = [&] { return std::exchange(tokens, tokens.subspan(1)).front(); };
    for (Values piped;;) {
      const bool is_call =
          std::isalpha(static_cast<unsigned char>(tokens[0][0])) != 0 || tokens[0] == ".Files.Get";
      const std::string name = is_call && tokens[0] != "true" && tokens[0] != "false" ? take() : "";
      Values arguments;
      while (!tokens.empty() && tokens[0] != "|" && tokens[0] != ")") {
        const std::string token = take();
        arguments.push_back(token == "(" ? pipeline(tokens, dot) : operand(token, dot));
      }
      arguments.insert(arguments.end(), piped.begin(), piped.end());
      Value result = name.empty() ? arguments.at(0) : call(name, std::move(arguments));
      if (tokens.empty() || take() == ")") return result;
      piped.assign(1, result);
    }
  }

  [[nodiscard]] Value operand(const std::string& token, const Value& dot) const {
    if (token[0] != '.' && token[0] != '$') return Value::parse(token);
    std::istringstream path(token);
    std::string name;
    std::getline(path, name, '.');
    const Value* value = name.empty() ? &dot : &variables_.at(name);
    while (std::getline(path, name, '.')) {
      if (!value->contains(name)) return nullptr;
      value = &value->at(name);
    }
    return *value;
  }

  Value call(const std::string& name, Values arguments) {
    if (name == "include") return render(definitions_.at(as_text(arguments[0])), arguments[1]);
    if (name == ".Files.Get")
      return std::ranges::find(files_, as_text(arguments[0]), &ChartFile::path)->text;
    return kTemplateFunctions.at(name)(std::move(arguments));
  }

  std::span<const ChartFile> files_;
  std::map<std::string, std::vector<Node>> definitions_;
  std::map<std::string, Value> variables_;  // The chart gives no two in one scope the same name.
};

}  // namespace

std::string render_chart(std::span<const ChartFile> files, const nlohmann::json& root) {
  Renderer renderer(files);
  std::string text;
  for (const ChartFile& file : files) {
    if (!file.path.starts_with("templates/")) continue;
    std::string_view source = file.text;
    text += "\n---\n" + renderer.render(parse_nodes(source), root);
  }
  return text;
}

}  // namespace tandem::fleet
