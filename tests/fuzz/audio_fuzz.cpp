// A recording is refused, or gives finite samples.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "speech/audio_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  constexpr size_t kMostSamples = size_t{5} * speech::kSampleRate;
  speech::require_audio_decoder();
  std::vector<float> samples;
  try {
    speech::AudioReader reader({"it", {reinterpret_cast<const char*>(data), size}, nullptr});
    while (samples.size() < kMostSamples && reader.read(samples)) {
    }
  } catch (const RequestError&) {
    return 0;
  }
  if (!std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); }))
    std::abort();
  return 0;
}
