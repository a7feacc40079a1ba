#include "runtime/exec/arena.h"

#include <algorithm>

namespace tandem {
namespace {

// A value, from the node that writes it to the last that reads it.
struct Tenant {
  ValueId id;
  size_t first;
  size_t last;
  int64_t bytes;
  int64_t offset = 0;
};

std::vector<Tenant> tenants_of(const Program& program, int max_rows) {
  std::vector<size_t> last(program.values.size(), program.nodes.size());
  const auto dying = program.last_uses();
  for (size_t index = 0; index < dying.size(); ++index) {
    for (const ValueId dead : dying[index]) last[dead] = index;
  }
  std::vector<Tenant> tenants;
  const auto add = [&](ValueId id, size_t first) {
    if (id == kNoValue) return;
    // The extra line keeps the rows of different values out of the same cache sets.
    tenants.push_back({id, first, last[id], round_up(program.values[id].bytes(max_rows), 64) + 64});
  };
  for (const ValueId input : program.inputs) add(input, 0);
  for (size_t index = 0; index < program.nodes.size(); ++index) {
    for (const ValueId output : program.nodes[index].outputs) add(output, index);
  }
  return tenants;
}

}  // namespace

// The largest go first, each into the lowest gap that is free for all its life.
ArenaLayout place_by_lifetime(const Program& program, int max_rows) {
  std::vector<Tenant> waiting = tenants_of(program, max_rows);
  std::ranges::sort(waiting, {},
                    [](const Tenant& each) { return std::pair(-each.bytes, each.id); });
  ArenaLayout layout{std::vector<int64_t>(program.values.size()), 0};
  std::vector<Tenant> placed;  // By offset.
  for (Tenant tenant : waiting) {
    for (const Tenant& other : placed) {
      if (other.offset >= tenant.offset + tenant.bytes) break;
      if (other.first <= tenant.last && tenant.first <= other.last) {
        tenant.offset = std::max(tenant.offset, other.offset + other.bytes);
      }
    }
    placed.insert(std::ranges::upper_bound(placed, tenant.offset, {}, &Tenant::offset), tenant);
    layout.offsets[tenant.id] = tenant.offset;
    layout.bytes = std::max(layout.bytes, tenant.offset + tenant.bytes);
  }
  return layout;
}

}  // namespace tandem
