#include "base/request_queue.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

namespace tandem {
namespace {

using NumberQueue = RequestQueue<int>;

BusyError describe_full_queue(size_t requests, int64_t weight) {
  return {fmt::format("{} weigh {}", requests, weight), 1};
}

NumberQueue::EntryPtr start_first(NumberQueue& queue) {
  NumberQueue::EntryPtr first;
  queue.wait({}, [&](NumberQueue::Entries& entries) {
    first = entries.front();
    first->started = true;
  });
  return first;
}

TEST(RequestQueue, RefusesPastEitherLimitUntilARequestLeaves) {
  using ::testing::StrEq;
  using ::testing::ThrowsMessage;
  NumberQueue queue(1, describe_full_queue, 10);
  const auto first = queue.submit(1, 6);
  EXPECT_THAT([&] { return queue.submit(2, 5); }, ThrowsMessage<BusyError>(StrEq("1 weigh 6")));
  const auto second = queue.submit(2, 4);
  EXPECT_THAT([&] { queue.check_capacity(); }, ThrowsMessage<BusyError>(StrEq("2 weigh 10")));
  EXPECT_TRUE(queue.finish(start_first(queue)));
  EXPECT_NE(queue.submit(3, 6), nullptr);
}

TEST(RequestQueue, CancelsAReleasedRequestUnlessItHasFinished) {
  NumberQueue queue(1, describe_full_queue);
  auto first = queue.submit(1);
  auto second = queue.submit(2);
  const NumberQueue::EntryPtr running = start_first(queue);
  EXPECT_EQ(std::pair(queue.counts().running, queue.counts().waiting), std::pair(1, 1));
  first.reset();
  EXPECT_TRUE(running->stop.stop_requested());
  EXPECT_FALSE(queue.finish(running));

  const NumberQueue::EntryPtr next = start_first(queue);
  EXPECT_EQ(next->request, 2);
  EXPECT_TRUE(queue.finish(next));
  second.reset();
  EXPECT_FALSE(next->stop.stop_requested());
  EXPECT_EQ(queue.cancellations(), 1);
}

TEST(RequestQueue, StopsAThreadThatWaits) {
  NumberQueue queue(0, describe_full_queue);
  const std::jthread thread([&](const std::stop_token& stop) {
    EXPECT_FALSE(queue.wait(stop, [](NumberQueue::Entries& /*entries*/) { ADD_FAILURE(); }));
  });
}

}  // namespace
}  // namespace tandem
