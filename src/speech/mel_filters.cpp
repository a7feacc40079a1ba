#include "speech/mel_filters.h"

#include <algorithm>
#include <numbers>

#include "base/portable_math.h"
#include "speech/audio_file.h"

namespace tandem::speech {
namespace {

constexpr int kFrequencies = kFrameSamples / 2 + 1;

// The scale is linear up to 1 kHz, which is 15 mels, and then gains 27 for each factor of 6.4.
double hertz_at(double share) {
  const double step = portable::log(6.4) / 27;
  const double mels = share * (15 + portable::log(kSampleRate / 2000.0) / step);
  return mels < 15 ? mels * 1000 / 15 : 1000 * portable::exp(step * (mels - 15));
}

}  // namespace

MelFilters::MelFilters(int bins) : bands_(bins) {
  for (int i = 0; i < kFrameSamples; ++i) {
    const double angle = 2 * std::numbers::pi * i / kFrameSamples;
    cosines_[i] = static_cast<float>(portable::cos(angle));
    sines_[i] = static_cast<float>(portable::sin(angle));
  }
  for (int bin = 0; bin < bins; ++bin) {
    const auto edge = [&](int offset) { return hertz_at((bin + offset) / (bins + 1.0)); };
    const double low = edge(0);
    const double peak = edge(1);
    const double high = edge(2);
    for (int k = 0; k < kFrequencies; ++k) {
      const double hertz = 1.0 * k * kSampleRate / kFrameSamples;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (bands_[bin].weights.empty()) bands_[bin].first = k;
      bands_[bin].weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
}

// One step of Cooley and Tukey turns the transform into two of 20 points. The lanes are frames.
void MelFilters::apply(std::span<const float, kSamplesAtOnce> samples,
                       std::vector<float>& powers) const {
  using Frames = float __attribute__((vector_size(4 * sizeof(float))));
  constexpr int kSide = 20;
  for (int first = 0; first < kFramesAtOnce; first += 4) {
    Frames windowed[kFrameSamples];
    for (int i = 0; i < kFrameSamples; ++i) {
      const float* at = &samples[first * kHopSamples + i];
      windowed[i] = Frames{at[0], at[kHopSamples], at[2 * kHopSamples], at[3 * kHopSamples]} *
                    (0.5F - 0.5F * cosines_[i]);
    }
    Frames spectrum[kFrequencies];
    for (int low = 0; low < kSide; ++low) {
      Frames real[kSide] = {};
      Frames imaginary[kSide] = {};
      for (int i = 0; i < kFrameSamples; i += kSide) {
        const int turn = i * low % kFrameSamples;
        for (int phase = 0; phase < kSide; ++phase) {
          real[phase] += windowed[i + phase] * cosines_[turn];
          imaginary[phase] += windowed[i + phase] * sines_[turn];
        }
      }
      for (int k = low; k < kFrequencies; k += kSide) {
        Frames x{};
        Frames y{};
        for (int phase = 0; phase < kSide; ++phase) {
          const int turn = phase * k % kFrameSamples;
          x += real[phase] * cosines_[turn] - imaginary[phase] * sines_[turn];
          y += real[phase] * sines_[turn] + imaginary[phase] * cosines_[turn];
        }
        spectrum[k] = x * x + y * y;
      }
    }
    const size_t start = powers.size();
    powers.resize(start + 4 * bands_.size());
    for (size_t bin = 0; bin < bands_.size(); ++bin) {
      Frames sum{};
      const Frames* next = spectrum + bands_[bin].first;
      for (const float weight : bands_[bin].weights) sum += *next++ * weight;
      for (int frame = 0; frame < 4; ++frame)
        powers[start + frame * bands_.size() + bin] = sum[frame];
    }
  }
}

}  // namespace tandem::speech
