#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace YAML {
class Node;
}

namespace tandem::fleet {

// Reads YAML's words for true and false, which include yes, no, on and off.
std::optional<bool> yaml_boolean(const std::string& text);

// Parses a user's file. A fault is a YAML::ParserException.
std::vector<YAML::Node> load_yaml_documents(std::string text);

// An alias can make a small file stand for a vast or endless tree.
struct ValueCount {
  int most;
  int read = 0;
};

// A fault is a YAML::Exception, which `check_key` may throw too.
nlohmann::json json_of_yaml(const YAML::Node& node, ValueCount& count,
                            const std::function<void(const YAML::Node&)>& check_key = nullptr);

std::string to_yaml(const nlohmann::json& value);

}  // namespace tandem::fleet
