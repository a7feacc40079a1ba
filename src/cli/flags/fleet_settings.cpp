#include "cli/flags/fleet_settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/flags/gateway_flags.h"
#include "cli/flags/serve_flags.h"

namespace tandem::cli {
namespace {

using fleet::Setting;
using fleet::Settings;

constexpr std::array kSetByTheFleet{
    "--host",    "--port",         "--grpc-port",    "--ready-fd",    "--role",        "--peer-key",
    "--api-key", "--api-key-file", "--ssl-certfile", "--ssl-keyfile", "--ca-cert-path"};

enum class Files : uint8_t { read, left_out };

// Returns false for a switch that is off, which is the same as an absent one.
bool normalise(Setting& setting, const Flags::Flag& flag) {
  std::vector<std::string>& values = setting.values;
  const std::string key = setting.key();
  setting.flag = flag.main_name();
  setting.names_file = flag.value_name == "FILE" || flag.value_name == "DIR";
  if (flag.is_list()) {
    if (values.empty()) fail("'{}' is empty. Give it a value, or leave it out.", key);
  } else if (values.size() != 1) {
    fail("'{}' takes one value, not a list.", key);
  }
  if (flag.is_switch()) {
    if (values[0] != "true" && values[0] != "false") fail("'{}' must be true or false.", key);
    return std::exchange(values, {})[0] == "true";
  }
  if (std::ranges::count(values, "") > 0) fail("'{}' is empty. Give it a value.", key);
  if (!flag.choices.empty() && std::ranges::count(flag.choices, values[0]) == 0) {
    fail("'{}' is '{}'. Use one of: {}.", key, printable(values[0]), fmt::join(flag.choices, ", "));
  }
  return true;
}

template <class CommandFlags>
void store(const Settings& settings, CommandFlags& command, Files files) {
  Flags flags;
  command.declare(flags);
  for (const Setting& setting : settings) {
    if (setting.names_file && files == Files::left_out) continue;
    const Flags::Flag& flag = *flags.find(setting.flag);
    if (bool* const* target = std::get_if<bool*>(&flag.target)) **target = true;
    for (const std::string& value : setting.values) flag.store(value);
  }
}

// Returns the line of the first setting that a message names.
int line_for(std::string_view message, const Settings& settings, int otherwise) {
  const auto first = std::ranges::min_element(settings, {}, [&](const Setting& setting) {
    return std::pair(message.find(setting.flag), -std::ssize(setting.flag));
  });
  const bool is_named = first != settings.end() && message.find(first->flag) != std::string::npos;
  return is_named ? first->line : otherwise;
}

// `check` gets the flags, filled in, and throws for values that do not go together.
template <class CommandFlags, class Check>
void check_table(Settings& settings, std::string_view command_name, const std::string& file_name,
                 int table_line, const Check& check) {
  CommandFlags command;
  Flags flags;
  command.declare(flags);
  Settings checked;
  std::optional<int> line;
  try {
    for (Setting& setting : settings) {
      line = setting.line;
      const std::string key = printable(setting.key());
      const Flags::Flag* flag = flags.find(setting.flag);
      if (flag == nullptr) {
        fail("'{}' is no key here. Use {}a flag of 'tandem {} --help'.", key,
             command_name == "serve" ? "source, cores, gpus, memory, tp or " : "", command_name);
      }
      if (!normalise(setting, *flag)) continue;
      if (command_name == "serve" && std::ranges::count(kSetByTheFleet, setting.flag) > 0) {
        fail("the fleet chooses a worker's '{}'. Leave it out, or move it under [gateway].", key);
      }
      if (setting.flag == "--tensor-parallel-size") {
        fail("the fleet has to start the ranks that '{}' asks for. Use 'tp' instead.", key);
      }
      if (find_setting(checked, setting.flag)) fail("'{}' is set twice. Keep one.", key);
      checked.push_back(setting);
      store({setting}, command, Files::left_out);
    }
    line.reset();
    check(command);
  } catch (const Error& error) {
    fail("{}, line {}: {}", file_name, line.value_or(line_for(error.what(), checked, table_line)),
         error.what());
  }
  settings = std::move(checked);
}

}  // namespace

void check_settings(fleet::Fleet& fleet, const std::string& file_name) {
  check_table<GatewayFlags>(fleet.gateway, "gateway", file_name, fleet.gateway_line,
                            [](GatewayFlags& flags) { static_cast<void>(flags.options()); });
  for (fleet::ModelSpec& model : fleet.models) {
    check_table<ServeFlags>(model.settings, "serve", file_name, model.line, [&](ServeFlags& flags) {
      flags.models = {model.name};
      static_cast<void>(flags.options());
      flags.engine.check();
    });
  }
}

void inherit_settings(fleet::Fleet& fleet) {
  for (const char* flag : {"--log-level", "--log-format", "--otlp-traces-endpoint"}) {
    const Setting* shared = find_setting(fleet.gateway, flag);
    for (fleet::ModelSpec& model : fleet.models) {
      if (shared != nullptr && !find_setting(model.settings, flag))
        model.settings.push_back(*shared);
    }
  }
}

log::Options log_options(const Settings& gateway) {
  GatewayFlags flags;
  store(gateway, flags, Files::left_out);
  return flags.log_options();
}

gateway::GatewayOptions gateway_options(const Settings& settings) {
  GatewayFlags flags;
  store(settings, flags, Files::read);
  return flags.options();
}

worker::WorkerOptions worker_options(const fleet::ModelSpec& model) {
  ServeFlags flags;
  store(model.settings, flags, Files::read);
  flags.check_paths();
  flags.models = {model.name};
  return flags.model_options();
}

}  // namespace tandem::cli
