#include <gtest/gtest.h>

#include <future>
#include <random>

#include "base/error.h"
#include "retrieval/encoder_worker.h"
#include "support/files.h"
#include "support/packs.h"

namespace tandem::retrieval {
namespace {

std::unique_ptr<Encoder> small_encoder(const std::string& name, const EncoderOptions& options,
                                       const PackPtr& pack, ThreadPool& pool) {
  return std::make_unique<Encoder>(
      *Checkpoint::open(testing::source_dir() / "tests/data/encoders" / name), name, options,
      Device{{pack}, &pool});
}

// Their lengths lie around the edges of tiles, blocks of keys and tasks.
std::vector<Passage> mixed_passages() {
  std::mt19937 random(1);
  std::vector<Passage> passages;
  for (const int length : {1, 33, 97, 2, 129, 31, 200, 32, 96, 7, 193}) {
    Passage& passage = passages.emplace_back();
    for (int i = 0; i < length; ++i) passage.tokens.push_back(static_cast<TokenId>(random() % 40));
    passage.typed_from = length / 2;
  }
  return passages;
}

std::vector<Embedding> encode_all(EncoderWorker& worker, const std::vector<Passage>& passages) {
  std::promise<std::vector<Embedding>> promise;
  const auto order =
      worker.submit(passages, [&](auto embeddings, const std::exception_ptr& /*error*/) {
        promise.set_value(std::move(embeddings));
      });
  return promise.get_future().get();
}

class EncoderBits : public ::testing::TestWithParam<std::string> {};

TEST_P(EncoderBits, DependOnNeitherTheBatchNorThePlanNorThePackNorTheThreads) {
  const std::vector<Passage> passages = mixed_passages();
  ThreadPool one_thread(1);
  ThreadPool three_threads(3);
  for (const WeightFormat format : {WeightFormat::f32, WeightFormat::q8}) {
    const auto plain =
        small_encoder(GetParam(), {format, std::nullopt, true}, portable_pack(), one_thread);
    std::vector<Embedding> alone;
    alone.reserve(passages.size());
    for (const Passage& passage : passages)
      alone.push_back(plain->encode(std::array{&passage}).front());
    EXPECT_EQ(plain->model().steps().eager, passages.size());

    for (const PackPtr& pack : testing::usable_packs()) {
      const uint64_t ops_before = pack->ops_run();
      EncoderWorker worker(
          small_encoder(GetParam(), {format, std::nullopt, false}, pack, three_threads), 0);
      EXPECT_EQ(encode_all(worker, passages), alone) << pack->name();
      EXPECT_EQ(worker.stats().steps.replayed, 2U);
      EXPECT_GT(pack->ops_run(), ops_before);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Miniatures, EncoderBits,
                         ::testing::Values("bert", "xlm-roberta", "nomic-bert", "qwen3",
                                           "bert-reranker"));

TEST(EncoderWorker, RefusesATokenThatTheModelLacks) {
  ThreadPool pool(1);
  EncoderWorker worker(small_encoder("bert", {}, portable_pack(), pool), 0);
  EXPECT_THROW(encode_all(worker, {Passage{{5000}}}), RequestError);
}

}  // namespace
}  // namespace tandem::retrieval
