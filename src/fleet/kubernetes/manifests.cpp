#include "fleet/kubernetes/manifests.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "fleet/kubernetes/chart_values.h"
#include "fleet/kubernetes/go_template.h"
#include "fleet/kubernetes/portability.h"
#include "fleet/yaml.h"

namespace tandem::fleet {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostValuesBytes = 256 << 10;
constexpr int kMostUserValues = 2000;

Json read_own_yaml(const YAML::Node& node) {
  ValueCount unlimited{INT_MAX};
  return json_of_yaml(node, unlimited);
}

Json read_user_values(const std::filesystem::path& file) {
  try {
    ValueCount count{kMostUserValues};
    Json values = Json::object();
    for (const YAML::Node& document : load_yaml_documents(read_text_file(file, kMostValuesBytes))) {
      if (document.IsNull()) continue;
      if (!document.IsMap()) fail("{} should have lines such as 'image: NAME'.", file.string());
      values.update(json_of_yaml(document, count), true);
    }
    return values;
  } catch (const YAML::Exception& error) {
    fail("{}, line {}: {} (--values takes a YAML file)", file.string(), error.mark.line + 1,
         printable(error.msg));
  }
}

// Helm would pass over a misspelt value. Where the default is an empty mapping, any key will do.
void check_known(const Json& given, const Json& defaults, const std::string& path) {
  for (const auto& [key, value] : given.items()) {
    if (!defaults.contains(key))
      fail("the chart has no value '{}{}'. See its values.yaml.", path, printable(key));
    const Json& usual = defaults[key];
    if (std::string_view(value.type_name()) != usual.type_name())
      fail("the value '{}{}' must be a YAML {}.", path, key, usual.type_name());
    if (usual.is_object() && !usual.empty() && key != "resources")
      check_known(value, usual, path + key + ".");
  }
}

void add_mounted_folders(const Json& values, std::vector<std::string>& folders) {
  if (!values.is_structured()) return;
  if (values.contains("mountPath") && values["mountPath"].is_string())
    folders.push_back(values["mountPath"]);
  for (const Json& inner : values) add_mounted_folders(inner, folders);
}

// Helm would replace a list. Here that could drop a flag of the fleet file, such as its key file.
void add_user_values(const Json& more, Json& values) {
  for (const auto& [key, value] : more.items()) {
    Json& own = values[key];
    if (own.is_object() && value.is_object()) {
      add_user_values(value, own);
    } else if (key == "args" && own.is_array()) {
      own.insert(own.end(), value.begin(), value.end());
    } else {
      own = value;
    }
  }
}

void add_flag_values(const ManifestOptions& options, Json& values) {
  if (options.image) values["image"] = *options.image;
  if (options.cache_bytes) values["cache"]["size"] = mebibytes(*options.cache_bytes);
  if (options.cache_class) values["cache"]["storageClass"] = *options.cache_class;
  if (options.cache_access) values["cache"]["accessMode"] = *options.cache_access;
}

// Returns comments that say what the cluster needs first.
std::string prerequisites(const Json& workers, const std::string& release) {
  const auto any = [&](const auto& has_it) {
    return std::any_of(workers.begin(), workers.end(), has_it);
  };
  std::string text = fmt::format(
      "# The pods need their keys, once:\n#   kubectl create secret generic {}-keys "
      "--from-literal=api-key=\"$(openssl rand -hex 32)\" "
      "--from-literal=worker-api-key=\"$(openssl rand -hex 32)\"",
      release);
  if (any([](const Json& worker) { return worker.value("role", "regular") != "regular"; }))
    text += " --from-literal=peer-key=\"$(openssl rand -hex 32)\"";
  if (any([](const Json& worker) { return worker.value("tp", 1) > 1; })) {
    text +=
        "\n# Workers with a tp above 1 need the LeaderWorkerSet operator, and an ssh-key in that "
        "Secret.\n# See docs/guides/kubernetes.md.";
  }
  return text + '\n';
}

Json render_objects(const Json& values, const std::string& release) {
  const Json root{{"Values", values}, {"Release", {{"Name", release}}}};
  Json objects = Json::array();
  for (const YAML::Node& document : YAML::LoadAll(render_chart(chart_files(), root))) {
    if (!document.IsNull()) objects.push_back(read_own_yaml(document));
  }
  return objects;
}

std::string write_objects(const Json& values, const std::string& release, bool as_json) {
  if (values["keys"]["create"] != false)
    fail("only Helm can make the keys. Leave out keys.create, or use --emit helm.");
  const Json objects = render_objects(values, release);
  if (as_json)
    return Json{{"apiVersion", "v1"}, {"kind", "List"}, {"items", objects}}.dump() + "\n";
  std::string text = prerequisites(values["workers"], release);
  for (const Json& object : objects) text += "---\n" + to_yaml(object);
  return text;
}

}  // namespace

std::string emit_kubernetes(const Fleet& fleet, const Profile& profile,
                            const ManifestOptions& options) {
  Json all = read_own_yaml(
      YAML::Load(std::ranges::find(chart_files(), "values.yaml", &ChartFile::path)->text));
  const Json more = options.values ? read_user_values(*options.values) : Json::object();
  check_known(more, all, "");
  const Json more_workers = more.value("workers", Json::object());
  for (const auto& [name, worker] : more_workers.items())
    check_known(worker, all["workerDefaults"], fmt::format("workers.{}.", printable(name)));
  std::vector<std::string> writable{"/cache", "/tmp"};
  add_mounted_folders(more, writable);
  check_portable(fleet, writable);

  const std::string release = label_for(options.name);
  Json values = chart_values(fleet, profile, release);
  values["keys"]["create"] = false;
  add_user_values(more, values);
  add_flag_values(options, values);
  all.merge_patch(values);
  try {
    if (!options.only_values) return write_objects(all, release, options.json);
    render_objects(all, release);  // This finds the faults that Helm would.
    return options.json ? values.dump() + "\n" : to_yaml(values);
  } catch (const Json::exception& error) {
    fail("a value has the wrong type or is not UTF-8: {}. See the chart's values.yaml.",
         printable(error.what()));
  }
}

}  // namespace tandem::fleet
