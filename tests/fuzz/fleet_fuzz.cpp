#include "fleet/fleet_file.h"
#include "fleet/plan.h"
#include "fuzz/model_checks.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  fuzz::passes_or_names("f.toml", [&] {
    const fleet::Fleet fleet =
        fleet::parse_fleet({reinterpret_cast<const char*>(data), size}, "f.toml");
    const fleet::Plan plan = fleet::make_plan(fleet);
    for (const fleet::Profile& profile : fleet.profiles) {
      for (const fleet::Need& need : profile.needs) {
        const auto planned =
            std::ranges::count(plan.workers, need.kind, &fleet::PlannedWorker::kind);
        fuzz::require(planned >= need.count, "the pool serves every profile");
      }
    }
  });
  return 0;
}
