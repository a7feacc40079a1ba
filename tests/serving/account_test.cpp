#include "serving/auth/account.h"

#include <gtest/gtest.h>

#include "http/message.h"

namespace tandem::serving {
namespace {

// Returns the seconds to wait, or 0 if a request of so many tokens has run.
int try_at(Account& account, const Allowance& allowance, int second, int64_t tokens = 0) {
  const http::Clock::time_point now(std::chrono::hours(1) + std::chrono::seconds(second));
  try {
    account.admit(allowance, now);
  } catch (const http::StatusError& refusal) {
    return refusal.retry_seconds;
  }
  account.settle(tokens, 0, now);
  return 0;
}

TEST(Account, AllowsAMinutesRequestsAtOnceAndSavesUpNoMore) {
  Account account;
  const Allowance allowance{"", 4, {}, {}};
  for (const int second : {0, 1000}) {
    for (int request = 0; request < 4; ++request) EXPECT_EQ(try_at(account, allowance, second), 0);
    EXPECT_EQ(try_at(account, allowance, second), 15);
    EXPECT_GT(try_at(account, allowance, second + 14), 0);
    EXPECT_EQ(try_at(account, allowance, second + 16), 0);
  }
  EXPECT_EQ(account.usage().requests, 10);
  EXPECT_EQ(account.usage().refused_requests, 4);
}

TEST(Account, MakesAKeyWaitForTheTokensThatItOverdrew) {
  Account account;
  const Allowance allowance{"", {}, 60, {}};
  EXPECT_EQ(try_at(account, allowance, 0, 259), 0);
  EXPECT_EQ(try_at(account, allowance, 0), 200);
  EXPECT_GT(try_at(account, allowance, 199), 0);
  EXPECT_EQ(try_at(account, allowance, 201), 0);
}

}  // namespace
}  // namespace tandem::serving
