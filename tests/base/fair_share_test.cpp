#include "base/fair_share.h"

#include <gtest/gtest.h>

#include <string>

namespace tandem {
namespace {

// A letter is a key, and a capital has twice the priority.
std::string sorted_fairly(std::string items) {
  sort_fairly(items, [](char key) { return Share{static_cast<uint64_t>(key), key < 'a' ? 2 : 1}; });
  return items;
}

TEST(FairShare, InterleavesKeysByTheirPriority) {
  EXPECT_EQ(sorted_fairly("aaaabbc"), "abcabaa");
  EXPECT_EQ(sorted_fairly("aaaBBBB"), "aBBaBBa");
}

TEST(FairShare, GivesALateKeyTheNextTurnHoweverLongTheQueue) {
  std::string queue = "aaaaabbb";
  std::string served;
  for (; !queue.empty(); queue.erase(0, 1)) served += (queue = sorted_fairly(queue)).front();
  EXPECT_EQ(served, "abababaa");
}

TEST(FairShare, AFullQueueStillTakesAnotherKeysPartAndNeverPassesTwiceItsLimit) {
  FairPlaces places;
  places.take(0, 12);
  EXPECT_FALSE(places.fits(0, 1, 12));
  EXPECT_TRUE(places.fits(1, 6, 12));
  EXPECT_FALSE(places.fits(1, 7, 12));
  for (uint64_t key = 1; key < 100; ++key) {
    while (places.fits(key, 1, 12)) places.take(key, 1);
  }
  EXPECT_EQ(places.total(), 24);
}

}  // namespace
}  // namespace tandem
