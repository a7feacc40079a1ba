#include "fleet/fleet_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "base/byte_size.h"
#include "base/error.h"
#include "gateway/options.h"
#include "runtime/split/ranks.h"

namespace tandem::fleet {
namespace {

constexpr int kVersion = 1;
constexpr int kMostDevices = 4096;
constexpr uint64_t kMostMemory = uint64_t{1} << 50;
constexpr size_t kMostNameBytes = 1000;
constexpr const char* kUsualModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

using Keys = std::initializer_list<std::string_view>;

int line_of(const toml::node& node) { return static_cast<int>(node.source().begin.line); }

struct LineFault {
  int line;
  std::string message;
};

template <class... Args>
[[noreturn]] void refuse(const toml::node& place, fmt::format_string<Args...> format,
                         Args&&... args) {
  throw LineFault{line_of(place), fmt::format(format, std::forward<Args>(args)...)};
}

// Returns the table's members in the file's order.
std::vector<std::pair<std::string, const toml::node*>> members_of(const toml::table& table) {
  std::vector<std::pair<std::string, const toml::node*>> members;
  for (const auto& [key, node] : table) members.emplace_back(key.str(), &node);
  std::ranges::sort(members, [](const auto& a, const auto& b) {
    return a.second->source().begin < b.second->source().begin;
  });
  return members;
}

const toml::table& as_table(const toml::node& node, std::string_view what) {
  if (!node.is_table()) refuse(node, "{} must be a table.", what);
  return *node.as_table();
}

void allow_only(const toml::table& table, Keys keys) {
  for (const auto& [key, node] : members_of(table)) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    refuse(*node, "'{}' is no key here. Use one of: {}.", printable(key), fmt::join(keys, ", "));
  }
}

std::vector<const toml::table*> tables_at(const toml::table& table, std::string_view key) {
  std::vector<const toml::table*> tables;
  const toml::node* list = table.get(key);
  if (list == nullptr) return tables;
  if (!list->is_array()) refuse(*list, "'{0}' must be a list, as in {0} = [{{...}}].", key);
  for (const toml::node& item : *list->as_array()) {
    tables.push_back(&as_table(item, fmt::format("each of '{}'", key)));
  }
  return tables;
}

void check_name(const std::string& name, const toml::node& place, std::string_view what) {
  if (name.empty() || printable(name, kMostNameBytes) != name) {
    refuse(place, "{} must be text of 1 to {} bytes, with no control character.", what,
           kMostNameBytes);
  }
}

std::optional<std::string> text_at(const toml::table& table, std::string_view key) {
  const toml::node* node = table.get(key);
  if (node == nullptr) return std::nullopt;
  std::string text = node->value_exact<std::string>().value_or("");
  check_name(text, *node, fmt::format("'{}'", key));
  return text;
}

std::string required_text(const toml::table& table, std::string_view key, std::string_view owner) {
  const std::optional<std::string> text = text_at(table, key);
  if (!text) refuse(table, "{} has no '{}'. Add one.", owner, key);
  return *text;
}

std::optional<int> count_at(const toml::table& table, std::string_view key, int most,
                            int least = 0) {
  const toml::node* node = table.get(key);
  if (node == nullptr) return std::nullopt;
  const int64_t count = node->value_exact<int64_t>().value_or(-1);
  if (count < least || count > most)
    refuse(*node, "'{}' must be a whole number from {} to {}.", key, least, most);
  return static_cast<int>(count);
}

std::string flag_value(const toml::node& node) {
  if (const auto text = node.value_exact<std::string>()) {
    if (text->find('\0') != std::string::npos) refuse(node, "a flag cannot hold a zero byte.");
    return *text;
  }
  if (const auto number = node.value_exact<double>()) return fmt::to_string(*number);
  std::ostringstream json;
  json << toml::json_formatter(node, toml::format_flags::quote_dates_and_times);
  std::string text = json.str();
  std::ranges::replace(text, '\n', ' ');
  return text;
}

Settings settings_in(const toml::table& table, Keys own = {}) {
  Settings settings;
  for (const auto& [key, node] : members_of(table)) {
    if (std::ranges::find(own, key) != own.end()) continue;
    Setting& setting =
        settings.emplace_back("--" + key, std::vector<std::string>(), line_of(*node));
    std::ranges::replace(setting.flag, '_', '-');
    if (const toml::array* list = node->as_array()) {
      for (const toml::node& item : *list) setting.values.push_back(flag_value(item));
    } else {
      setting.values = {flag_value(*node)};
    }
  }
  return settings;
}

ModelSpec read_model(const std::string& name, const toml::node& node) {
  check_name(name, node, "a model's name");
  const std::string owner = fmt::format("the model '{}'", name);
  const toml::table& table = as_table(node, owner);
  for (const auto& [key, value] : members_of(table)) {
    // This catches misspellings of "source". No flag of a worker looks like that.
    const bool resembles = key.size() <= 7 && key.starts_with("so");
    if (resembles && key != "source") refuse(*value, "there is no key '{}'. Use 'source'.", key);
  }
  ModelSpec model{name,
                  required_text(table, "source", owner),
                  {},
                  settings_in(table, {"source", "cores", "gpus", "memory", "tp"}),
                  line_of(node)};
  model.tp = count_at(table, "tp", Ranks::kMost, 1).value_or(1);
  model.each.cores = count_at(table, "cores", kMostDevices).value_or(0);
  model.each.gpus = count_at(table, "gpus", kMostDevices).value_or(0);
  if (const toml::node* memory = table.get("memory")) {
    model.each.memory = parse_bytes(flag_value(*memory)).value_or(0);
    if (model.each.memory == 0 || model.each.memory > kMostMemory) {
      refuse(*memory, R"('memory' takes a size such as "512M" or "2G".)");
    }
  }
  return model;
}

OutsideServer read_outside_server(const toml::table& entry) {
  allow_only(entry, {"backend", "url", "api_key_env", "model"});
  const std::string url = required_text(entry, "url", "an 'openai' entry");
  try {
    return {gateway::WorkerSpec::make(url, true, "", Role::regular).text(),
            text_at(entry, "api_key_env").value_or("")};
  } catch (const RequestError& error) {
    refuse(*entry.get("url"), "{}", error.what());
  }
}

class Reader {
 public:
  explicit Reader(const toml::table& root) {
    if (count_at(root, "version", INT32_MAX).value_or(kVersion) != kVersion) {
      refuse(*root.get("version"), "this tandem reads version {} of fleet files. Upgrade it.",
             kVersion);
    }
    allow_only(root, {"version", "default_model", "gateway", "models", "profiles"});
    if (const toml::node* node = root.get("gateway")) {
      fleet.gateway = settings_in(as_table(*node, "'gateway'"));
      fleet.gateway_line = line_of(*node);
    }
    if (const toml::node* models = root.get("models")) {
      for (const auto& [name, node] : members_of(as_table(*models, "'models'"))) {
        fleet.models.push_back(read_model(name, *node));
      }
    }
    if (fleet.models.empty()) fleet.models.push_back({kUsualModel, kUsualModel, {}, {}, 1});
    default_model_ = fleet.models.front().name;
    default_model_ = model_at(root, "default_model");
    for (const toml::table* profile : tables_at(root, "profiles")) read_profile(*profile);
    if (fleet.profiles.empty()) fleet.profiles.push_back({"default", {}, {}});
    if (std::ranges::all_of(fleet.profiles, [](const Profile& profile) {
          return profile.needs.empty() && profile.outside.empty();
        })) {
      const WorkerKind kind{.model = default_model_, .tp = declared(default_model_).tp};
      for (Profile& profile : fleet.profiles) profile.needs = {{kind, 1}};
    }
  }

