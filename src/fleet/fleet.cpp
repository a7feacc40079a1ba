#include "fleet/fleet.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/packs/pack_loader.h"

namespace tandem::fleet {

std::string Setting::key() const {
  std::string key = flag.substr(2);
  std::ranges::replace(key, '-', '_');
  return key;
}

void put_setting(Settings& settings, const std::string& flag, std::string value) {
  std::erase_if(settings, [&](const Setting& setting) { return setting.flag == flag; });
  settings.push_back({flag, {std::move(value)}});
}

const Setting* find_setting(const Settings& settings, std::string_view flag) {
  const auto found = std::ranges::find(settings, flag, &Setting::flag);
  return found == settings.end() ? nullptr : &*found;
}

Resources ModelSpec::per_worker() const {
  return {.gpus = tp * each.gpus, .cores = tp * each.cores, .memory = tp * each.memory};
}

bool ModelSpec::runs_on_gpu() const {
  const Setting* pack = find_setting(settings, "--pack");
  return pack != nullptr && !pack->values.empty() && pack->values.back().starts_with(kCudaPack);
}

std::vector<std::string> words_of(const Settings& settings) {
  std::vector<std::string> words;
  for (const Setting& setting : settings) {
    if (setting.values.empty()) words.push_back(setting.flag);
    // Joining with "=" keeps a value that starts with a dash from being read as a flag.
    for (const std::string& value : setting.values) words.push_back(setting.flag + "=" + value);
  }
  return words;
}

std::vector<std::string> ModelSpec::served_names() const {
  const Setting* names = find_setting(settings, "--served-model-name");
  return names != nullptr ? names->values : std::vector{name};
}

int Profile::count_of(const WorkerKind& kind) const {
  const auto found = std::ranges::find(needs, kind, &Need::kind);
  return found == needs.end() ? 0 : found->count;
}

const ModelSpec& Fleet::model(const WorkerKind& kind) const {
  return *std::ranges::find_if(models, [&](const ModelSpec& spec) { return kind.runs(spec); });
}

const Profile& Fleet::profile(std::string_view name) const {
  const auto found = std::ranges::find(profiles, name, &Profile::name);
  if (found != profiles.end()) return *found;
  fail<RequestError>("there is no profile '{}'. Name one of the fleet file's, such as '{}'.",
                     printable(name), profiles.front().name);
}

std::vector<std::string> serve_words(const ModelSpec& model, Role role) {
  Settings settings = model.settings;
  const auto unless_set = [&](const char* flag, std::string value) {
    if (find_setting(settings, flag) == nullptr) settings.push_back({flag, {std::move(value)}});
  };
  unless_set("--served-model-name", model.name);
  unless_set("--history", "memory");  // Only the gateway's history is used.
  if (model.each.cores > 0) unless_set("--threads", std::to_string(model.each.cores));
  if (model.tp > 1) unless_set("--tensor-parallel-size", std::to_string(model.tp));
  if (role != Role::regular) unless_set("--role", std::string(role_name(role)));
  std::vector<std::string> words = words_of(settings);
  words.insert(words.begin(), {"serve", model.source});
  return words;
}

}  // namespace tandem::fleet
