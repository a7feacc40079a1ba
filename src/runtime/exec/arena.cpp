#include "runtime/exec/arena.h"

#include <algorithm>

namespace tandem {
namespace {

// A value lives from the node that writes it to the last node that reads it.
struct LiveRange {
  ValueId id;
  size_t first;
  size_t last;
  int64_t bytes;
  int64_t offset = 0;
};

std::vector<LiveRange> live_ranges(const Program& program, int max_rows) {
  std::vector<size_t> last(program.values.size(), program.nodes.size());
  const auto dying = program.last_uses();
  for (size_t index = 0; index < dying.size(); ++index) {
    for (const ValueId dead : dying[index]) last[dead] = index;
  }
  std::vector<LiveRange> ranges;
  const auto add = [&](ValueId id, size_t first) {
    if (id == kNoValue) return;
    // The extra cache line keeps the rows of different values out of the same cache sets.
    ranges.push_back({id, first, last[id], round_up(program.values[id].bytes(max_rows), 64) + 64});
  };
  for (const ValueId input : program.inputs) add(input, 0);
  for (size_t index = 0; index < program.nodes.size(); ++index) {
    for (const ValueId output : program.nodes[index].outputs) add(output, index);
  }
  return ranges;
}

}  // namespace

// Places the largest values first, each in the lowest gap that is free for its whole lifetime.
ArenaLayout place_by_lifetime(const Program& program, int max_rows) {
  std::vector<LiveRange> waiting = live_ranges(program, max_rows);
  std::ranges::sort(waiting, {},
                    [](const LiveRange& each) { return std::pair(-each.bytes, each.id); });
  ArenaLayout layout{std::vector<int64_t>(program.values.size()), 0};
  std::vector<LiveRange> placed;  // Sorted by offset.
  for (LiveRange range : waiting) {
    for (const LiveRange& other : placed) {
      if (other.offset >= range.offset + range.bytes) break;
      if (other.first <= range.last && range.first <= other.last) {
        range.offset = std::max(range.offset, other.offset + other.bytes);
      }
    }
    placed.insert(std::ranges::upper_bound(placed, range.offset, {}, &LiveRange::offset), range);
    layout.offsets[range.id] = range.offset;
    layout.bytes = std::max(layout.bytes, range.offset + range.bytes);
  }
  return layout;
}

}  // namespace tandem