  Fleet fleet;

 private:
  [[nodiscard]] std::string model_at(const toml::table& table, std::string_view key) const {
    std::string name = text_at(table, key).value_or(default_model_);
    if (std::ranges::find(fleet.models, name, &ModelSpec::name) == fleet.models.end()) {
      refuse(*table.get(key), "there is no model '{}'. Add it under [models], or use '{}'.", name,
             default_model_);
    }
    return name;
  }

  // Returns the model as its own table describes it.
  [[nodiscard]] const ModelSpec& declared(const std::string& name) const {
    return *std::ranges::find(fleet.models, name, &ModelSpec::name);
  }

  // An entry's own `tp` needs a copy of the model, since its ranks are sized and started otherwise.
  void add_variant(const WorkerKind& kind, int line) {
    if (std::ranges::any_of(fleet.models, [&](const ModelSpec& spec) { return kind.runs(spec); }))
      return;
    ModelSpec variant = declared(kind.model);
    variant.tp = kind.tp;
    variant.line = line;
    fleet.models.push_back(std::move(variant));
  }

  void read_profile(const toml::table& table) {
    allow_only(table, {"name", "serve"});
    Profile profile{required_text(table, "name", "this profile"), {}, {}};
    if (!names_.insert(profile.name).second) {
      refuse(*table.get("name"), "two profiles are called '{}'. Rename one.", profile.name);
    }
    for (const toml::table* entry : tables_at(table, "serve")) {
      read_entry(*entry, profile);
      auto workers = std::ssize(profile.outside);
      for (const Need& need : profile.needs) workers += int64_t{need.count} * need.kind.tp;
      if (workers > kMostWorkers) {
        refuse(*entry, "the profile '{}' has over {} workers, counting each rank. Use fewer.",
               profile.name, kMostWorkers);
      }
    }
    fleet.profiles.push_back(std::move(profile));
  }

