#include "cli/habits/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "fleet/yaml.h"

namespace tandem::cli {
namespace {

constexpr size_t kMostConfigBytes = 64 << 10;
constexpr int kMostConfigValues = 1000;

class ConfigReader {
 public:
  fleet::Settings read(const YAML::Node& root) {
    if (root.IsNull()) return {};
    if (!root.IsMap()) refuse(root, "it should have lines such as 'port: 8000'.");
    fleet::Settings settings;
    for (const auto& member : root) {
      const std::string key = text_of(member.first);
      fleet::Setting setting{"--" + key, {}, member.first.Mark().line + 1};
      std::ranges::replace(setting.flag, '_', '-');
      if (find_setting(settings, setting.flag) != nullptr)
        refuse(member.first, fmt::format("'{}' is set twice. Keep one.", printable(key)));
      const bool takes_json = key.ends_with("config") || key.ends_with("kwargs");
      if (takes_json && member.second.IsMap()) {
        setting.values = {fleet::json_of_yaml(member.second, count_, check_inner_key)
                              .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
      } else if (member.second.IsSequence()) {
        for (const auto& item : member.second) setting.values.push_back(text_of(item));
      } else {
        setting.values = {text_of(member.second)};
      }
      // An empty key must not leave a server open.
      if (setting.values.empty() || std::ranges::count(setting.values, "") > 0)
        refuse(member.first, fmt::format("'{}' is empty. Give it a value.", printable(key)));
      if (key == "version" && setting.values != std::vector<std::string>{"1"})
        refuse(member.first, "this tandem reads only version 1. Upgrade it.");
      settings.push_back(std::move(setting));
    }
    std::erase_if(settings, [](const fleet::Setting& one) { return one.flag == "--version"; });
    return settings;
  }

 private:
  [[noreturn]] static void refuse(const YAML::Node& node, const std::string& message) {
    throw YAML::Exception(node.Mark(), message);
  }

  static bool names_variable(std::string_view text) {
    constexpr std::string_view kName = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    return text.starts_with("${") || text.starts_with("$(") ||
           (text.starts_with('$') && text.find_first_not_of(kName, 1) == std::string_view::npos);
  }

  static std::string text_of(const YAML::Node& node) {
    if (node.IsNull()) return "";
    if (!node.IsScalar()) refuse(node, "a plain value belongs here. Check the indentation.");
    const std::string& text = node.Scalar();
    if (text.find('\0') != std::string::npos) refuse(node, "a value cannot hold a zero byte.");
    if (names_variable(text) || (node.Tag().size() > 1 && node.Tag().starts_with('!')))
      refuse(node, "variables and tags are not expanded. Give the value, or set TANDEM_API_KEY.");
    const std::optional<std::string> home = environment("HOME");
    return home && text.starts_with("~/") ? *home + text.substr(1) : text;
  }

  static void check_inner_key(const YAML::Node& node) {
    const std::string& key = node.Scalar();
    if (key.starts_with("api-key") || key.starts_with("api_key") || key.starts_with("ssl"))
      refuse(node, "this key is indented under another. Move it to the left.");
  }

  fleet::ValueCount count_{kMostConfigValues};
};

}  // namespace

fleet::Settings read_config_file(const std::filesystem::path& path) {
  try {
    const std::vector<YAML::Node> documents =
        fleet::load_yaml_documents(read_text_file(path, kMostConfigBytes));
    for (size_t i = 1; i < documents.size(); ++i) {
      if (!documents[i].IsNull())
        throw YAML::Exception(documents[i].Mark(), "a second document starts here. Keep one.");
    }
    return documents.empty() ? fleet::Settings() : ConfigReader().read(documents.front());
  } catch (const YAML::ParserException& error) {
    fail<UsageError>("{}, line {}: {}. --config takes a YAML file.", path.string(),
                     error.mark.line + 1, printable(error.msg));
  } catch (const YAML::Exception& error) {
    fail<UsageError>("{}, line {}: {}", path.string(), error.mark.line + 1, error.msg);
  }
}

}  // namespace tandem::cli
