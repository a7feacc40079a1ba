#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace tandem {

// The NUMA nodes in which this process has cores, numbered from 0.
class NumaNodes {
 public:
  virtual ~NumaNodes() = default;

  [[nodiscard]] virtual std::vector<int> cores() const = 0;  // A count for each node.

  // Both are requests, which a system may refuse.
  virtual void bind_this_thread(int node) const = 0;
  virtual void place(std::span<std::byte> untouched, int node) const = 0;
};

// Asks hwloc, and returns null unless there are several.
std::unique_ptr<NumaNodes> find_numa_nodes();

}  // namespace tandem
