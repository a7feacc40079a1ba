#pragma once

#include <string>
#include <vector>

#include "base/machine.h"
#include "fleet/fleet.h"

namespace tandem::fleet {

// The hardware that a fleet may use on this machine.
struct Hardware {
  std::vector<Core> cores;
  std::vector<std::string> gpus;  // As CUDA_VISIBLE_DEVICES names them.
  Resources total;
};

// GPUs are counted with nvidia-smi, because CUDA, once started, would not survive a fork. If that
// program fails, or is silent for 10 s, there are no GPUs.
Hardware find_hardware(bool with_gpus);

}  // namespace tandem::fleet
