#include "cli/habits/serve_line.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/environment.h"
#include "base/error.h"
#include "cli/habits/config_file.h"
#include "cli/habits/mistakes.h"
#include "cli/habits/peer_flags.h"
#include "cli/habits/split_line.h"
#include "fleet/yaml.h"

namespace tandem::cli {
namespace {

using fleet::Setting;
using fleet::Settings;
using Words = std::vector<std::string>;

constexpr std::string_view kGenerationFlag = "--override-generation-config";

// Returns a peer's value in our terms, or nothing if it asks for what happens anyway.
std::optional<std::string> our_value(const PeerFlag& peer, const std::string& flag,
                                     const std::string& value) {
  for (const std::string& known : split_names(peer.values)) {
    if (known == value) return std::nullopt;
    if (known.starts_with(value + "=")) return known.substr(value.size() + 1);
  }
  if (peer.refusal.empty()) return value;
  fail<UsageError>("{} {} is not supported. {}", flag, printable(value), peer.refusal);
}

// vLLM reads "32k" as 32,000 and "32K" as 32,768.
std::string without_suffix(const std::string& text) {
  double number = 0;
  const char* suffix = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  const std::map<std::string_view, double> units{
      {"k", 1e3}, {"K", 1 << 10}, {"m", 1e6}, {"M", 1 << 20}};
  const auto unit = units.find(suffix);
  if (unit == units.end() || suffix == text.data()) return text;
  return fmt::format("{:.0f}", std::floor(number * unit->second));
}

// The settings of a command line or a file, under our names or those that PeerFlag::becomes gives.
class Translation {
 public:
  explicit Translation(const Flags& flags) : flags_(flags) {}

  void add(Setting setting) {
    if (const Flags::Flag* own = flags_.find(setting.flag)) {
      add_own(*own, std::move(setting));
      return;
    }
    const PeerFlag& peer = *find_peer_flag(setting.flag);
    if (peer.takes == PeerFlag::Takes::nothing && setting.values == Words{"false"}) {
      const std::string opposite = "--no" + setting.flag.substr(1);
      if (find_peer_flag(opposite) != nullptr) add({opposite, {}});
      return;
    }
    if (peer.takes == PeerFlag::Takes::nothing) {
      if (!peer.refusal.empty())
        fail<UsageError>("{} is not supported. {}", setting.flag, peer.refusal);
      if (!setting.values.empty()) fail<UsageError>("{} takes no value.", setting.flag);
      if (!peer.becomes.empty()) put(setting.flag, {std::string(peer.becomes), {}});
    }
    for (const std::string& value : setting.values) {
      const std::optional<std::string> ours = our_value(peer, setting.flag, value);
      if (!ours) defaulted_.emplace(peer.becomes);
      if (!ours || peer.becomes.empty()) continue;
      if (*ours != value)
        notes_.emplace(peer.becomes, fmt::format("taking {} {} as {} {}", setting.flag, value,
                                                 peer.becomes, *ours));
      put(setting.flag, {std::string(peer.becomes), {*ours}, setting.line});
    }
  }

  // A file says "true" or "false" where a command line has a switch or lacks it.
  void add_from_file(Setting setting) {
    const Flags::Flag* own = flags_.find(setting.flag);
    const PeerFlag* peer = find_peer_flag(setting.flag);
    const std::string key = printable(setting.flag.substr(2));
    if ((own == nullptr && peer == nullptr) || key == "config") {
      fail<UsageError>("there is no key '{}'. {}", key,
                       key == "config" ? "Put all the settings in one file."
                                       : flag_suggestion(setting.flag, flags_, "serve"));
    }
    const bool is_switch =
        own != nullptr ? own->is_switch() : peer->takes == PeerFlag::Takes::nothing;
    const std::optional<bool> truth =
        setting.values.size() == 1 ? fleet::yaml_boolean(setting.values.front()) : std::nullopt;
    if (key == "api-key" && (truth || setting.values == Words{"None"}))
      fail<UsageError>("'api-key' takes a key. For none, leave it out.");
    if (is_switch && truth == false) {
      if (own == nullptr) add({setting.flag, {"false"}});
      return;
    }
    if (is_switch && (own != nullptr || peer->refusal.empty())) {
      if (!truth) fail<UsageError>("'{}' must be true or false.", key);
      setting.values.clear();
    }
    // A number's fault is reported here, where its line is known.
    if (own != nullptr && !own->is_switch() && !own->is_list() && key != "max-model-len" &&
        key != "threads") {
      own->store(setting.values.front());
    }
    add(std::move(setting));
  }

