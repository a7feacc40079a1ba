// dump_image_parts MODEL PART HEIGHT WIDTH [NUMBER]: runs one part of an image model. Standard
// input and output are raw floats, as [height][width][channels].
//
//   tokens, text   read a prompt, and give its ids or its encoding
//   unet           reads latents and an encoded prompt; NUMBER is the timestep, and the guidance 5
//   encode, decode read colours or latents; NUMBER is the seed
//   noise          gives four channels; NUMBER is the seed

#include <cstdio>
#include <cstring>

#include "base/files.h"
#include "base/machine.h"
#include "diffusion/pipeline.h"
#include "runtime/packs/device_host.h"

namespace tandem::diffusion {
namespace {

FloatImage take_image(std::string_view& input, Extent extent, int channels) {
  FloatImage grid(extent, channels);
  const size_t bytes = grid.values.size() * sizeof(float);
  if (input.size() < bytes) fail("the input is too short");
  std::memcpy(grid.values.data(), input.data(), bytes);
  input.remove_prefix(bytes);
  return grid;
}

std::vector<float> run_part(const std::string& name, std::string_view part, Extent extent,
                            double number) {
  Noise noise(static_cast<uint32_t>(number));
  if (part == "noise") return noise.draw(extent, 4).values;
  const std::string whole_input = read_standard_input(size_t{1} << 30);
  std::string_view input = whole_input;
  const auto model = ImageModel::open(name, {});
  const PipelineConfig& config = model->config();
  ImageRequest request;
  request.truncate_prompt = true;
  if (part == "tokens" || part == "text") request.prompt = input;
  const std::vector<TokenId> tokens = model->prepare(request).tokens;
  if (part == "tokens") return {tokens.begin(), tokens.end()};

  const DeviceHost host(this_machine().default_threads(), std::nullopt, std::nullopt);
  Pipeline pipeline(model, host.device(), false);
  if (part == "text") return pipeline.denoiser().encode_prompt(tokens).values;
  if (part == "encode")
    return pipeline.autoencoder().encode(take_image(input, extent, 3), noise, [] {}).values;
  const FloatImage latents = take_image(input, extent, config.unet.channels);
  if (part == "decode") return pipeline.autoencoder().decode(latents, [] {}).values;
  const FloatImage prompt = take_image(input, {1, config.clip.positions}, config.clip.width);
  return pipeline.denoiser().predict(latents, prompt, number, 5).values;
}

}  // namespace
}  // namespace tandem::diffusion

int main(int argc, char** argv) try {
  if (argc < 5) tandem::fail("usage: dump_image_parts MODEL PART HEIGHT WIDTH [NUMBER]");
  const std::vector<float> values =
      tandem::diffusion::run_part(argv[1], argv[2], {std::stoi(argv[3]), std::stoi(argv[4])},
                                  argc > 5 ? std::stod(argv[5]) : 0);
  return std::fwrite(values.data(), sizeof(float), values.size(), stdout) == values.size() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
