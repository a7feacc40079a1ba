#include "fleet/kubernetes/chart_values.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/hashing.h"
#include "fleet/kubernetes/portability.h"
#include "fleet/plan.h"

namespace tandem::fleet {
namespace {

std::string short_hash(std::string_view text) {
  return fmt::format("{:06x}", checksum(bytes_of(text)) & 0xffffff);
}

// Shortens a name that has more than `most` bytes. Different names stay different.
std::string shortened(const std::string& name, size_t most) {
  return name.size() <= most ? name : name.substr(0, most - 7) + "-" + short_hash(name);
}

std::string outside_key_variable(const Profile& profile) {
  std::set<std::string> variables;
  for (const OutsideServer& server : profile.outside) variables.insert(server.key_variable);
  if (variables.size() > 1) {
    fail(
        "on Kubernetes a profile's outside servers share one key. Give those of '{}' the same "
        "api_key_env.",
        profile.name);
  }
  return variables.empty() ? "" : *variables.begin();
}

// Takes out a setting that the chart writes itself, and returns its values.
std::vector<std::string> take_setting(Settings& settings, std::string_view flag) {
  const Setting* found = find_setting(settings, flag);
  std::vector<std::string> values = found != nullptr ? found->values : std::vector<std::string>();
  std::erase_if(settings, [&](const Setting& setting) { return setting.flag == flag; });
  return values;
}

void move_shared_settings(Settings& settings, nlohmann::json& values) {
  for (const std::string& address : take_setting(settings, "--history"))
    values["history"] = address;
  for (const std::string& seconds : take_setting(settings, "--shutdown-timeout"))
    values["shutdownSeconds"] = static_cast<int64_t>(std::ceil(std::stod(seconds)));
}

std::string worker_name(const WorkerKind& kind, const std::string& release) {
  // The operator adds a group's number and a hash to the name, within the 63 bytes of a label.
  constexpr size_t kMostGroupNameBytes = 47;
  std::string name =
      fmt::format("{}-{}-{}", label_for(kind.model), mode_name(kind.mode), role_name(kind.role));
  if (kind.tp == 1) return name;
  return shortened(fmt::format("{}-tp{}", name, kind.tp), kMostGroupNameBytes - release.size() - 1);
}

nlohmann::json worker_values(const ModelSpec& model, const WorkerKind& kind, int replicas) {
  nlohmann::json values{{"source", model.source},         {"names", model.served_names()},
                        {"label", label_for(kind.model)}, {"replicas", replicas},
                        {"role", role_name(kind.role)},   {"mode", mode_name(kind.mode)}};
  if (kind.tp > 1) values["tp"] = kind.tp;
  if (model.each.cores > 0) values["cores"] = model.each.cores;
  if (model.each.gpus > 0) values["gpus"] = model.each.gpus;
  if (model.each.memory > 0) values["memory"] = mebibytes(model.each.memory);
  if (is_path(model.source)) values["download"] = false;
  Settings settings = model.settings;
  if (const Setting* vae = find_setting(settings, "--vae"); vae && !is_path(vae->values[0]))
    values["moreDownloads"] = vae->values;
  take_setting(settings, "--served-model-name");
  for (const std::string& count : take_setting(settings, "--threads"))
    values["threads"] = std::stoll(count);
  move_shared_settings(settings, values);
  values["args"] = words_of(settings);
  return values;
}

nlohmann::json gateway_values(const Fleet& fleet, const Profile& profile) {
  nlohmann::json values = nlohmann::json::object();
  Settings settings = fleet.gateway;
  take_setting(settings, "--host");
  for (const auto& [flag, name] :
       {std::pair{"--port", "port"}, {"--prometheus-port", "metricsPort"}}) {
    for (const std::string& port : take_setting(settings, flag)) values[name] = std::stoll(port);
  }
  if (find_setting(settings, "--ssl-certfile") != nullptr) values["tls"] = true;
  // The chart has to know of a database, however it is named.
  if (const Setting* url = find_setting(settings, "--postgres-db-url")) {
    put_setting(settings, "--history", url->values.front());
    take_setting(settings, "--postgres-db-url");
    take_setting(settings, "--history-backend");
  }
  move_shared_settings(settings, values);
  if (!profile.outside.empty()) put_setting(settings, "--backend", "openai");
  for (const OutsideServer& server : profile.outside)
    settings.push_back({"--worker-urls", {server.url}});
  if (const std::string key = outside_key_variable(profile); !key.empty())
    values["externalKey"] = key;
  values["args"] = words_of(settings);
  return values;
}

}  // namespace

std::string label_for(const std::string& text) {
  constexpr size_t kMostBytes = 20;
  std::string label;
  for (const unsigned char c : text.substr(0, kMostBytes)) {
    const bool fits = label.empty() ? std::isalpha(c) != 0 : std::isalnum(c) != 0;
    if (fits || !label.empty()) label += fits ? static_cast<char>(std::tolower(c)) : '-';
  }
  if (label == text && !label.ends_with('-')) return label;
  return (label.empty() ? "x" : label.substr(0, kMostBytes - 7)) + "-" + short_hash(text);
}

std::string mebibytes(uint64_t bytes) { return fmt::format("{}Mi", ((bytes - 1) >> 20) + 1); }

nlohmann::json chart_values(const Fleet& fleet, const Profile& profile,
                            const std::string& release) {
  nlohmann::json values{{"gateway", gateway_values(fleet, profile)},
                        {"workers", nlohmann::json::object()}};
  for (const PlannedWorker& worker : make_plan(fleet).workers) {
    if (worker.index > 0) continue;
    values["workers"][worker_name(worker.kind, release)] =
        worker_values(fleet.model(worker.kind), worker.kind, profile.count_of(worker.kind));
  }
  return values;
}

}  // namespace tandem::fleet
