#pragma once

#include <string_view>

// These names are used in scheduler.proto's calls.
namespace tandem::rpc {

inline constexpr std::string_view kService = "/sglang.grpc.scheduler.SglangScheduler/";

// A tandem worker's error has these trailers, which hold all that its HTTP API would have answered.
inline constexpr std::string_view kStatusTrailer = "x-tandem-status";
inline constexpr std::string_view kErrorTrailer = "x-tandem-error-bin";
inline constexpr std::string_view kRetryTrailer = "retry-after";

}  // namespace tandem::rpc
