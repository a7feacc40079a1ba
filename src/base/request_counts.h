#pragma once

namespace tandem {

struct RequestCounts {
  int running = 0;
  int waiting = 0;
};

}  // namespace tandem
