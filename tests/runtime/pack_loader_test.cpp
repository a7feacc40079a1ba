#include "runtime/packs/pack_loader.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "runtime/graph/ops.h"
#include "runtime/packs/self_test.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/random_model.h"

namespace tandem {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::filesystem::path odd_file(const std::string& name) {
  return std::filesystem::path(TANDEM_ODD_PACKS) / ("libtandem-pack-" + name + ".so");
}

// Loads the portable pack and one other.
std::vector<PackReport> with_portable(const std::string& name, const std::filesystem::path& file) {
  return {{"portable", PackState::available, "", {}, portable_pack()}, load_pack(name, file)};
}

// Checks that the pack is skipped by default, and is an error when it is asked for.
void expect_refused(const std::string& name, const std::filesystem::path& file, PackState state,
                    const std::string& reason) {
  std::vector<PackReport> reports = with_portable(name, file);
  EXPECT_EQ(reports[1].state, state);
  EXPECT_THAT(reports[1].reason, HasSubstr(reason));
  EXPECT_EQ(choose_packs(reports, std::nullopt), PackList{portable_pack()});
  EXPECT_THAT(testing::error_of([&] { return choose_packs(reports, name); }),
              AllOf(HasSubstr(name), HasSubstr(std::string(state_name(state))), HasSubstr(reason)));
}

void expect_refused(const std::string& name, PackState state, const std::string& reason) {
  expect_refused(name, odd_file(name), state, reason);
}

std::string loader_error(const std::filesystem::path& file) {
  return ::dlopen(file.c_str(), RTLD_NOW) == nullptr ? ::dlerror() : "it loads";
}

TEST(PackLoader, StopsAtAnUnsupportedCpuBeforeAnyOtherCodeRuns) {
  expect_refused("unsupported", PackState::unsupported, "this CPU lacks AVX-4096");
}

TEST(PackLoader, GivesTheLoadersOwnErrorForAFileThatWillNotLoad) {
  testing::TempDir folder;
  for (const auto& file : {odd_file("unresolved"), folder.path() / "absent.so",
                           folder.write("text.so", std::string(200, 'x'))}) {
    EXPECT_EQ(load_pack("odd", file).reason, loader_error(file));
    expect_refused("odd", file, PackState::missing, loader_error(file));
  }
}

TEST(PackLoader, SurvivesALibraryThatWasCutShort) {
  testing::TempDir folder;
  const std::string whole = read_file(TANDEM_PORTABLE_FILE, size_t{1} << 30);
  expect_refused("cut", folder.write("cut.so", whole.substr(0, 30000)), PackState::missing,
                 "cut short");
}

TEST(PackLoader, DisablesAPackWhoseProbeFails) {
  expect_refused("probe_fails", PackState::disabled, "the argument is not a tensor");
}

TEST(PackLoader, DisablesAPackWhoseProbeMiscounts) {
  expect_refused("probe_miscounts", PackState::disabled, "counted 1 elements in a tensor of 3");
}

TEST(PackLoader, DisablesAPackWithoutAUsableTable) {
  expect_refused("no_table", PackState::disabled, "does not export tandem_pack_get");
  expect_refused("other_abi", PackState::disabled, "ABI version 2");
  expect_refused("renamed", odd_file("no_probe"), PackState::disabled, "holds the pack 'no_probe'");
}

TEST(PackLoader, RunsNothingOnADeviceThatItCannotUseSafely) {
  expect_refused("other_device", PackState::unsupported, "kind of device");
  expect_refused("gpu_with_cpu_numerics", PackState::disabled, "numerics of the CPU packs");
}

TEST(PackLoader, TakesAPackWithoutAProbeAsCompatible) {
  std::vector<PackReport> reports = with_portable("no_probe", odd_file("no_probe"));
  EXPECT_EQ(choose_packs(reports, std::nullopt).front()->name(), "no_probe");
  EXPECT_EQ(reports[0].state, PackState::available);
  EXPECT_EQ(reports[1].state, PackState::active);
}

TEST(PackLoader, LoadsAPackFromBeforeTheTableGrewForGpus) {
  const PackReport report = load_pack("no_probe", odd_file("no_probe"));
  ASSERT_EQ(report.state, PackState::available) << report.reason;
  EXPECT_FALSE(report.pack->describe_device().has_value());
}

TEST(PackLoader, DisablesAPackThatIsWrongInOneBitAndNamesTheOp) {
  expect_refused("wrong_rope", PackState::disabled, "'rope' op disagrees");
}

TEST(PackLoader, DisablesAPackThatIsWrongInOneLayout) {
  expect_refused("wrong_layout", PackState::disabled, "'linear' op disagrees");
}

TEST(PackLoader, DisablesAPackThatIsWrongOnlyWhenItMergesSpansInDecoding) {
  expect_refused("wrong_merge", PackState::disabled, "'attention' op disagrees");
}

TEST(PackLoader, AllowsOtherNumericsAToleranceButNeverMixesOrPrefersThem) {
  std::vector<PackReport> reports = with_portable("own_numerics", odd_file("own_numerics"));
  ASSERT_EQ(reports[1].state, PackState::available) << reports[1].reason;
  EXPECT_EQ(choose_packs(reports, std::nullopt), PackList{portable_pack()});
  EXPECT_EQ(choose_packs(reports, "own_numerics"), PackList{reports[1].pack});
  expect_refused("own_numerics_wrong", PackState::disabled, "'norm' op disagrees");
}

TEST(PackLoader, NamesTheUsablePacksWhenAnUnknownOneIsAskedFor) {
  std::vector<PackReport> reports = with_portable("no_probe", odd_file("no_probe"));
  EXPECT_THAT(testing::error_of([&] { return choose_packs(reports, "sve"); }),
              AllOf(HasSubstr("libtandem-pack-sve.so"), HasSubstr("portable, no_probe")));
}

// The partial pack has only norms, and aborts if one runs on a thread of the pool.
TEST(PackLoader, OpsThatAPackLacksFallToTheNextWithTheSameBits) {
  std::vector<PackReport> reports = with_portable("partial", odd_file("partial"));
  ThreadPool pool(3);
  const Device mixed{choose_packs(reports, std::nullopt), &pool};
  const Device plain{{portable_pack()}, &pool};
  const Pack& partial = *mixed.packs.front();
  ASSERT_EQ(partial.name(), "partial");
  EXPECT_EQ(partial.api().synchronize, nullptr);

  testing::Dice dice(1);
  const std::vector<TokenId> tokens = testing::random_tokens(dice, 100);
  const uint64_t before = partial.ops_run();
  const testing::RandomModel model(1, mixed);
  EXPECT_EQ(run_tokens(model, mixed, tokens, {.replay = true}).bits,
            run_tokens(testing::RandomModel(1, plain), plain, tokens, {}).bits);
  const Program program = fuse(lower(model.graph, model.graph.result(Capability::logits)));
  EXPECT_EQ(partial.ops_run() - before,
            std::ranges::count(program.nodes, TANDEM_OP_NORM, &Node::kind));
}

TEST(SelfTest, RunsEveryOp) {
  const std::set<tandem_op_kind> tested = self_tested_ops();
  for (size_t row = 0; row < all_ops().size(); ++row) {
    EXPECT_TRUE(tested.contains(static_cast<tandem_op_kind>(TANDEM_OP_EMBED + row)))
        << all_ops()[row].name;
  }
}

}  // namespace
}  // namespace tandem
