#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"
#include "base/log_record.h"
#include "base/utc_time.h"

namespace tandem::log {
namespace {

enum class Format : uint8_t { bare, text, json };

std::atomic<Format> log_format = Format::bare;

std::optional<spdlog::level::level_enum> level_named(const std::string& name) {
  const auto level = spdlog::level::from_str(name);
  return level != spdlog::level::off || name == "off" ? std::optional(level) : std::nullopt;
}

// spdlog gets only finished lines, since Clang 22 cannot compile its formatting with fmt 10.
spdlog::logger make_logger() {
  spdlog::logger logger("tandem", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%v");
  const std::string name = environment("TANDEM_LOG").value_or("info");
  if (const auto level = level_named(name)) {
    logger.set_level(*level);
  } else {
    logger.warn(fmt::format("warning: TANDEM_LOG is '{}'; use debug, info, warn, error or off.",
                            printable(name)));
  }
  return logger;
}

spdlog::logger& the_logger() {
  static spdlog::logger only = make_logger();
  return only;
}

// `off` is the highest level, so nothing filters out what has it.
spdlog::level::level_enum severity_of(Level level) {
  if (level == Level::always) return spdlog::level::off;
  if (level == Level::warn) return spdlog::level::warn;
  return level == Level::info ? spdlog::level::info : spdlog::level::debug;
}

std::string timestamp() {
  using namespace std::chrono;
  const auto now = duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
  return fmt::format("{}.{:03}Z", format_utc("%FT%T", now / 1000), now % 1000);
}

std::string json_text(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

std::string json_line(std::string_view level, std::string_view message, const Fields& fields) {
  nlohmann::ordered_json line{{"time", timestamp()}, {"level", level}, {"message", message}};
  for (const auto& [name, value] : fields) {
    nlohmann::ordered_json& member = line[std::string(name)];
    std::visit([&](const auto& held) { member = held; }, value);
    if (member.is_number_float()) member = std::round(member.get<double>() * 1000) / 1000;
  }
  return json_text(line);
}

// A value that could be taken for several fields is quoted.
std::string field_text(const Field& field) {
  if (const auto* number = std::get_if<int64_t>(&field.value)) return fmt::to_string(*number);
  if (const auto* number = std::get_if<double>(&field.value)) return fmt::format("{:.3f}", *number);
  const auto& text = std::get<std::string>(field.value);
  const auto is_plain = [](unsigned char byte) { return byte > ' ' && byte != '"'; };
  return std::ranges::all_of(text, is_plain) ? text : json_text(text);
}

struct Footer {
  void erase() const {
    if (!text.empty()) std::fprintf(stderr, "\033[%tdA\033[J", std::ranges::count(text, '\n'));
  }
  // A wrapped line could not be redrawn, so the terminal is told to clip long lines.
  void draw() const {
    if (!text.empty()) std::fprintf(stderr, "\033[?7l%s\033[?7h", text.c_str());
  }

  std::mutex mutex;
  std::string text;
};

Footer& footer() {
  static Footer only;
  return only;
}

void emit(spdlog::level::level_enum severity, std::string_view line) {
  const std::scoped_lock lock(footer().mutex);
  footer().erase();
  the_logger().log(severity, line);
  footer().draw();
}

}  // namespace

Window window() {
  winsize size{};
  const bool is_known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return is_known ? Window{size.ws_row, size.ws_col} : Window{24, 80};
}

void set_footer(std::string_view lines) {
  static const bool can_draw = ::isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
  if (!can_draw) return;
  const size_t rows = window().rows;
  std::string text;
  std::istringstream stream{std::string(lines)};
  size_t row = 0;
  for (std::string line; ++row < rows && std::getline(stream, line);) {
    text += row + 1 == rows && stream.peek() != EOF ? "...\n" : line + '\n';
  }
  const std::scoped_lock lock(footer().mutex);
  footer().erase();
  footer().text = std::move(text);
  footer().draw();
}

void keep_quiet() { the_logger().set_level(spdlog::level::off); }

void configure(const Options& options) {
  const std::string name = options.level.value_or(environment("TANDEM_LOG").value_or("info"));
  the_logger().set_level(level_named(name).value_or(spdlog::level::info));
  log_format = options.json ? Format::json : Format::text;
}

void write(Level level, std::string_view line) { write(level, line, {}); }

void write(Level level, std::string_view message, const Fields& fields) {
  const auto severity = severity_of(level);
  if (!the_logger().should_log(severity)) return;
  if (log_format == Format::json) {
    const char* name = level == Level::warn ? "warning" : level == Level::debug ? "debug" : "info";
    emit(severity, json_line(name, message, fields));
    return;
  }
  std::string line = log_format == Format::text ? timestamp() + ' ' : "";
  line.append(level == Level::warn ? "warning: " : "").append(message);
  for (const Field& field : fields) line += fmt::format(" {}={}", field.name, field_text(field));
  emit(severity, line);
}

void relay(std::string_view worker, std::string_view line) {
  constexpr std::string_view kSampleTime = "2000-01-01T00:00:00.000Z ";
  if (log_format != Format::json) {
    const bool has_time = line.starts_with("20") && line.find("Z ") == kSampleTime.size() - 2;
    write(Level::always,
          fmt::format("[{}] {}", worker, line.substr(has_time ? kSampleTime.size() : 0)));
  } else if (line.starts_with(R"({"time":)") && line.ends_with('}')) {
    line.remove_suffix(1);
    emit(spdlog::level::off, fmt::format(R"({},"source":{}}})", line, json_text(worker)));
  } else {
    write(Level::always, line, {{"source", std::string(worker)}});
  }
}

void write_last_error(std::string_view message) {
  emit(spdlog::level::off, log_format == Format::json ? json_line("error", message, {})
                                                      : fmt::format("error: {}", message));
}

}  // namespace tandem::log
