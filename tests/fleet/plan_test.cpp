#include "fleet/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <map>
#include <set>

#include "fleet/fleet_file.h"
#include "support/errors.h"

namespace tandem::fleet {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using testing::error_of;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Texts = std::vector<std::string>;

constexpr const char* kModels = R"(default_model = "b"
[models.a]
source = "owner/a"
cores = 2
memory = "1G"
[models.b]
source = "owner/b"
[models.g]
source = "owner/g"
gpus = 2
[models.t]
source = "owner/t"
cores = 3
gpus = 1
memory = "1G"
tp = 2
)";

// Each text is a profile's entries. The profiles are p0, p1 and so on.
Fleet fleet_of(const Texts& profiles) {
  std::string toml = kModels;
  for (size_t i = 0; i < profiles.size(); ++i) {
    toml += fmt::format("[[profiles]]\nname = 'p{}'\nserve = [{}]\n", i, profiles[i]);
  }
  return parse_fleet(toml, "fleet.toml");
}

// A worker that starts on demand has a question mark.
Texts pool_of(const Texts& profiles) {
  Texts names;
  for (const PlannedWorker& worker : make_plan(fleet_of(profiles)).workers) {
    names.push_back(worker.name() + (worker.on_demand ? "?" : ""));
  }
  return names;
}

TEST(Plan, HoldsTheLargestCountOfEachKindAndNotTheSum) {
  EXPECT_THAT(pool_of({"{workers = 2}", "{workers = 3}", "{workers = 1}"}),
              ElementsAre("b/http/regular/0", "b/http/regular/1", "b/http/regular/2"));
}

TEST(Plan, AddsUpTheEntriesOfOneProfile) {
  EXPECT_THAT(pool_of({"{}, {}"}), ElementsAre("b/http/regular/0", "b/http/regular/1"));
}

TEST(Plan, ListsKindsAsFirstSeenAndIndexesEachFromZero) {
  EXPECT_THAT(
      pool_of({"{backend = 'grpc'}", "{model = 'a'}, {}", "{backend = 'grpc', workers = 2}"}),
      ElementsAre("b/grpc/regular/0", "b/grpc/regular/1", "a/http/regular/0", "b/http/regular/0"));
}

TEST(Plan, GivesABareEntryOneHttpWorkerOfTheDefaultModel) {
  EXPECT_THAT(pool_of({"{}"}), ElementsAre("b/http/regular/0"));
}

TEST(Plan, GivesPdOneOfEachRoleUnlessCounted) {
  EXPECT_THAT(pool_of({"{backend = 'pd'}"}), ElementsAre("b/http/prefill/0", "b/http/decode/0"));
  EXPECT_THAT(pool_of({"{backend = 'pd', decode = 2}"}),
              ElementsAre("b/http/prefill/0", "b/http/decode/0", "b/http/decode/1"));
}

TEST(Plan, SplitsAnHttpOrGrpcEntryThatCountsRoles) {
  EXPECT_THAT(pool_of({"{backend = 'grpc', prefill = 1, decode = 1}", "{decode = 1}"}),
              ElementsAre("b/grpc/prefill/0", "b/grpc/decode/0", "b/http/decode/0"));
}

TEST(Plan, NeedsNoWorkerForAnOutsideServer) {
  EXPECT_THAT(pool_of({"{backend = 'openai', url = 'https://api.example.com/v1'}"}), IsEmpty());
}

TEST(Plan, GivesAFileThatNeedsNothingOneWorker) {
  for (const Texts& profiles : {Texts{}, Texts{""}, Texts{"{model = 'a', workers = 0}", ""}}) {
    EXPECT_THAT(pool_of(profiles), ElementsAre("b/http/regular/0"));
    EXPECT_TRUE(make_plan(fleet_of(profiles)).workers[0].serves(fleet_of(profiles).profiles[0]));
  }
  EXPECT_THAT(pool_of({"", "{model = 'a'}"}), ElementsAre("a/http/regular/0"));
}

TEST(Plan, DefersRegularWorkersOnlyOfAModelWhoseFirstNeedIsSplit) {
  EXPECT_THAT(
      pool_of({"{backend = 'pd'}", "{backend = 'grpc'}, {model = 'a'}"}),
      ElementsAre("b/http/prefill/0", "b/http/decode/0", "b/grpc/regular/0?", "a/http/regular/0"));
  EXPECT_THAT(pool_of({"{}", "{backend = 'pd'}"}),
              ElementsAre("b/http/regular/0", "b/http/prefill/0", "b/http/decode/0"));
}

TEST(Plan, PeaksAtTheProfileWhoseWorkersTakeMost) {
  const Plan plan =
      make_plan(fleet_of({"{model = 'a'}", "{model = 'a', prefill = 1, decode = 2}"}));
  EXPECT_EQ(plan.peak_profile, "p1");
  EXPECT_EQ(plan.peak, (Resources{.cores = 6, .memory = uint64_t{3} << 30}));
  EXPECT_EQ(make_plan(fleet_of({"{model = 'a'}", "{model = 'g', workers = 2}"})).peak.gpus, 4);
}

