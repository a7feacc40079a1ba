#include "bench/workload.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/error.h"

namespace tandem::bench {
namespace {

constexpr int64_t kMostPromptTokens = 16'000'000;  // The limit covers all the clients together.

std::array<Workload, 5> standard_workloads() {
  return {
      {{.name = "prefill", .prompt = 512, .output = 1},
       {.name = "long-prefill", .prompt = 4096, .output = 1},
       {.name = "decode", .prompt = 8, .output = 128},
       {.name = "crowd", .clients = 16, .prompt = 256, .output = 128},
       {.name = "agents", .clients = 8, .turns = 4, .prefix = 1024, .prompt = 64, .output = 32}}};
}

struct Size {
  std::string_view key;
  int Workload::* member;
  int least;
  int most;
};

constexpr Size kSizes[] = {{"clients", &Workload::clients, 1, 10'000},
                           {"turns", &Workload::turns, 1, 1000},
                           {"prefix", &Workload::prefix, 0, 1'000'000},
                           {"prompt", &Workload::prompt, 1, 1'000'000},
                           {"output", &Workload::output, 1, 1'000'000}};

void read_size(std::string_view setting, Workload& workload) {
  const size_t equals = std::min(setting.find('='), setting.size());
  const Size* size = std::ranges::find(kSizes, setting.substr(0, equals), &Size::key);
  if (size == std::end(kSizes)) {
    fail<UsageError>("--workload has no size '{}'. Use clients, turns, prefix, prompt and output.",
                     printable(setting.substr(0, equals)));
  }
  const std::string text(setting.substr(std::min(equals + 1, setting.size())));
  int& value = workload.*size->member;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0' || value < size->least || value > size->most) {
    fail<UsageError>("--workload: {} is '{}'; it must be from {} to {}.", size->key,
                     printable(text), size->least, size->most);
  }
}

// A workload's name becomes part of metric names, in which dots are separators.
bool is_plain(std::string_view name) {
  return !name.empty() && name != "rival" && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  });
}

}  // namespace

int64_t Workload::measured_tokens() const {
  if (measures_prompts()) return prefix + int64_t{clients} * turns * prompt;
  return int64_t{clients} * turns * output;
}

std::string Workload::describe() const {
  return fmt::format("{}:clients={},turns={},prefix={},prompt={},output={}", name, clients, turns,
                     prefix, prompt, output);
}

std::string known_workloads() {
  std::string names;
  for (const Workload& known : standard_workloads()) {
    names.append(names.empty() ? "" : ", ").append(known.name);
  }
  return names;
}

Workload parse_workload(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(':'));
  if (!is_plain(name)) {
    fail<UsageError>("--workload cannot be called '{}'. Use letters, digits and '-', not 'rival'.",
                     printable(name));
  }
  Workload workload{.name = std::string(name)};
  for (const Workload& known : standard_workloads()) {
    if (known.name == name) workload = known;
  }
  for (size_t at = name.size(); at < text.size();) {
    const size_t end = std::min(text.find(',', at + 1), text.size());
    read_size(text.substr(at + 1, end - at - 1), workload);
    at = end;
  }
  if (workload.prompt == 0 || workload.output == 0) {
    fail<UsageError>(
        "--workload '{}' is none of {}. Give its sizes, as in {}:prompt=100,output=20.", name,
        known_workloads(), name);
  }
  if (int64_t{workload.clients} * workload.longest_prompt() > kMostPromptTokens) {
    fail<UsageError>("--workload '{}' has over {} tokens of prompts. Make it smaller.", name,
                     kMostPromptTokens);
  }
  return workload;
}

Prompts draw_prompts(const Workload& workload, int vocabulary, std::mt19937_64& random) {
  const auto extend = [&](std::vector<TokenId> tokens, int length) {
    while (std::ssize(tokens) < length) {
      tokens.push_back(static_cast<TokenId>(random() % vocabulary));
    }
    return tokens;
  };
  const std::vector<TokenId> prefix = extend({}, workload.prefix);
  Prompts prompts(workload.clients);
  for (auto& prompt : prompts) prompt = extend(prefix, workload.longest_prompt());
  return prompts;
}

}  // namespace tandem::bench
