#include "worker/pool/eviction.h"

#include <algorithm>

namespace tandem::worker {

std::vector<size_t> choose_evictions(std::vector<ResidentModel> residents, uint64_t lacking) {
  std::ranges::sort(residents, {},
                    [](const ResidentModel& each) { return std::pair(each.busy, each.last_use); });
  uint64_t freed = 0;
  size_t count = 0;
  while (freed < lacking) freed += residents.at(count++).bytes;

  // A large model that must be evicted may free enough memory to spare the small ones before it.
  std::vector<size_t> evictions;
  while (count-- > 0) {
    if (freed - residents[count].bytes >= lacking) {
      freed -= residents[count].bytes;
    } else {
      evictions.push_back(residents[count].index);
    }
  }
  return evictions;
}

}  // namespace tandem::worker