  // Takes from `other` what is not set here.
  void fill_from(const Translation& other) {
    // One context overrides another, whichever flag gives it.
    const auto is_set = [&](const std::string& name) {
      return has(name) || defaulted_.contains(name);
    };
    const bool has_context = is_set(std::string(kSharedContext)) || is_set("--max-model-len");
    for (const Setting& setting : other.settings_) {
      const bool is_context = setting.flag == kSharedContext || setting.flag == "--max-model-len";
      if (is_context ? has_context : is_set(setting.flag)) continue;
      settings_.push_back(setting);
      if (other.notes_.contains(setting.flag)) notes_.insert(*other.notes_.find(setting.flag));
    }
  }

  // Removes a setting, and returns its first value.
  std::optional<std::string> take(std::string_view name) {
    const auto found = std::ranges::find(settings_, name, &Setting::flag);
    if (found == settings_.end()) return std::nullopt;
    std::string value = found->values.empty() ? "" : found->values.front();
    settings_.erase(found);
    return value;
  }

  Arguments arguments(std::vector<std::string>& notes) && {
    settle_context();
    if (take(kServesEncoder)) take("--max-num-seqs");  // An encoder has no slots.
    adopt_keys();
    Arguments arguments;
    for (const std::string& model : take_models()) arguments.push_back({"", {model}});
    settle_generation();
    for (const auto& [name, note] : notes_) notes.push_back(note);
    for (const Setting& setting : settings_) arguments.push_back({setting.flag, setting.values});
    return arguments;
  }

 private:
  [[nodiscard]] bool has(std::string_view name) const {
    return find_setting(settings_, name) != nullptr;
  }

  void add_own(const Flags::Flag& own, Setting setting) {
    const std::string given = std::exchange(setting.flag, own.main_name());
    // The peers' way to ask for the default.
    const bool may_be_automatic = setting.flag == "--threads" || setting.flag == "--max-model-len";
    if (may_be_automatic && (setting.values == Words{"-1"} || setting.values == Words{"auto"})) {
      defaulted_.insert(setting.flag);
      return;
    }
    // A model's name must not become a key that anyone can guess.
    if (setting.flag == "--api-key" && setting.line == 0 &&
        std::any_of(setting.values.begin() + 1, setting.values.end(), may_be_model)) {
      fail<UsageError>(
          "--api-key has taken what may be a model as a further key. Put the model before it, or "
          "give each key its own --api-key.");
    }
    if (setting.flag == "--max-model-len")
      std::ranges::transform(setting.values, setting.values.begin(), without_suffix);
    put(given, std::move(setting));
  }

  void put(const std::string& given, Setting setting) {
    const Flags::Flag* own = flags_.find(setting.flag);
    const bool is_list = own != nullptr ? own->is_list() : setting.flag == kModelName;
    if (!is_list && setting.values.size() > 1) fail<UsageError>("{} takes one value.", given);
    const auto earlier = std::ranges::find(settings_, setting.flag, &Setting::flag);
    if (earlier == settings_.end()) {
      settings_.push_back(std::move(setting));
    } else if (is_list) {
      std::ranges::move(setting.values, std::back_inserter(earlier->values));
    } else if (earlier->values != setting.values) {
      fail<UsageError>("{} gives {} a second value. Keep one.", given,
                       own != nullptr ? setting.flag : "a setting");
    }
  }

  // A service that had its key from another server's variable must not start open. One that a fleet
  // or a script starts and waits for is theirs to configure.
  void adopt_keys() {
    if (has("--api-key") || has("--api-key-file") || has("--ready-fd")) return;
    if (environment("TANDEM_API_KEY")) return;
    for (const auto& [variable, flag] : kPeerKeyVariables) {
      const char* value = std::getenv(variable);
      if (value == nullptr) continue;
      if (*value == '\0') fail<UsageError>("{} is empty. Set it, or unset it.", variable);
      put(variable, {flag, {value}});
      notes_.emplace(variable, fmt::format("taking {} as {}", variable, flag));
    }
  }

