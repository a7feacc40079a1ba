#include "diffusion/pipeline.h"

#include <gtest/gtest.h>

#include "runtime/exec/arena.h"
#include "support/image_models.h"
#include "support/packs.h"

namespace tandem::diffusion {
namespace {

using testing::image_miniature;
using testing::image_request;

// Runs every network, and returns floats, since rounding to bytes could hide a difference.
std::vector<float> round_trip(Pipeline& pipeline) {
  Noise noise(1);
  const FloatImage prompt =
      pipeline.denoiser().encode_prompt(pipeline.model()->prepare(image_request(1)).tokens);
  const FloatImage latents = pipeline.autoencoder().encode(noise.draw({24, 40}, 3), noise, [] {});
  return pipeline.autoencoder()
      .decode(pipeline.denoiser().predict(latents, prompt, 500, 3), [] {})
      .values;
}

TEST(Pipeline, GivesTheSameBitsOnEveryPackAndThreadCountAndEagerly) {
  for (const char* name : {"sd1", "lcm"}) {
    const auto model = image_miniature(name);
    ThreadPool one(1);
    Pipeline plain(model, {{testing::fastest_pack()}, &one}, /*eager=*/true);
    const std::vector<float> expected = round_trip(plain);
    EXPECT_EQ(plain.counts().eager, 4);
    EXPECT_EQ(plain.counts().replayed, 0);

    ThreadPool three(3);
    for (const PackPtr& pack : testing::usable_packs()) {
      const uint64_t before = pack->ops_run();
      Pipeline planned(model, {{pack}, &three}, /*eager=*/false);
      EXPECT_TRUE(round_trip(planned) == expected) << name << " on " << pack->name();
      EXPECT_EQ(planned.counts().replayed, 4);
      EXPECT_GT(pack->ops_run(), before);
    }
  }
}

class Drawing : public ::testing::Test {
 protected:
  Image draw(const ImageRequest& request, const Watcher& watcher = {}) {
    return pipeline.draw(pipeline.model()->prepare(request), 7, watcher);
  }

  ThreadPool pool{2};
  Pipeline pipeline{image_miniature("sd1"), {{testing::fastest_pack()}, &pool}, false};
};

TEST_F(Drawing, CapturesOnePlanForEachNetworkAndSize) {
  ImageRequest request = image_request(3);
  const Image first = draw(request);
  EXPECT_EQ(draw(request).bytes, first.bytes);
  EXPECT_EQ(pipeline.counts().captured, 3);
  EXPECT_EQ(pipeline.counts().replayed, 2 * (2 + 2 * 3 + 1));

  request.settings.size = Extent{64, 72};
  EXPECT_EQ(draw(request).width, 72);
  EXPECT_EQ(pipeline.counts().captured, 5);
}

TEST_F(Drawing, PreviewsDivideTheStepsAndChangeNothing) {
  std::vector<int> after_steps;
  int step = 0;
  Watcher watcher;
  watcher.on_step = [&](int done, int /*steps*/) { step = done + 1; };
  watcher.previews = 3;
  watcher.on_preview = [&](int /*index*/, const Image& /*image*/) { after_steps.push_back(step); };
  EXPECT_EQ(draw(image_request(8), watcher).bytes, draw(image_request(8)).bytes);
  draw(image_request(2), watcher);
  EXPECT_EQ(after_steps, (std::vector{2, 4, 6, 1}));
}

TEST_F(Drawing, StopsBeforeTheNextStepAndDrawsAsBeforeAfterwards) {
  const Image before = draw(image_request(2));
  const uint64_t runs = pipeline.counts().replayed;
  std::stop_source source;
  Watcher watcher;
  watcher.stop = source.get_token();
  watcher.on_step = [&](int done, int /*steps*/) {
    if (done == 1) source.request_stop();
  };
  EXPECT_THROW(draw(image_request(50), watcher), Cancelled);
  EXPECT_EQ(pipeline.counts().replayed - runs, 2 + 2);
  EXPECT_EQ(draw(image_request(2)).bytes, before.bytes);
}

TEST(Arena, HoldsTheDecoderInAFewOfItsLargestValues) {
  const auto model = image_miniature("sd1");
  ThreadPool pool(1);
  WeightStore store({portable_pack()}, pool);
  ImageWeights weights(
      model->config().autoencoder_folder / "diffusion_pytorch_model.fp16.safetensors", store);
  Recorder g;
  const ValueId result =
      record_vae_decoder(g, weights.builder(), model->config().autoencoder, g.input(4, {64, 64}))
          .id;
  const Program program = fuse(lower(std::move(g).finish(), result));
  const int64_t largest = program.values[result].bytes(0);
  int64_t all = 0;
  for (const Node& node : program.nodes) all += program.values[node.outputs[0]].bytes(0);
  EXPECT_GT(all, 12 * largest);
  EXPECT_LT(place_by_lifetime(program, 0).bytes, 3 * largest + largest / 10);
}

TEST(Noise, BeginsAsPyTorchsDoesForSeed42) {
  const FloatImage noise = Noise(42).draw({4, 4}, 1);
  const std::array published{1.9269F, 1.4873F, 0.9007F, -2.1055F};
  for (size_t i = 0; i < published.size(); ++i) EXPECT_NEAR(noise.values[i], published[i], 5e-5);
}

}  // namespace
}  // namespace tandem::diffusion