TEST(Plan, KeepsWorkersWithDifferentNumbersOfRanksApart) {
  EXPECT_THAT(pool_of({"{model = 't'}", "{model = 't', tp = 1}, {model = 't', tp = 2}, {tp = 3}"}),
              ElementsAre("t/http/regular/tp2/0", "t/http/regular/0", "b/http/regular/tp3/0"));
}

TEST(Plan, CountsTheDevicesOfEveryRank) {
  EXPECT_EQ(make_plan(fleet_of({"{model = 't', workers = 2}, {model = 't', tp = 3}"})).peak,
            (Resources{.gpus = 7, .cores = 21, .memory = uint64_t{7} << 30}));
}

TEST(ResourceCheck, AsksOnlyThatEachProfileFitsAndNotThePool) {
  const Fleet fleet = fleet_of({"{model = 'a'}", "{model = 'a', backend = 'grpc'}"});
  EXPECT_NO_THROW(check_resources(fleet, {.cores = 2, .memory = uint64_t{1} << 30}));
}

TEST(ResourceCheck, NamesTheLargestProfileItsNeedsTheMachineAndTheWaysOut) {
  const Fleet fleet = fleet_of({"{model = 'a', workers = 2}", "{model = 'a', workers = 3}"});
  EXPECT_THAT(error_of([&] { check_resources(fleet, {.cores = 1, .memory = uint64_t{8} << 30}); }),
              AllOf(HasSubstr("'p1' needs 6 cores, 0 GPUs and 3.0 GiB"),
                    HasSubstr("has 1 core, 0 GPUs and 8.0 GiB"), HasSubstr("fewer"),
                    HasSubstr("--skip-resource-check"), HasSubstr("TANDEM_SKIP_RESOURCE_CHECK")));
}

TEST(ResourceCheck, FindsAShortageOfAnyKindInAProfileThatIsNotThePeak) {
  const Fleet fleet = fleet_of({"{model = 'g'}", "{model = 'a'}"});
  const auto error_on = [&](Resources machine) {
    return error_of([&] { check_resources(fleet, machine); });
  };
  EXPECT_THAT(error_on({.gpus = 1, .cores = 2, .memory = 1 << 30}), HasSubstr("'p0'"));
  EXPECT_THAT(error_on({.gpus = 2, .cores = 1, .memory = 1 << 30}), HasSubstr("'p1'"));
  EXPECT_THAT(error_on({.gpus = 2, .cores = 2, .memory = 1 << 29}), HasSubstr("'p1'"));
}

using Demand = std::map<std::string, int>;  // By "model/mode/role".

int any(int lowest, int highest) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(lowest, highest + 1));
}

// Writes an entry, and adds what it stands for to `demand`.
std::string any_entry(Demand& demand) {
  const std::string named = Texts{"", "a", "b", "g"}[any(0, 3)];
  const std::string backend = Texts{"http", "grpc", "pd", "openai"}[any(0, 3)];
  std::string entry = fmt::format("{{backend = '{}'", backend);
  if (!named.empty()) entry += fmt::format(", model = '{}'", named);
  const auto count = [&](const char* key, const char* role, int usual) {
    const int given = any(0, 4);
    if (given > 0) entry += fmt::format(", {} = {}", key, given);
    const int workers = given > 0 ? given : usual;
    const char* mode = backend == "grpc" ? "grpc" : "http";
    if (workers > 0)
      demand[fmt::format("{}/{}/{}", named.empty() ? "b" : named, mode, role)] += workers;
    return workers;
  };
  if (backend == "openai") return entry + ", url = 'http://outside.example'}";
  const int usual = backend == "pd" ? 1 : 0;
  const bool may_split = backend == "pd" || any(0, 1) == 1;
  if (!may_split || count("prefill", "prefill", usual) + count("decode", "decode", usual) == 0) {
    count("workers", "regular", 1);
  }
  return entry + "}";
}

TEST(Plan, ServesEveryProfileFromAPoolWithNoWorkerToSpare) {
  ::setenv("RC_PARAMS", "seed=1 max_success=300", /*replace=*/0);
  EXPECT_TRUE(rc::check([] {
    std::vector<Demand> demands(any(1, 6));
    Texts profiles;
    for (Demand& demand : demands) {
      Texts entries(any(1, 4));
      for (std::string& entry : entries) entry = any_entry(demand);
      profiles.push_back(fmt::to_string(fmt::join(entries, ", ")));
    }
    const Fleet fleet = fleet_of(profiles);
    const Plan plan = make_plan(fleet);
    std::set<std::string> used;
    for (size_t i = 0; i < demands.size(); ++i) {
      Demand served;
      for (const PlannedWorker& worker : plan.workers) {
        if (!worker.serves(fleet.profiles[i])) continue;
        ++served[worker.name().substr(0, worker.name().rfind('/'))];
        used.insert(worker.name());
      }
      RC_ASSERT(served == demands[i]);
    }
    RC_ASSERT(used.size() == plan.workers.size());
  }));
}

}  // namespace
}  // namespace tandem::fleet
