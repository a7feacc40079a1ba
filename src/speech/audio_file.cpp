#include "speech/audio_file.h"

#include <algorithm>
#include <cmath>

#include "audio/audio_module.h"
#include "base/error.h"
#include "runtime/packs/optional_module.h"

namespace tandem::speech {
namespace {

auto* audio_opener() {
  static auto* const open = load_optional_module<decltype(tandem_open_audio)>(
      "libtandem-audio.so", "tandem_open_audio", "decode audio", "FFmpeg's libraries");
  return open;
}

}  // namespace

void require_audio_decoder() { audio_opener(); }

AudioReader::AudioReader(AudioFile file) : file_(std::move(file)) {
  auto* const open = audio_opener();
  if (file_.bytes.empty()) refuse("it is empty");
  try {
    decoder_.reset(open(file_.bytes.data(), file_.bytes.size(), kSampleRate));
  } catch (const std::runtime_error& fault) {
    refuse(fault.what());
  }
}

AudioReader::~AudioReader() = default;

bool AudioReader::read(std::vector<float>& samples) {
  // Some writers store floats at the scale of integers, which stays far below this.
  constexpr float kLoudest = 1e10F;
  const auto before = std::ssize(samples);
  bool has_more = false;
  try {
    has_more = decoder_->read(samples);
  } catch (const std::runtime_error& fault) {
    refuse(fault.what());
  }
  if (!std::all_of(samples.begin() + before, samples.end(),
                   [](float sample) { return std::abs(sample) < kLoudest; }))
    refuse("it holds samples that are not numbers, or far out of range");
  return has_more;
}

void AudioReader::refuse(std::string_view cause) const {
  fail<RequestError>(
      "{} cannot be decoded: {}. Give a whole WAV, FLAC, MP3, Ogg, M4A or WebM file.", file_.name,
      cause);
}

}  // namespace tandem::speech
