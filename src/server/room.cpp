#include "server/room.h"

#include <algorithm>

namespace tandem::server {

std::vector<size_t> choose_leavers(std::vector<Tenant> tenants, uint64_t lacking) {
  std::ranges::sort(tenants, {},
                    [](const Tenant& each) { return std::pair(each.busy, each.last_use); });
  uint64_t freed = 0;
  size_t count = 0;
  while (freed < lacking) freed += tenants.at(count++).bytes;

  // A large one that has to go may leave enough room for the small ones before it.
  std::vector<size_t> leavers;
  while (count-- > 0) {
    if (freed - tenants[count].bytes >= lacking) {
      freed -= tenants[count].bytes;
    } else {
      leavers.push_back(tenants[count].index);
    }
  }
  return leavers;
}

}  // namespace tandem::server
