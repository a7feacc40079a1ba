#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tandem {

struct Core {
  int node = 0;           // The NUMA node.
  std::vector<int> cpus;  // Its hardware threads.
};

// Returns the cores' hardware threads, in ascending order.
std::vector<int> cpus_of(const std::vector<Core>& cores);

// What this process may really use, which in a container is less than the host has.
struct Machine {
  std::string cpu_name;
  int logical_cpus = 1;             // The count within the affinity mask.
  std::vector<Core> cores;          // The physical cores within the affinity mask.
  std::optional<double> cpu_quota;  // The cgroup's quota, in CPUs.
  uint64_t memory_bytes = 0;        // The smaller of the host's memory and the cgroup's limit.

  // Returns one thread per physical core, but no more than a share of the CPU quota.
  [[nodiscard]] int default_threads(int processes = 1) const;
};

const Machine& this_machine();

// Reads `root`/proc and `root`/sys, for a process that may run on `cpus`.
Machine read_machine(const std::filesystem::path& root, const std::vector<int>& cpus);

}  // namespace tandem
