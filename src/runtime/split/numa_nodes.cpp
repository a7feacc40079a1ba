#include "runtime/split/numa_nodes.h"

#include <hwloc.h>

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"

namespace tandem {
namespace {

class HwlocNodes final : public NumaNodes {
 public:
  HwlocNodes() {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) == 0) topology_.reset(topology);
    if (!topology_ || hwloc_topology_load(topology) != 0)
      fail("cannot find the NUMA nodes: {}. Use --numa off.", errno_text(errno));
    std::vector<Core> unclaimed = this_machine().cores;
    // A node of memory alone, such as HBM, lists the cores of another, and so gets none.
    for (hwloc_obj_t node = nullptr;
         (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node)) != nullptr;) {
      Node found{node, Bitmap(hwloc_bitmap_alloc())};
      found.cores = static_cast<int>(std::erase_if(unclaimed, [&](const Core& core) {
        if (hwloc_bitmap_isset(node->cpuset, core.cpus.front()) == 0) return false;
        for (const int cpu : core.cpus) hwloc_bitmap_set(found.cpus.get(), cpu);
        return true;
      }));
      if (found.cores > 0) nodes_.push_back(std::move(found));
    }
  }

  [[nodiscard]] std::vector<int> cores() const override {
    std::vector<int> counts(nodes_.size());
    std::ranges::transform(nodes_, counts.begin(), &Node::cores);
    return counts;
  }

  void bind_this_thread(int node) const override {
    if (hwloc_set_cpubind(topology_.get(), nodes_[node].cpus.get(), HWLOC_CPUBIND_THREAD) != 0)
      log::debug("cannot bind a thread to NUMA node {}: {}", node, errno_text(errno));
  }

  // The binding is not strict, so a full node spills into another. Containers often forbid it, and
  // memory then goes to the node of the thread that first writes it.
  void place(std::span<std::byte> untouched, int node) const override {
    if (hwloc_set_area_membind(topology_.get(), untouched.data(), untouched.size(),
                               nodes_[node].object->nodeset, HWLOC_MEMBIND_BIND,
                               HWLOC_MEMBIND_BYNODESET) != 0) {
      log::debug("cannot place memory in NUMA node {}: {}", node, errno_text(errno));
    }
  }

 private:
  struct Free {
    void operator()(hwloc_bitmap_t bitmap) const { hwloc_bitmap_free(bitmap); }
    void operator()(hwloc_topology_t topology) const { hwloc_topology_destroy(topology); }
  };
  using Bitmap = std::unique_ptr<hwloc_bitmap_s, Free>;

  struct Node {
    hwloc_obj_t object;
    Bitmap cpus;  // Those that this process may use.
    int cores = 0;
  };

  std::unique_ptr<hwloc_topology, Free> topology_;
  std::vector<Node> nodes_;
};

}  // namespace

std::unique_ptr<NumaNodes> find_numa_nodes() {
  // hwloc loads its plugins as it starts, which most machines need not wait for.
  const std::vector<Core>& cores = this_machine().cores;
  if (std::ranges::count(cores, cores.front().node, &Core::node) == std::ssize(cores) &&
      !environment("HWLOC_SYNTHETIC")) {
    return nullptr;
  }
  auto nodes = std::make_unique<HwlocNodes>();
  return nodes->cores().size() > 1 ? std::move(nodes) : nullptr;
}

}  // namespace tandem
