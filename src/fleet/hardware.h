#pragma once

#include <string>
#include <vector>

#include "base/machine.h"
#include "fleet/fleet.h"

namespace tandem::fleet {

// What a fleet may use here.
struct Hardware {
  std::vector<Core> cores;
  std::vector<std::string> gpus;  // As CUDA_VISIBLE_DEVICES names them.
  Resources total;
};

// GPUs are counted by nvidia-smi, since CUDA, once started, would not survive a fork. If that
// fails, or is silent for 10 s, there are none.
Hardware find_hardware(bool with_gpus);

}  // namespace tandem::fleet