  void read_entry(const toml::table& entry, Profile& profile) {
    const std::string backend = text_at(entry, "backend").value_or("http");
    if (backend == "openai") {
      profile.outside.push_back(read_outside_server(entry));
      return;
    }
    const std::string model = model_at(entry, "model");
    if (backend != "http" && backend != "grpc" && backend != "pd") {
      refuse(*entry.get("backend"), "there is no back end '{}'. Use http, grpc, pd or openai.",
             backend);
    }
    allow_only(entry, {"model", "backend", "workers", "prefill", "decode", "tp"});
    const int tp = count_at(entry, "tp", Ranks::kMost, 1).value_or(declared(model).tp);
    const bool is_pd = backend == "pd";
    const std::optional<int> workers = count_at(entry, "workers", kMostWorkers);
    const int prefill = count_at(entry, "prefill", kMostWorkers).value_or(is_pd ? 1 : 0);
    const int decode = count_at(entry, "decode", kMostWorkers).value_or(is_pd ? 1 : 0);
    if (is_pd && std::min(prefill, decode) == 0) {
      refuse(entry, "'pd' needs a prefill and a decode worker. Count one of each, or use 'http'.");
    }
    if (workers > 0 && prefill + decode > 0) {
      refuse(entry,
             "a split entry counts 'prefill' and 'decode'. Give 'workers' an entry of its own.");
    }
    const auto add = [&](Role role, int count) {
      const WorkerKind kind{model, backend == "grpc" ? Mode::grpc : Mode::http, role, tp};
      const auto same = std::ranges::find(profile.needs, kind, &Need::kind);
      if (same != profile.needs.end()) {
        same->count += count;
      } else if (count > 0) {
        profile.needs.push_back({kind, count, line_of(entry)});
        add_variant(kind, line_of(entry));
      }
    };
    add(Role::regular, prefill + decode > 0 ? 0 : workers.value_or(1));
    add(Role::prefill, prefill);
    add(Role::decode, decode);
  }

  std::string default_model_;
  std::set<std::string> names_;
};

// toml++ limits the nesting of values, but recurses without limit over the parts of a dotted key.
void limit_dots(std::string_view toml) {
  constexpr int kMostDots = 256;
  int line = 1;
  int dots = 0;
  for (const char c : toml) {
    line += c == '\n' ? 1 : 0;
    dots = c == '\n' ? 0 : dots + (c == '.' ? 1 : 0);
    if (dots > kMostDots)
      throw LineFault{line, fmt::format("it has over {} dots. Split it.", kMostDots)};
  }
}

}  // namespace

Fleet parse_fleet(std::string_view toml, const std::string& file_name) {
  try {
    limit_dots(toml);
    return Reader(toml::parse(toml)).fleet;
  } catch (const toml::parse_error& error) {
    fail("{}, line {}: {}. A fleet file is TOML.", file_name, error.source().begin.line,
         printable(error.description(), 300));
  } catch (const LineFault& fault) {
    fail("{}, line {}: {}", file_name, fault.line, fault.message);
  }
}

}  // namespace tandem::fleet
