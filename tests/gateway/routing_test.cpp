#include <gmock/gmock.h>

#include <deque>

#include "gateway/backends/json_scan.h"
#include "gateway/relay/resume_log.h"
#include "gateway/routing/breaker.h"
#include "gateway/routing/policy.h"

namespace tandem::gateway {
namespace {

using api::RequestSummary;
using ::testing::ElementsAre;

std::vector<uint64_t> keys_of(std::string_view prompt, const std::string& salt = "") {
  return api::prompt_keys({"model", salt, prompt, ""});
}

class Choice {
 public:
  Choice(const PolicyOptions& options, std::initializer_list<int> loads) : policy_(options, 1) {
    for (const int load : loads) {
      pointers_.push_back(&workers.emplace_back(
          Candidate{workers.size() + 1, PrefixMemory(options.remembered_bytes), load}));
    }
  }

  size_t operator()(std::string_view prompt = "", const std::string& salt = "") {
    const std::vector<uint64_t> keys = keys_of(prompt, salt);
    const size_t chosen = policy_.choose(pointers_, {keys, ""});
    workers[chosen].prefixes.remember(keys);
    return chosen;
  }

  std::deque<Candidate> workers;

 private:
  Policy policy_;
  std::vector<Candidate*> pointers_;
};

TEST(Policy, PowerOfTwoNeverTakesTheBusiest) {
  Choice choose({.name = "power_of_two"}, {1, 9, 2});
  std::vector<int> counts(3);
  for (int i = 0; i < 300; ++i) ++counts[choose()];
  EXPECT_THAT(counts, ElementsAre(::testing::Gt(170), 0, ::testing::Gt(70)));
}

TEST(Policy, CacheAwareFollowsAPrefixUntilTheLoadsAreFarApart) {
  Choice choose({.balance_absolute = 4}, {1, 0});
  const std::string start(640, 'a');
  EXPECT_EQ(choose(start), 1);
  choose.workers[1].load = 5;
  EXPECT_EQ(choose(start + std::string(640, 'b')), 1);
  EXPECT_EQ(choose(start, "salt"), 0) << "another salt shares nothing";
  EXPECT_EQ(choose(start.substr(0, 64) + std::string(640, 'c')), 0) << "too little is shared";
  choose.workers[1].load = 6;
  EXPECT_EQ(choose(start + std::string(640, 'b')), 0);
}

TEST(PrefixMemory, ForgetsOldPromptsWhenItIsFull) {
  PrefixMemory memory(6400);
  const auto keys = [](int scope) { return keys_of(std::string(640, 'a'), std::to_string(scope)); };
  memory.remember(keys(0));
  EXPECT_EQ(memory.match(keys(0)), 10);
  for (int scope = 1; scope <= 200; ++scope) memory.remember(keys(scope));
  EXPECT_EQ(memory.match(keys(0)), 0);
  EXPECT_EQ(memory.match(keys(200)), 10);
}

TEST(Policy, CacheAwareWeighsWhatWorkersHoldAgainstTheirQueues) {
  Choice choose({}, {0, 0});
  for (Candidate& worker : choose.workers) worker.publishes = true;
  const std::string start(6400, 'a');
  choose.workers[1].prefixes.remember(keys_of(start));
  choose.workers[1].load = 10;
  EXPECT_EQ(choose(start + std::string(64000, 'b')), 1) << "a tenth of a long prompt is worth it";
  EXPECT_EQ(choose(start.substr(0, 640)), 0) << "the whole of a short one is not";
  choose.workers[1].backlog = 1000;
  EXPECT_EQ(choose(start + std::string(64000, 'c')), 0);
}

TEST(PrefixMemory, KeepsOnlyWhatIsRenewedHoweverOldItGets) {
  PrefixMemory memory(1 << 20);
  const auto renewed = keys_of(std::string(640, 'a'));
  const auto dropped = keys_of(std::string(640, 'b'));
  memory.remember(dropped);
  for (int age = 0; age < 600; ++age) {
    memory.remember(renewed);
    memory.age();
    ASSERT_EQ(memory.match(renewed), 10) << age;
    ASSERT_EQ(memory.match(dropped), age == 0 ? 10 : 0) << age;
  }
}

TEST(PromptKeys, SurviveTheWireAndRefuseAnythingElse) {
  const std::vector<uint64_t> keys{1, UINT64_MAX};
  EXPECT_EQ(read_cached_prefixes(api::cached_prefixes_json(keys)), keys);
  for (const char* body : {"", R"({"version":2,"keys":""})", R"({"version":1,"keys":"12"})",
                           R"({"version":1,"keys":"000000000000000g"})"}) {
    EXPECT_EQ(read_cached_prefixes(body), std::nullopt) << body;
  }
}

TEST(Breaker, OpensOnARunOfFailuresAndAgainOnOneFailedTrial) {
  Breaker breaker({.failures = 2, .successes = 2, .open_time = seconds(10)});
  const auto at = [](int second) { return Clock::time_point(seconds(second)); };
  breaker.fail(at(0));
  breaker.succeed(at(0));
  breaker.fail(at(0));
  EXPECT_TRUE(breaker.admits(99, at(0)));
  breaker.fail(at(0));
  EXPECT_FALSE(breaker.admits(0, at(9)));
  EXPECT_TRUE(breaker.admits(1, at(10)));
  EXPECT_FALSE(breaker.admits(2, at(10)));
  breaker.fail(at(10));
  EXPECT_FALSE(breaker.admits(0, at(19)));
  breaker.succeed(at(20));
  EXPECT_FALSE(breaker.closed());
  breaker.succeed(at(20));
  EXPECT_TRUE(breaker.closed());
}

TEST(Retry, DelaysGrowWithJitterUpToALimit) {
  const RetryOptions retry;
  EXPECT_EQ(retry.delay(0, 0), milliseconds(40));
  EXPECT_EQ(retry.delay(1, 1), milliseconds(90));
  EXPECT_EQ(retry.delay(5000, 0.5), seconds(30));
}

TEST(RequestSummary, ReadsOnlyTheTopLevel) {
  const auto summary = RequestSummary::of(
      "\xEF\xBB\xBF"
      R"({"x":{"model":"inner"},"mod\u0065l":"m","prompt":[1,2],"stream":true})");
  EXPECT_EQ(summary.model, "m");
  EXPECT_EQ(summary.prompt, "[1,2]");
  EXPECT_TRUE(summary.stream);
  for (const char* body : {"", "[1]", R"({"stream":"true"})", R"({"stream":true,)"}) {
    EXPECT_FALSE(RequestSummary::of(body).stream) << body;
  }
}

TEST(PromptKeys, DifferWithTheTools) {
  const auto keys_with = [](const std::string& tools) {
    const std::string body =
        R"({"messages":")" + std::string(100, 'a') + R"(","tools":)" + tools + "}";
    return api::prompt_keys(RequestSummary::of(body));
  };
  EXPECT_EQ(keys_with("[1]"), keys_with("[1]"));
  EXPECT_NE(keys_with("[1]"), keys_with("[2]"));
}

void ignore(std::string_view /*event*/) {}

TEST(ResumeLog, AsksForWhatFollowsTheLastWholeEvent) {
  const std::string stream =
      ": ticket T\n\nid: 1 7 8\ndata: a\n\n: keep-alive\n\nid: 1\ndata: b\n\n"
      "data: usage\n\ndata: [DO";
  for (size_t cut = 0; cut <= stream.size(); ++cut) {
    ResumeLog resume_log;
    std::string out;
    EXPECT_EQ(resume_log.begin_attempt(true), R"("tandem_resume":{})");
    resume_log.pass(stream.substr(0, cut), out, ignore);
    resume_log.pass(stream.substr(cut), out, ignore);
    EXPECT_FALSE(resume_log.may_end());
    EXPECT_EQ(resume_log.begin_attempt(true),
              R"("tandem_resume":{"ticket":"T","answers":[{"events":0,"tokens":[]},)"
              R"({"events":2,"tokens":[7,8]}]})");
    resume_log.pass(": ticket T\n\ndata: usage\n\ndata: [DONE]\n\n", out, ignore);
    EXPECT_EQ(out, "data: a\n\ndata: b\n\ndata: usage\n\ndata: [DONE]\n\n");
  }
}

TEST(ResumeLog, PassesNothingOfAWorkerThatBreaksTheProtocol) {
  for (const char* sequel : {": ticket U\n\n", "data: b\n\n", ": ticket T\n\nid: x\ndata: b\n\n",
                             ": ticket T\n\ndata: {\"error\":1}\n\n"}) {
    ResumeLog resume_log;
    std::string out;
    resume_log.begin_attempt(true);
    resume_log.pass(": ticket T\n\nid: 0 7\ndata: a\n\n", out, ignore);
    resume_log.begin_attempt(true);
    EXPECT_THROW(resume_log.pass(sequel, out, ignore), Error) << sequel;
    EXPECT_EQ(out, "data: a\n\n");
  }
}

}  // namespace
}  // namespace tandem::gateway
