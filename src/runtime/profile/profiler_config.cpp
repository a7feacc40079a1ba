#include "runtime/profile/profiler_config.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/log.h"
#include "json/value.h"
#include "runtime/packs/pack_loader.h"
#include "runtime/profile/cuda_profiler.h"
#include "runtime/profile/trace_profiler.h"

namespace tandem {
namespace {

constexpr size_t kLongestPrefix = 128;
constexpr size_t kLongestJson = 8192;

int64_t read_count(const JsonValue& value) {
  const int64_t count = value.integer().value_or(0);
  if (count < 0) value.expect("0 or more");
  return count;
}

std::string read_prefix(const JsonValue& value) {
  const auto alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto plain = [&](char c) { return alphanumeric(c) || c == '.' || c == '_' || c == '-'; };
  std::string prefix = value.string().value_or("");
  if (prefix.empty() || prefix.size() > kLongestPrefix || !alphanumeric(prefix.front()) ||
      !std::ranges::all_of(prefix, plain)) {
    value.expect("1 to 128 letters, digits and '._-' that start with a letter or a digit");
  }
  return prefix;
}

// Returns false for a key that is not one of the window's.
bool read_window_key(std::string_view key, const JsonValue& value, ProfileWindow& window) {
  if (key == "delay_iterations") {
    window.delay_steps = read_count(value);
  } else if (key == "max_iterations") {
    window.max_steps = read_count(value);
  } else if (key == "profile_prefix") {
    window.file_prefix = read_prefix(value);
  } else {
    return false;
  }
  return true;
}

JsonValue parse_object(std::string_view json, const char* name) {
  if (json.size() > kLongestJson) fail("{} is over {} bytes. Shorten it.", name, kLongestJson);
  JsonValue root = JsonValue::parse(json, name, "Correct it.");
  if (!root.is_object()) fail("{} must be a JSON object.", name);
  return root;
}

std::optional<ProfilerConfig> read_config(const JsonValue& root) {
  ProfilerConfig config;
  for (const auto& [key, value] : root.members()) {
    if (key == "profiler" || !value.is_set() || read_window_key(key, value, config.window))
      continue;
    if (key == "dir" || key == "torch_profiler_dir") {
      config.folder = value.string().value_or("");
    } else if (key.starts_with("torch_profiler_") || key == "ignore_frontend") {
      log::warn("--profiler-config: '{}' is for PyTorch's profiler, and is ignored.",
                printable(key));
    } else {
      value.refuse(
          "The keys are profiler, dir, delay_iterations, max_iterations and profile_prefix.");
    }
  }
  const std::optional<std::string> kind = root["profiler"].string();
  const bool traces = kind == "trace" || kind == "torch";
  if (kind && !traces && kind != "cuda") root["profiler"].expect(R"("trace" or "cuda")");
  if (traces == config.folder.empty()) {
    fail(R"(--profiler-config: "profiler": "trace" needs a "dir" to write to, and nothing else )"
         "takes one.");
  }
  if (!kind) return std::nullopt;
  config.kind = traces ? ProfilerConfig::Kind::trace : ProfilerConfig::Kind::cuda;
  if (traces) config.folder = std::filesystem::absolute(config.folder);
  return config;
}

}  // namespace

std::optional<ProfilerConfig> parse_profiler_config(std::string_view json) {
  try {
    return read_config(parse_object(json, "--profiler-config"));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

ProfileWindow parse_profile_window(std::string_view json, ProfileWindow window) {
  if (json.find_first_not_of(" \t\r\n") == std::string_view::npos) return window;
  try {
    for (const auto& [key, value] : parse_object(json, "the body").members()) {
      if (!value.is_set() || read_window_key(key, value, window)) continue;
      // In vllm-omni's terms, tandem has only stage 0.
      if (key == "stages" && value.text() == "[0]") continue;
      value.refuse("The keys are delay_iterations, max_iterations and profile_prefix.");
    }
  } catch (const Error& error) {
    throw RequestError(error.what());
  }
  return window;
}

ProfilerMakers built_in_profilers() {
  return {
      .trace = [](const ProfilerConfig& config) -> std::unique_ptr<Profiler> {
        return std::make_unique<TraceProfiler>(config.folder, config.window);
      },
      .cuda = [](const ProfilerConfig& config) -> std::unique_ptr<Profiler> {
        const PackReport report = load_named_pack(std::string(kCudaPack));
        if (!report.pack) {
          fail(R"(the CUDA profiler needs the {} pack, which is {}: {}. Use "profiler": "trace".)",
               report.name, state_name(report.state), report.reason);
        }
        return std::make_unique<CudaProfiler>(report.pack, config.window);
      }};
}

std::unique_ptr<Profiler> make_profiler(const std::optional<ProfilerConfig>& config,
                                        const ProfilerMakers& makers) {
  if (!config) return nullptr;
  return (config->kind == ProfilerConfig::Kind::cuda ? makers.cuda : makers.trace)(*config);
}

}  // namespace tandem
