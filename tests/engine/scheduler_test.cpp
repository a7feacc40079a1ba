// Runs the scheduler over a stand-in for a model, whose state at a position is a hash of all
// earlier tokens. So any page that is stale, foreign or overwritten is detected.

#include "engine/scheduler/scheduler.h"

#include <gmock/gmock.h>

#include <cstring>
#include <list>
#include <random>

#include "base/mix.h"
#include "engine/channel.h"
#include "support/files.h"
#include "support/step_costs.h"

namespace tandem {
namespace {

struct Request : Job {
  Request(PagePool& pool, uint8_t tenant, const std::vector<TokenId>& prompt, int outputs)
      : Job(pool, {tenant}, prompt), final_length(static_cast<int>(prompt.size()) + outputs) {}

  int final_length;
  int logits_seen = 0;
  int wanted_logits = 0;
};

constexpr int64_t kSmallPage = 2304;
constexpr CacheGroup kWindow{CacheGroup::Kind::window, 40, 256};
constexpr CacheGroup kState{CacheGroup::Kind::state, 0, 8};
const std::vector<CacheGroup> kHybrid{kState, kState, {CacheGroup::Kind::log, 0, 8}};

class World {
 public:
  explicit World(int pages, int max_running = 100, const testing::TempDir* folder = nullptr,
                 const std::vector<CacheGroup>& groups = {})
      : pool(portable_pack(), kSmallPage, groups, pages),
        disk(folder == nullptr
                 ? nullptr
                 : std::make_unique<DiskCache>(
                       DiskCache::Options{folder->path(), "test", 40 * 4096,
                                          static_cast<uint64_t>(pool.page_bytes()), 1 << 20},
                       [this] { bell_.ring(); })),
        scheduler(pool, disk.get(), max_running) {}

  Request& add(const std::vector<TokenId>& prompt, int outputs, uint8_t tenant = 0,
               bool scored = false) {
    Request& request = requests.emplace_back(pool, tenant, prompt, outputs);
    if (scored) request.score_from = 0;
    request.wanted_logits = outputs + (scored ? static_cast<int>(prompt.size()) - 1 : 0);
    scheduler.add(request);
    return request;
  }

  void remove(Request& request) {
    scheduler.remove(request);
    requests.remove_if([&](const Request& other) { return &other == &request; });
  }

  // Returns the rows that it computed.
  int64_t step() {
    const Scheduler::Step step = scheduler.schedule(cost_);
    scheduler.audit();
    EXPECT_LE(step.work.rows, kStepRows);
    for (const Scheduler::Slice& slice : step.slices) {
      slice.job->state.reserve_snapshots(slice.tokens);
      compute(slice);
    }
    most_held = std::max(most_held, pool.held_pages());
    scheduler.commit(step);
    for (const Scheduler::Slice& slice : step.slices) advance(slice);
    scheduler.audit();
    return step.work.rows;
  }

  void finish_all() {
    for (int steps = 0; !requests.empty(); ++steps) {
      ASSERT_LT(steps, 100000) << "a request never ends";
      if (step() > 0) continue;
      ASSERT_TRUE(disk) << "requests wait, and nothing will wake them";
      bell_.wait();
    }
  }

 private:
  Wakeup bell_;
  StepCost cost_ = testing::nominal_cost();

  void compute(const Scheduler::Slice& slice) const {
    const SequenceState& state = slice.job->state;
    uint64_t hash = state.key(0)[0];
    for (int position = 0; position < state.computed() + slice.tokens; ++position) {
      hash = mix(hash + state.tokens()[position]);
      const auto check_or_write = [&](PageId page, int index) {
        const DeviceBytes cell = pool.bytes(page).from(index * sizeof hash);
        if (position < state.computed()) {
          std::vector<std::byte> spare;
          ASSERT_EQ(std::memcmp(cell.view(spare).data(), &hash, sizeof hash), 0)
              << "position " << position;
        } else {
          ASSERT_EQ(pool.holders(page), 1);
          cell.write(std::as_bytes(std::span(&hash, 1)));
        }
      };
      const int within = position % kPagePositions;
      check_or_write(state.pages()[position / kPagePositions], within);
      const CacheGroupPages groups = state.group_pages(slice.tokens);
      for (int index = 0; index < groups.groups; ++index) {
        const CacheGroup& group = pool.groups()[index];
        const PageId page = groups.table[position / kPagePositions * groups.groups + index];
        if (group.kind == CacheGroup::Kind::window && position > state.computed() - group.window) {
          check_or_write(page, within);
        }
        if (group.kind != CacheGroup::Kind::state || position + 1 < state.computed()) continue;
        check_or_write(groups.working[index], 0);
        if (page >= 0 && within == kPagePositions - 1) check_or_write(page, 0);
      }
    }
  }

