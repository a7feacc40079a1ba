#include "fleet/fleet_file.h"

#include <gmock/gmock.h>

#include "support/errors.h"

namespace tandem::fleet {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string fault_in(const std::string& toml) {
  return testing::error_of([&] { return parse_fleet(toml, "f.toml"); });
}

TEST(FleetFile, NamesTheLineOfABadEntry) {
  for (const auto& [entry, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {"{wrokers = 1}", "'wrokers' is no key here. Use one of: model, backend, workers"},
           {"{model = 'other'}", "no model 'other'"},
           {"{backend = 'htp'}", "no back end 'htp'"},
           {"{workers = -1}", "'workers' must be a whole number from 0"},
           {"{backend = 'pd', prefill = -2}", "'prefill' must be"},
           {"{decode = 1.5}", "'decode' must be"},
           {"{workers = '2'}", "'workers' must be"},
           {"{backend = 'pd', decode = 0}", "needs a prefill and a decode worker"},
           {"{backend = 'pd', workers = 2}", "an entry of its own"},
           {"{workers = 1024}", "over 1024 workers"},
           {"{workers = 512, tp = 2}", "over 1024 workers, counting each rank"},
           {"{tp = 0}", "'tp' must be a whole number from 1 to 64"},
           {"{url = 'http://a'}", "'url' is no key"},
           {"{backend = 'openai'}", "has no 'url'"},
           {"{backend = 'openai', url = 'ftp://a'}", "http"},
           {"'m'", "must be a table"},
           {"{workers = }", "A fleet file is TOML"}}) {
    EXPECT_THAT(fault_in("[models.m]\nsource = 's'\n[[profiles]]\nname = 'p'\nserve = [{},\n" +
                         entry + "]"),
                AllOf(StartsWith("f.toml, line 6: "), HasSubstr(cause)));
  }
}

TEST(FleetFile, NamesTheLineOfAnyOtherFault) {
  for (const auto& [toml, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {"\n\ndefault_modle = 'm'", "'default_modle' is no key"},
           {"\n\ndefault_model = 'x'\n[models.m]\nsource = 's'", "no model 'x'"},
           {"\n\nversion = 2", "reads version 1"},
           {"\n\n[models.m]\ncores = 1", "has no 'source'"},
           {"[models.m]\nsource = 's'\ncores = -1", "'cores' must be"},
           {"[models.m]\nsource = 's'\ntp = '2'", "'tp' must be"},
           {"[models.m]\nsource = 's'\nmemory = 'lots'", "'memory' takes a size"},
           {"[[profiles]]\nname = 'p'\nserv = []", "'serv' is no key"},
           {"\n[[profiles]]\nname = \"a\\nb\"", "no control character"},
           {"profiles = [\n{name = 'p'},\n{name = 'p'}]", "two profiles"},
           {"\n\na = " + std::string(100'000, '['), "depth"},
           {"\n\n" + std::string(100'000, '.'), "over 256 dots"}}) {
    EXPECT_THAT(fault_in(toml), AllOf(StartsWith("f.toml, line 3: "), HasSubstr(cause)));
  }
}

TEST(FleetFile, TakesTheFirstModelAsTheDefault) {
  const Fleet fleet = parse_fleet("[models.z]\nsource = 's'\n[models.a]\nsource = 's'", "f");
  EXPECT_EQ(fleet.profiles.at(0).needs.at(0).kind.model, "z");
}

TEST(FleetFile, PassesAModelsOtherKeysToItsWorkers) {
  const Fleet fleet = parse_fleet(
      "[models.m]\nsource = 's'\ncores = 3\nmax_model_len = 99\nkv = 'q8'\n"
      "override-generation-config = {top_k = 2}",
      "f");
  EXPECT_THAT(
      serve_words(fleet.models.at(0), Role::decode),
      ElementsAre("serve", "s", "--max-model-len=99", "--kv=q8",
                  R"(--override-generation-config={ "top_k" : 2 })", "--served-model-name=m",
                  "--history=memory", "--threads=3", "--role=decode"));
}

TEST(FleetFile, GivesEachRankTheModelsCoresAndTheNumberOfRanks) {
  const Fleet fleet = parse_fleet("[models.m]\nsource = 's'\ncores = 3\ntp = 2", "f");
  EXPECT_THAT(serve_words(fleet.model(fleet.profiles.at(0).needs.at(0).kind), Role::regular),
              ElementsAre("serve", "s", "--served-model-name=m", "--history=memory", "--threads=3",
                          "--tensor-parallel-size=2"));
}

}  // namespace
}  // namespace tandem::fleet
