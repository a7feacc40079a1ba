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
  int descriptors_per_connection = 1;                        // A proxy opens another for each.
  Clock::duration read_timeout = std::chrono::seconds(60);   // For a whole request.
  Clock::duration write_timeout = std::chrono::seconds(60);  // With no byte taken by the client.
  // Longer than the minute for which load balancers commonly keep an idle connection.
  Clock::duration keep_alive_timeout = std::chrono::seconds(75);
};

}  // namespace tandem::http