  // llama-server divides -c among its -np slots, unless they share one cache.
  void settle_context() {
    const bool is_unified = take(kUnifiedCache).has_value();
    const std::optional<std::string> total = take(kSharedContext);
    if (!total) return;
    const auto number_in = [](const std::string& name, const std::string& text) {
      std::optional<int64_t> number;
      Flags flags;
      flags.add(name, number, "").store(text);
      return number.value_or(0);
    };
    int64_t context = number_in("-c", *total);
    const Setting* slots = find_setting(settings_, "--max-num-seqs");
    if (const int64_t count = slots != nullptr ? number_in("-np", slots->values.front()) : 1;
        count > 1 && !is_unified) {
      context /= count;
      notes_.emplace("-c", fmt::format("taking -c {} for {} slots as --max-model-len {}", *total,
                                       count, context));
    }
    put("-c", {"--max-model-len", {std::to_string(context)}});
  }

  Words take_models() {
    const Setting* named = find_setting(settings_, kModelName);
    Words models = named != nullptr ? named->values : Words();
    take(kModelName);
    // A pool starts without a model that it cannot find, and a stray word may be a flag or a key.
    for (const std::string& model : models) {
      const bool is_path =
          model.find('/') != std::string::npos && model.find('=') == std::string::npos;
      if (models.size() == 1 || is_path || may_be_model(model)) continue;
      fail<UsageError>(
          "'{}' is no flag's value, and no model's path or id. Remove it, or put its flag before "
          "it.",
          printable(model.substr(0, model.find('='))));
    }
    for (const auto& [part, mark] : {std::pair{kModelFile, ":"}, {kModelRevision, "@"}}) {
      const std::optional<std::string> value = take(part);
      if (!value) continue;
      if (models.size() != 1) fail<UsageError>("--hf-file and --revision are for one model.");
      // Clients go on using the name without it.
      if (!has("--served-model-name")) settings_.push_back({"--served-model-name", models});
      if (part == kModelFile)
        models.front().resize(std::min(models.front().find(':'), models.front().size()));
      models.front() += mark + *value;
    }
    return models;
  }

  // What is left without dashes is a generation setting.
  void settle_generation() {
    const auto is_flag = [](const Setting& setting) { return setting.flag.starts_with('-'); };
    if (std::ranges::all_of(settings_, is_flag)) return;
    const Setting* given = find_setting(settings_, kGenerationFlag);
    const bool is_from_line = given != nullptr && given->line == 0;
    auto object = nlohmann::json::parse(take(kGenerationFlag).value_or("{}"), nullptr, false);
    if (!object.is_object()) fail<UsageError>("{}: Give a JSON object.", kGenerationFlag);
    for (const Setting& setting : settings_) {
      if (is_flag(setting)) continue;
      if (is_from_line && setting.line > 0 && object.contains(setting.flag)) continue;
      std::optional<double> number;
      Flags flags;
      flags.add(setting.flag, number, "").store(setting.values.front());
      if (!std::isfinite(number.value_or(0))) fail<UsageError>("{} must be finite.", setting.flag);
      object[setting.flag] = number.value_or(0);
    }
    std::erase_if(settings_, std::not_fn(is_flag));
    settings_.push_back({std::string(kGenerationFlag), {object.dump()}});
  }

  const Flags& flags_;
  Settings settings_;
  std::set<std::string> defaulted_;  // A value such as "auto" asked for the default of these.
  std::map<std::string, std::string> notes_;  // What to log of a setting, if nothing is refused.
};

}  // namespace

Arguments translate_serve_line(const Arguments& arguments, const Flags& flags,
                               std::vector<std::string>& notes) {
  Translation line(flags);
  Words faults;  // A long line from another server may have several.
  for (const Argument& argument : arguments) {
    try {
      line.add({argument.flag.empty() ? "--model" : argument.flag, argument.values});
    } catch (const UsageError& error) {
      faults.emplace_back(error.what());
    }
  }
  if (!faults.empty()) fail<UsageError>("{}", fmt::join(faults, " "));
  if (const std::optional<std::string> path = line.take("--config")) {
    Translation file(flags);
    for (const Setting& setting : read_config_file(*path)) {
      try {
        file.add_from_file(setting);
      } catch (const UsageError& error) {
        fail<UsageError>("{}, line {}: {}", *path, setting.line, error.what());
      }
    }
    line.fill_from(file);
  }
  return std::move(line).arguments(notes);
}

}  // namespace tandem::cli
