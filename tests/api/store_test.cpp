#include "api/responses/store.h"

#include <gmock/gmock.h>

#include "support/errors.h"

namespace tandem::api::responses {
namespace {

// Counts the queries that reach a history in memory.
class CountingHistory final : public history::History {
 public:
  bool write(std::span<const history::Change> changes) override { return use().write(changes); }
  std::optional<history::Document> read(const history::Key& key) override {
    return use().read(key);
  }
  std::vector<history::Item> items(const history::Key& key) override { return use().items(key); }
  bool has_all(const std::string& owner, std::span<const std::string> ids) override {
    return use().has_all(owner, ids);
  }
  bool remove(const history::Key& key) override { return use().remove(key); }
  bool remove_item(const history::Key& key, const std::string& item) override {
    return use().remove_item(key, item);
  }

  int queries = 0;

 private:
  history::History& use() {
    ++queries;
    return *inner_;
  }

  std::unique_ptr<history::History> inner_ = history::open({}).history;
};

std::string response_id(int turn) { return turn == 0 ? "" : fmt::format("resp_{}", turn); }

void store_turn(const Store& store, int turn) {
  const history::Change change{
      store.key(response_id(turn)),
      history::Change::Needs::nothing,
      {{fmt::format(R"({{"previous_response_id": "{}", "output": [{{"id": "out{}"}}]}})",
                    response_id(turn - 1), turn)}},
      {{"in", fmt::format(R"({{"id": "in{}"}})", turn)}}};
  ASSERT_TRUE(store.write({&change, 1}));
}

std::vector<std::string> context_ids(const Store& store, int turn) {
  std::vector<std::string> ids;
  for (const Field& item : store.context(response_id(turn), "")) {
    ids.emplace_back(*Fields(item)["id"].string());
  }
  return ids;
}

TEST(ResponseChain, TakesThreeQueriesATurnHoweverLongItIs) {
  CountingHistory history;
  ChainCache cache;
  const Store store(history, cache, "ann");
  for (int turn = 1; turn <= 150; ++turn) {
    store_turn(store, turn);
    history.queries = 0;
    ASSERT_EQ(context_ids(store, turn).size(), 2U * turn);
    ASSERT_EQ(history.queries, 3) << "turn " << turn;
  }
}

TEST(ResponseChain, IsWholeThoughItOutgrowsTheCache) {
  CountingHistory history;
  ChainCache cache(1500);
  const Store store(history, cache, "ann");
  for (int turn = 1; turn <= 3; ++turn) store_turn(store, turn);
  for (int time = 0; time < 2; ++time) {
    EXPECT_THAT(context_ids(store, 3),
                ::testing::ElementsAre("in1", "out1", "in2", "out2", "in3", "out3"));
  }
}

TEST(ResponseChain, GivesNoCachedTurnToAnotherKeyOrAfterItsDeletion) {
  CountingHistory history;
  ChainCache cache;
  const Store store(history, cache, "ann");
  for (int turn = 1; turn <= 3; ++turn) store_turn(store, turn);
  ASSERT_EQ(context_ids(store, 3).size(), 6U);
  EXPECT_THAT(testing::error_of([&] { return context_ids(Store(history, cache, "bob"), 3); }),
              ::testing::HasSubstr("'resp_3' not found"));
  history.remove(store.key("resp_2"));
  EXPECT_THAT(testing::error_of([&] { return context_ids(store, 3); }),
              ::testing::HasSubstr("'resp_2' not found"));
}

}  // namespace
}  // namespace tandem::api::responses