  void advance(const Scheduler::Slice& slice) {
    auto& request = static_cast<Request&>(*slice.job);
    request.logits_seen += slice.outputs;
    if (request.score_from) *request.score_from += slice.outputs;
    if (request.state.pending() > 0) return;
    request.score_from.reset();
    // Tokens take few values, so that different requests often continue alike.
    request.state.append(static_cast<TokenId>(mix(request.state.length()) % 2));
    if (request.state.length() < request.final_length) return;
    EXPECT_EQ(request.logits_seen, request.wanted_logits);
    ++finished;
    remove(request);
  }

 public:
  PagePool pool;
  std::unique_ptr<DiskCache> disk;
  Scheduler scheduler;
  std::list<Request> requests;
  int finished = 0;
  int most_held = 0;
};

std::vector<TokenId> text(int length, TokenId first, std::vector<TokenId> prefix = {}) {
  for (int i = 0; i < length; ++i) prefix.push_back(first + i);
  return prefix;
}

struct Totals {
  uint64_t finished = 0, cancelled = 0, preemptions = 0, reused = 0, pages_read = 0;
};

void simulate(uint64_t seed, const testing::TempDir* folder, Totals& totals,
              const std::vector<CacheGroup>& groups = {}) {
  SCOPED_TRACE(seed);
  std::mt19937_64 random(seed);
  const auto below = [&](size_t count) { return static_cast<int>(random() % count); };
  const int pages = 2 + below(10);
  const int context = pages * kPagePositions;
  World world(static_cast<int>(pages_to_run(groups, context, kStepRows)), 1 + below(12), folder,
              groups);
  int added = 0;
  int cancelled = 0;
  for (int tick = 0; tick < 200; ++tick) {
    for (int copies = below(6) == 0 ? 1 + below(3) : 0, length = 1 + below(context - 1),
             stem = below(2) == 0 ? length : below(length), topic = below(3);
         copies > 0; --copies, ++added) {
      world.add(text(length - stem, 5000 + below(2), text(stem, 1000 * topic)),
                1 + below(std::min(70, context - length)), below(8) == 0 ? 1 : 0, below(10) == 0);
    }
    if (!world.requests.empty() && below(4) == 0) {
      Request& request = *std::next(world.requests.begin(), below(world.requests.size()));
      if (below(3) > 0) {
        request.paused = !request.paused;
      } else {
        totals.reused += request.reused_tokens();
        world.remove(request);
        ++cancelled;
      }
    }
    world.step();
  }
  for (Request& request : world.requests) request.paused = false;
  world.finish_all();
  EXPECT_EQ(world.finished + cancelled, added);
  while (world.disk && world.pool.held_pages() > 0)
    world.step();  // A read may outlive its request.
  EXPECT_EQ(world.pool.held_pages(), 0);

  totals.finished += world.finished;
  totals.cancelled += cancelled;
  totals.preemptions += world.scheduler.stats().preemptions;
  if (world.disk) totals.pages_read += world.disk->stats().pages_read;
}

TEST(SchedulerSimulation, EveryRequestEndsWithItsOwnStateAndNoPageLeaks) {
  Totals totals;
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) simulate(seed, nullptr, totals);
  EXPECT_GT(totals.finished, 1000);
  EXPECT_GT(totals.cancelled, 300);
  EXPECT_GT(totals.preemptions, 300);
  EXPECT_GT(totals.reused, 1000);
}

TEST(SchedulerSimulation, TheSameHoldsWithADiskTier) {
  const testing::TempDir folder;
  Totals totals;
  for (uint64_t seed = 0; seed < 20 && !HasFailure(); ++seed) simulate(seed, &folder, totals);
  EXPECT_GT(totals.pages_read, 100);
}

TEST(SchedulerSimulation, TheSameHoldsWithWindowsAndRecurrentState) {
  for (const auto& groups : {kHybrid, {kWindow, kWindow}, {kWindow, kState}}) {
    const testing::TempDir folder;
    Totals totals;
    for (uint64_t seed = 0; seed < 16 && !HasFailure(); ++seed) {
      simulate(seed, seed % 2 == 0 ? &folder : nullptr, totals, groups);
    }
    EXPECT_GT(totals.preemptions, 50);
    EXPECT_GT(totals.reused, 100);
    EXPECT_GT(totals.pages_read, 10);
  }
}

TEST(Scheduler, HoldsOnlyThePagesThatAWindowCovers) {
  World world(1000, 1, nullptr, {kWindow});
  const Request& request = world.add(text(6400, 0), 100);
  while (request.state.length() < 6450) world.step();
  EXPECT_EQ(world.pool.held_pages(), pages_for(6449) + 2);
  world.finish_all();
  EXPECT_LE(world.most_held, pages_to_run({&kWindow, 1}, 6500, kStepRows));
}

TEST(Scheduler, LeavesFourSnapshotsOfARequestAndGoesOnFromEach) {
  World world(1000, 1, nullptr, {kState});
  const auto computed_for = [&](const std::vector<TokenId>& prompt, int outputs = 1) {
    const uint64_t before = world.scheduler.stats().computed_tokens;
    world.add(prompt, outputs);
    world.finish_all();
    return world.scheduler.stats().computed_tokens - before;
  };
  computed_for(text(700, 9000, text(200, 0)));
  const int cached = world.pool.cached_pages();
  const std::vector<TokenId> prompt = text(1800, 5000, text(200, 0));
  EXPECT_EQ(computed_for(prompt, 200), 2199);
  EXPECT_EQ(world.pool.cached_pages() - cached, (2199 - 192) / kPagePositions + 4);

  EXPECT_EQ(computed_for(text(5, 7000, text(200, 0))), 205 - 192);
  EXPECT_EQ(computed_for(text(5, 7000, {prompt.begin(), prompt.end() - 30})), 1975 - 1952);
  std::vector<TokenId> whole = prompt;
  while (whole.size() < 2170) whole.push_back(static_cast<TokenId>(mix(whole.size()) % 2));
  EXPECT_EQ(computed_for(text(5, 7000, whole)), 2175 - 2144);
}

TEST(Scheduler, HasALeaderTakeASnapshotForThoseThatArriveWithIt) {
  World world(200, 100, nullptr, kHybrid);
  for (int i = 0; i < 8; ++i) world.add(text(100, 5000 + 100 * i, text(1003, 0)), 1);
  world.finish_all();
  EXPECT_EQ(world.scheduler.stats().computed_tokens, 992 + 8 * 111);
}

TEST(Scheduler, ComputesAPrefixOnceForRequestsThatArriveTogether) {
  World world(100);
  for (int i = 0; i < 8; ++i) world.add(text(10, 5000 + 100 * i, text(1003, 0)), 1);
  world.finish_all();
  EXPECT_EQ(world.scheduler.stats().computed_tokens, 1003 + 8 * 10);
}

TEST(Scheduler, CountsSharedPagesOnceWhenItDecidesWhoFits) {
  World world(40);
  for (int i = 0; i < 4; ++i) world.add(text(1000, 0), 5);
  world.step();
  EXPECT_EQ(world.scheduler.stats().running, 4);
  world.finish_all();
  EXPECT_EQ(world.scheduler.stats().computed_tokens, 999 + 4 * 5);
}

TEST(Scheduler, KeepsTenantsApart) {
  World world(100);
  for (const uint8_t tenant : {1, 2, 1}) world.add(text(100, 0), 1, tenant);
  world.finish_all();
  EXPECT_EQ(world.scheduler.stats().computed_tokens, 100 + 100 + 1);
}

TEST(Scheduler, GivesAQuietKeyAPlaceAndTheNextStepsForItsPrompt) {
  World world(2000, /*max_running=*/16);
  for (int i = 0; i < 64; ++i) world.add(text(400, 1000 * i), 50).share = {1};
  for (int steps = 0; steps < 2; ++steps) world.step();
  Request& quiet = world.add(text(512, 90'000), 2);
  quiet.share = {2};
  int64_t rows = 0;
  while (quiet.state.computed() < 512) rows += world.step();
  EXPECT_LT(rows, 2 * 512);
  EXPECT_EQ(world.finished, 0);
  world.finish_all();
}

TEST(Scheduler, SharesTheTimeForPromptsByPriority) {
  World world(4000);
  std::vector<const Request*> requests;
  for (const int priority : {1, 3}) {
    Request& request = world.add(text(30'000, 50'000 * priority), 1);
    request.share = {static_cast<uint64_t>(priority), priority};
    requests.push_back(&request);
  }
  std::vector<int> turns(2);
  for (int steps = 0; steps < 40; ++steps) {
    const int before = requests[0]->state.computed();
    world.step();
    ++turns[requests[0]->state.computed() > before ? 0 : 1];
  }
  EXPECT_NEAR(turns[0], 10, 3);
}

TEST(Scheduler, LetsStreamsDecodeAloneNowAndThenSoThatTheirCostIsMeasured) {
  World world(1000);
  world.add(text(4, 0), 100);
  world.step();
  const Request& long_one = world.add(text(20'000, 1000), 1);
  int alone = 0;
  for (int steps = 0; steps < 64; ++steps) alone += world.step() == 1 ? 1 : 0;
  EXPECT_EQ(alone, 4);
  EXPECT_GT(long_one.state.pending(), 1);
}

TEST(Scheduler, LetsAShortRequestPassALongOne) {
  World world(300);
  const Request& long_one = world.add(text(8000, 0), 1);
  world.step();
  world.add(text(20, 9000), 3);
  for (int steps = 0; steps < 3; ++steps) world.step();
  EXPECT_EQ(world.finished, 1);
  EXPECT_GT(long_one.state.pending(), 4000);
}

TEST(Scheduler, LetsAShortRequestPassALongOneWhoseStartItShares) {
  World world(600);
  const Request& oldest = world.add(text(8000, 0), 1);
  world.add(text(8100, 10000), 1);
  world.add(text(10, 30000, text(20, 10000)), 1);
  for (int steps = 0; steps < 2; ++steps) world.step();
  EXPECT_EQ(world.finished, 1);
  EXPECT_GT(oldest.state.pending(), 4000);
  world.finish_all();
  EXPECT_EQ(world.scheduler.stats().computed_tokens, 8000 + 8100 + 10);
}

TEST(Scheduler, DoesNotLetSmallRequestsStarveOneThatNeedsTheWholePool) {
  World world(10);
  world.add(text(20, 9000), 20);
  world.add(text(310, 0), 1);
  int steps = 0;
  // The later requests are too long to finish within these steps.
  for (; world.finished < 2; ++steps) {
    ASSERT_LT(steps, 25);
    world.add(text(20, 10000 + 100 * steps), 40);
    world.step();
  }
  EXPECT_GT(steps, 15);
  EXPECT_GT(world.scheduler.stats().preemptions, 0);
  world.finish_all();
}

TEST(Scheduler, KeepsWhatACancelledRequestHadComputed) {
  World world(300);
  Request& first = world.add(text(8000, 0), 1);
  world.step();
  ASSERT_GT(first.state.computed(), 0);
  world.remove(first);
  EXPECT_EQ(world.pool.held_pages(), 0);
  world.add(text(8000, 0), 1);
  world.finish_all();
  EXPECT_EQ(world.scheduler.stats().computed_tokens, 8000);
}

TEST(Scheduler, TakesPagesFromAPausedRequestFirstAndEvictsItsTailFirst) {
  World world(10);
  Request& paused = world.add(text(250, 0), 10);
  while (paused.state.length() == 250) world.step();
  paused.paused = true;
  world.add(text(100, 9000), 1);
  while (world.finished == 0) ASSERT_GT(world.step(), 0);
  EXPECT_EQ(world.scheduler.stats().preemptions, 1);
  paused.paused = false;
  world.finish_all();
  EXPECT_EQ(world.scheduler.stats().computed_tokens, 259 + 100 + (250 - 6 * kPagePositions));
}

TEST(PagePool, UsesNoNewPageWhileOneIsFree) {
  World world(100);
  for (int i = 0; i < 20; ++i) {
    world.add(text(40, 0), 1);
    world.finish_all();
  }
  EXPECT_EQ(world.pool.cached_pages(), 2);
  EXPECT_LE(*world.pool.acquire(), 2);
}

}  // namespace
}  // namespace tandem
