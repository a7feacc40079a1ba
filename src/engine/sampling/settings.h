#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "base/error.h"
#include "engine/sampling/sampling.h"

namespace tandem {

// One numeric sampling setting. Its name is that of its JSON field and of its gRPC fields, and with
// dashes, that of its flag.
template <class Number, class Stored>
struct SamplingSetting {
  std::string_view name;
  Number Sampling::* value;
  std::optional<Number> SamplingRequest::* requested;
  // This is null for a setting that no model's files can give.
  std::optional<Stored> GenerationDefaults::* model_default;
  Number lowest;
  Number highest;
  std::string_view value_name;  // The flag's help calls its value this.
  std::string_view help;

  // Throws a RequestError for a value that is out of range.
  void check(Number given) const {
    if (given >= lowest && given <= highest) return;
    if constexpr (std::is_integral_v<Number>) {
      fail<RequestError>("{} is {}; it must be positive, or 0 for no limit.", name, given);
    } else {
      fail<RequestError>("{} is {}; it must be from {} to {}.", name, given, lowest, highest);
    }
  }
};

using RealSetting = SamplingSetting<double, float>;
using CountSetting = SamplingSetting<int64_t, int>;

// Every numeric member of Sampling has a row, but for the seed and the choice. A resumable stream's
// ticket hashes the values in this order.
inline constexpr std::tuple kSamplingSettings{
    RealSetting{"temperature", &Sampling::temperature, &SamplingRequest::temperature,
                &GenerationDefaults::temperature, 0, 100, "T",
                "0 always takes the likeliest token"},
    CountSetting{"top_k", &Sampling::top_k, &SamplingRequest::top_k, &GenerationDefaults::top_k, -1,
                 std::numeric_limits<int64_t>::max(), "K",
                 "Draw from the K likeliest tokens; 0 for all"},
    RealSetting{"top_p", &Sampling::top_p, &SamplingRequest::top_p, &GenerationDefaults::top_p, 0,
                1, "P", "Draw from the likeliest tokens that add up to P"},
    RealSetting{"min_p", &Sampling::min_p, &SamplingRequest::min_p, &GenerationDefaults::min_p, 0,
                1, "P", "Drop tokens less than P times as likely as the best"},
    RealSetting{"repetition_penalty", &Sampling::repetition_penalty,
                &SamplingRequest::repetition_penalty, &GenerationDefaults::repetition_penalty, 0.01,
                100, "X", "Above 1, discourages tokens of the prompt and the answer"},
    RealSetting{"presence_penalty", &Sampling::presence_penalty, &SamplingRequest::presence_penalty,
                nullptr, -2, 2, "X", "Discourages tokens that the answer has used"},
    RealSetting{"frequency_penalty", &Sampling::frequency_penalty,
                &SamplingRequest::frequency_penalty, nullptr, -2, 2, "X",
                "The same, once for each use"},
};

// Each member of a request takes 16 bytes. This stops compiling if one is added without a row.
static_assert(sizeof(SamplingRequest) ==
              (std::tuple_size_v<decltype(kSamplingSettings)> + 1) * sizeof(std::optional<double>));

template <class Visit>
void for_each_sampling_setting(const Visit& visit) {
  std::apply([&](const auto&... setting) { (visit(setting), ...); }, kSamplingSettings);
}

}  // namespace tandem
