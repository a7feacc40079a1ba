#include "runtime/split/neighbours.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/affinity.h"
#include "base/environment.h"
#include "base/hashing.h"

namespace tandem {
namespace {

struct Place {
  std::array<char, HOST_NAME_MAX + 1> host{};
  Digest cpus{};

  bool operator==(const Place&) const = default;
};

std::vector<Core> own_cores() { return read_machine("/", allowed_cpus()).cores; }

}  // namespace

void widen_default_binding(std::optional<int64_t> threads) {
  constexpr const char* kChoices[]{"OMPI_MCA_hwloc_base_binding_policy",
                                   "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set",
                                   "OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_orte_rankfile"};
  const bool is_chosen =
      std::ranges::any_of(kChoices, [](const char* name) { return environment(name).has_value(); });
  if (!is_chosen && threads != 1 && own_cores().size() == 1)
    CpuMask(allowed_cpus(::getppid())).bind();
}

std::vector<Core> part_of(std::vector<Core> cores, int index, int parts) {
  std::ranges::sort(cores, {},
                    [](const Core& core) { return std::pair(core.node, core.cpus.front()); });
  const auto first = std::ssize(cores) * index / parts;
  const auto end = std::max(std::ssize(cores) * (index + 1) / parts, first + 1);
  return {cores.begin() + first, cores.begin() + end};
}

int divide_host(Ranks& ranks) {
  std::vector<Place> places(ranks.size());
  Place& own = places[ranks.rank()];
  ::gethostname(own.host.data(), HOST_NAME_MAX);
  own.cpus = sha256({bytes_of(allowed_cpus())});
  std::vector<Ranks::Transfer> transfers;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank == ranks.rank()) continue;
    transfers.push_back(Ranks::Transfer::to(rank, std::as_bytes(std::span(&own, 1))));
    transfers.push_back(
        Ranks::Transfer::from(rank, std::as_writable_bytes(std::span(&places[rank], 1))));
  }
  ranks.transfer(Ranks::Channel::steps, transfers, Ranks::Wait::prompt);

  const auto earlier =
      static_cast<int>(std::count(places.begin(), places.begin() + ranks.rank(), own));
  CpuMask(cpus_of(part_of(own_cores(), earlier, static_cast<int>(std::ranges::count(places, own)))))
      .bind();
  return static_cast<int>(std::ranges::count(places, own.host, &Place::host));
}

}  // namespace tandem
