#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "cli/command.h"
#include "cli/model_report.h"

namespace tandem::cli {
namespace {

constexpr int kShowFormatVersion = 1;

// An estimate is good for two digits at most.
double two_digits(double value) {
  const double exponent = std::floor(std::log10(value)) - 1;
  const double unit = std::pow(10, std::abs(exponent));
  return exponent < 0 ? std::round(value * unit) / unit : std::round(value / unit) * unit;
}

std::string report_json(const std::string& model, const ModelReport& report,
                        const EngineHost& host) {
  using Json = nlohmann::ordered_json;
  const auto text_or_null = [](const std::string& text) {
    return text.empty() ? Json() : Json(text);
  };
  Json result{{"version", kShowFormatVersion},
              {"model", model},
              {"runs", report.refusal.empty()},
              {"reason", text_or_null(report.refusal)},
              {"file", text_or_null(report.file)},
              {"download_bytes", report.download_bytes ? Json(*report.download_bytes) : Json()},
              {"architecture", text_or_null(report.architecture)},
              {"parameters", report.parameters ? Json(*report.parameters) : Json()},
              {"weights", text_or_null(report.weight_format)},
              {"capabilities", report.capabilities},
              {"tool_format", text_or_null(report.tool_format)},
              {"context", nullptr},
              {"memory", nullptr},
              {"experts_from_disk", !report.from_disk.empty()},
              {"speed", nullptr}};
  if (const auto& context = report.context) {
    result["context"] = {{"tokens", context->tokens},
                         {"trained_tokens", context->trained},
                         {"most_tokens_that_fit", context->most_that_fit}};
  }
  if (const auto& memory = report.memory) {
    result["memory"] = {{"weight_bytes", memory->weights},
                        {"kv_cache_bytes", memory->kv_cache},
                        {"activation_bytes", memory->activations},
                        {"total_bytes", memory->total()},
                        {"usable_bytes", host.memory_left()}};
  }
  if (const auto& speed = report.speed) {
    result["speed"] = {{"prompt_tokens_per_s", two_digits(speed->prefill)},
                       {"tokens_per_s", speed->decode ? Json(two_digits(*speed->decode)) : Json()},
                       {"pack", host.pack_name()},
                       {"threads", host.device().pool->size()}};
  }
  return result.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string parameters_text(double count) {
  return count >= 1e9 ? fmt::format("{:.1f}B", count / 1e9) : fmt::format("{:.3g}M", count / 1e6);
}

std::string memory_text(const ModelReport::Memory& memory, uint64_t usable) {
  return fmt::format("{} of {} to use: weights {}, {}activations {}", format_bytes(memory.total()),
                     format_bytes(usable), format_bytes(memory.weights),
                     memory.kv_cache > 0 ? "KV cache " + format_bytes(memory.kv_cache) + ", " : "",
                     format_bytes(memory.activations));
}

std::string speed_text(const bench::SpeedEstimate& speed, const EngineHost& host) {
  const int threads = host.device().pool->size();
  return fmt::format(
      "about {} tokens/s for a prompt{} (pack {}, {} thread{})", two_digits(speed.prefill),
      speed.decode ? fmt::format(", {} for the answer", two_digits(*speed.decode)) : "",
      host.pack_name(), threads, threads == 1 ? "" : "s");
}

std::string report_text(const std::string& model, const ModelReport& report,
                        const EngineHost& host) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:<13} {}\n", name, printable(value, 2000));
  };
  add("model", model);
  add("file", report.file);
  add("runs here", report.refusal.empty() ? "yes" : "no: " + report.refusal);
  if (report.parameters) {
    add("architecture", fmt::format("{}, {} parameters", report.architecture,
                                    parameters_text(static_cast<double>(*report.parameters))));
  }
  add("weights", report.weight_format);
  add("capabilities", fmt::format("{}", fmt::join(report.capabilities, ", ")));
  add("tool format", report.tool_format);
  if (const auto& context = report.context) {
    add("context", fmt::format("{} tokens; it was trained for {}, and {} fit", context->tokens,
                               context->trained, context->most_that_fit));
  }
  if (report.memory) add("memory", memory_text(*report.memory, host.memory_left()));
  add("experts", report.from_disk);
  if (report.download_bytes)
    add("download", *report.download_bytes > 0 ? format_bytes(*report.download_bytes) : "nothing");
  if (report.speed) add("speed", speed_text(*report.speed, host));
  return text;
}

class Show : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    engine_.declare_sizes(flags);
    engine_.declare_machine(flags);
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    const EngineOptions options = engine_.options();
    const EngineHost host(engine_);
    print((json_ ? report_json : report_text)(model_, report_on(model_, options, host), host));
  }

 private:
  std::string model_;
  EngineFlags engine_;
  bool json_ = false;
};

const Registration<Show> kShow(
    "show",
    "Say whether a model runs here, with its memory and speed, without fetching its weights");

}  // namespace
}  // namespace tandem::cli
