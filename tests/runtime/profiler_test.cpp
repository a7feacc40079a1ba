#include "runtime/profile/profiler.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "json/value.h"
#include "runtime/profile/profiler_config.h"
#include "runtime/profile/trace_profiler.h"
#include "support/errors.h"
#include "support/files.h"

namespace tandem {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// Writes a recording as "<", the labels of its steps, and ">".
class LoggingProfiler final : public Profiler {
 public:
  LoggingProfiler() : Profiler({}) {}

  void run(std::string_view labels) {
    for (const char label : labels) const Step step(this, [&] { return std::string{label}; });
  }

  std::string log;

 private:
  void begin_recording() override { log += "<"; }
  Files end_recording(const std::string& /*file_prefix*/) override {
    log += ">";
    return {};
  }
  void begin_step(std::string label) override { label_ = std::move(label); }
  void end_step() override { log += label_; }

  std::string label_;
};

TEST(Profiler, RecordsOnlyBetweenAStartAndAStopAndIgnoresRepeats) {
  LoggingProfiler profiler;
  profiler.stop();
  profiler.run("a");
  profiler.start({});
  profiler.run("b");
  profiler.start({});
  profiler.run("c");
  profiler.stop();
  profiler.stop();
  profiler.run("d");
  EXPECT_EQ(profiler.log, "<bc>");
}

TEST(Profiler, PassesOverTheDelayAndStopsItselfAtTheMost) {
  LoggingProfiler profiler;
  profiler.start({.delay_steps = 2, .max_steps = 3});
  profiler.run("abcdefg");
  profiler.start({.delay_steps = 5});
  profiler.run("h");
  profiler.stop();
  profiler.start({.max_steps = 1});
  profiler.run("ij");
  EXPECT_EQ(profiler.log, "<cde><i>");
}

TEST(Profiler, AStepThatAStopInterruptsJoinsNoRecording) {
  LoggingProfiler profiler;
  profiler.start({});
  {
    const Profiler::Step step(&profiler, [] { return "x"; });
    profiler.stop();
    profiler.start({});
  }
  profiler.run("a");
  EXPECT_EQ(profiler.log, "<><a");
}

TEST(Profiler, WithNoneAStepMakesNoLabel) {
  int labels = 0;
  const Profiler::Step step(nullptr, [&] { return std::to_string(++labels); });
  EXPECT_EQ(labels, 0);
}

// Returns the names of the makers that ran.
std::string makers_called(std::string_view json) {
  std::string called;
  const auto maker = [&](const char* name) {
    return [&, name](const ProfilerConfig& /*config*/) {
      called += name;
      return std::make_unique<LoggingProfiler>();
    };
  };
  const auto profiler = make_profiler(parse_profiler_config(json), {maker("trace"), maker("cuda")});
  EXPECT_EQ(profiler == nullptr, called.empty());
  return called;
}

TEST(ProfilerChoice, ConstructsOnlyTheKindThatIsNamed) {
  EXPECT_EQ(makers_called(R"({"profiler": "cuda"})"), "cuda");
  EXPECT_EQ(makers_called(R"({"profiler": "trace", "dir": "d"})"), "trace");
  EXPECT_EQ(makers_called(R"({"profiler": "torch", "torch_profiler_dir": "d",
                              "torch_profiler_with_stack": false})"),
            "trace");
  EXPECT_EQ(makers_called(R"({"profiler": null})"), "");
  EXPECT_EQ(makers_called("{}"), "");
}

TEST(ProfilerChoice, RefusesWhatItWouldNotHonour) {
  for (const auto& [json, cause] : std::map<std::string, std::string>{
           {R"({"profiler": "proton"})", R"("trace" or "cuda")"},
           {R"({"profiler": "trace"})", R"(needs a "dir")"},
           {R"({"profiler": "cuda", "dir": "d"})", "nothing else takes one"},
           {R"({"dir": "d"})", "nothing else takes one"},
           {R"({"profiler": "cuda", "max_iterations": -1})", "0 or more"},
           {R"({"profiler": "cuda", "profile_prefix": "../x"})", "letters, digits"},
           {R"({"profiler": "cuda", "with_stack": true})", "with_stack"},
           {"trace", "not valid JSON"},
           {"[]", "a JSON object"}}) {
    EXPECT_THAT(testing::error_of<UsageError>([&] { parse_profiler_config(json); }),
                HasSubstr(cause));
  }
}

TEST(TraceProfiler, AFullTraceStaysValidAndTheTableCountsEveryStep) {
  const testing::TempDir folder;
  TraceProfiler profiler(folder.path(), {}, 6);
  profiler.start({});
  for (int i = 0; i < 4; ++i) {
    const Profiler::Step step(&profiler, [] { return "step"; });
    const auto now = OpRun::Clock::now();
    using std::chrono::milliseconds;
    const OpRun::Interval threads[] = {{now, now + milliseconds(2)}, {now, now + milliseconds(1)}};
    profiler.add_op({"linear", 1, true, 4e6, 10e6, threads});
  }
  const Profiler::Files files = profiler.stop();
  ASSERT_EQ(files.size(), 2);
  const auto events = JsonValue::read(files[0])["traceEvents"].items();
  EXPECT_EQ(std::ranges::count(events, "X", [](auto& event) { return event["ph"].text(); }), 6);
  EXPECT_THAT(read_file(files[1], 4096), ContainsRegex("linear +1 +4 +8.00.* 2.0 +5.0 +75%"));
}

}  // namespace
}  // namespace tandem
