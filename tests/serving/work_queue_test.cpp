#include "serving/work_queue.h"

#include <gtest/gtest.h>

#include <future>

namespace tandem::serving {
namespace {

TEST(WorkQueue, OwnersTakeTurnsAndEachHasItsOwnLimit) {
  std::promise<void> begun;
  std::promise<void> go_on;
  std::promise<void> ended;
  std::string order;
  WorkQueue queue(1, 3);
  const auto add = [&](const std::string& owner, char name) {
    return queue.submit(
        [&, name] {
          order += name;
          if (order.size() == 5) ended.set_value();
        },
        owner);
  };
  ASSERT_TRUE(queue.submit(
      [&] {
        begun.set_value();
        go_on.get_future().wait();
      },
      "busy"));
  begun.get_future().wait();

  for (const char name : {'1', '2', '3'}) EXPECT_TRUE(add("busy", name));
  EXPECT_FALSE(add("busy", '4'));
  for (const char name : {'a', 'b'}) EXPECT_TRUE(add("other", name));
  go_on.set_value();
  ended.get_future().wait();
  EXPECT_EQ(order, "a1b23");
}

}  // namespace
}  // namespace tandem::serving
