#pragma once

#include <chrono>
#include <cstdint>

#include "http/event_loop.h"

namespace tandem::http {

struct Limits {
  uint64_t header_bytes = 32 << 10;
  uint64_t body_bytes = 32 << 20;
  uint64_t all_bodies_bytes = 256 << 20;
  int connections = 4096;
  int descriptors_per_connection = 1;                       // A proxy needs a second one for each.
  Clock::duration read_timeout = std::chrono::seconds(60);  // This covers a whole request.
  // This runs while the client reads nothing.
  Clock::duration write_timeout = std::chrono::seconds(60);
  // This exceeds the minute for which load balancers commonly keep an idle connection.
  Clock::duration keep_alive_timeout = std::chrono::seconds(75);
};

}  // namespace tandem::http
